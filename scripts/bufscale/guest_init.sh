#!/bin/busybox sh
# shellcheck shell=dash
#
# Process 1 of the NUMA guest.  It mounts the host's files, runs the job that
# guest.py left in the exchange directory, and leaves the job's output and exit
# status there.  If a step fails, the kernel panics and no status is left.
set -e
/bin/busybox --install -s /bin
export PATH=/bin

mkdir -p /dev /proc /exchange /host /scratch
mount -t devtmpfs dev /dev
mount -t proc proc /proc
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
for module in /modules/*; do
	insmod "$module"
done
ip link set lo up

options=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o "$options" exchange /exchange
mount -t 9p -o "$options,ro,cache=loose" host /host
mount -o bind /dev /host/dev
mount -o bind /proc /host/proc
mount -t sysfs sys /host/sys
mkdir /dev/shm
mount -t tmpfs shm /host/dev/shm

# An overlay makes /tmp writable without hiding what the host keeps there.
mount -t tmpfs -o size=100% scratch /scratch
mkdir -m 1777 /scratch/upper /scratch/work
mount -t overlay -o lowerdir=/host/tmp,upperdir=/scratch/upper,workdir=/scratch/work \
	tmp /host/tmp

# Pipes, because a job that opens /dev/stdout anew would truncate a file.
mkfifo -m 666 /stdout /stderr
cat /stdout >>/exchange/stdout &
stdout_copier=$!
cat /stderr >>/exchange/stderr &
stderr_copier=$!

status=0
chroot /host /bin/sh -c "$(cat /exchange/job)" </dev/null >/stdout 2>/stderr || status=$?

# Whatever the job left running holds the pipes open.
kill -STOP -1 2>/dev/null || true
for process in /proc/[0-9]*; do
	case ${process#/proc/} in
	1) ;;
	"$stdout_copier" | "$stderr_copier") kill -CONT "${process#/proc/}" 2>/dev/null || true ;;
	*) kill -KILL "${process#/proc/}" 2>/dev/null || true ;;
	esac
done
wait

echo "$status" >/exchange/status
poweroff -f

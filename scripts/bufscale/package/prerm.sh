#!/bin/sh
# Refuse to remove the server while it runs, or while something is set up to start it.
set -eu

[ "$1" = remove ] || exit 0
root=${DPKG_ROOT-}
server=$root/usr/lib/bufscale/18/bin/postgres
status=0

refuse() {
	printf '%s\n' "$@" >&2
	status=1
}

naming_us() {
	grep -ls '^[^#]*/usr/lib/bufscale/18/' "$@" || true
}

# In a container, root may not follow the links of other users' processes, but sees their commands.
processes() {
	{
		find /proc/[0-9]*/exe -maxdepth 0 -lname "$server" -o -lname "$server (deleted)" || true
		grep -lzxF "$server" /proc/[0-9]*/cmdline || true
	} 2>/dev/null | cut -d/ -f3 | sort -un | while read -r pid; do
		# A process under another root directory has its own copy of the package.
		if [ "$(stat -Lc %d:%i "/proc/$pid/root" / 2>/dev/null | uniq | wc -l)" = 1 ]; then
			echo "$pid"
		fi
	done
}

files=$(naming_us "$root"/etc/postgresql/18/*/pg_ctl.conf)
[ -z "$files" ] || refuse "$files" \
	"The clusters of these files start bufscale. First run: bufscale-cluster back --all"

files=$(naming_us "$root"/etc/patroni.y*ml "$root"/etc/patroni/*.y*ml \
	"$root"/etc/systemd/system/*.service "$root"/etc/systemd/system/*.service.d/*.conf)
[ -z "$files" ] || refuse "$files" \
	"These files start bufscale. First make them name /usr/lib/postgresql/18/bin, and restart."

first=$(processes | sed -n 1p)
[ -z "$first" ] || refuse "bufscale is running as process $first." \
	"First restart that server on stock: see /usr/share/doc/bufscale-18/docs/operating.md."

exit $status

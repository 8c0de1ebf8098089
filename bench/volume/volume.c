/*-------------------------------------------------------------------------
 *
 * volume.c
 *	  Make every read and write of one file take longer, as on a network volume.
 *
 * Usage: volume FILE MICROSECONDS
 *
 * This mounts a FUSE file system over FILE whose root is that same file.  It
 * prints a line once that is done, and exits when the file is unmounted and
 * no longer in use.  bufbench/cold/volume.py puts a loop device on top.
 *
 * One thread speaks the kernel's protocol, and never sleeps on behalf of a
 * single request.  All requests wait equally long, so they fall due in the
 * order of their arrival, and a ring is all the timer that they need.
 *
 *-------------------------------------------------------------------------
 */
#define _GNU_SOURCE

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define DEPTH		1024		/* requests that can wait at once */
#define MAX_BYTES	(1 << 20)	/* of one request */
#define NS_PER_S	1000000000

/* The requests that wait, from ring[answered % DEPTH] on. */
static struct
{
	int64_t		due;
	uint64_t	id;
	uint64_t	offset;
	uint32_t	size;
	uint32_t	opcode;
}			ring[DEPTH];
static uint64_t arrived;
static uint64_t answered;

static int	kernel;				/* /dev/fuse */
static int	file;
static int64_t delay_ns;

/* Has room for a write with its headers, and is aligned for those. */
static uint64_t buffer[(MAX_BYTES + 4096) / sizeof(uint64_t)];

static int64_t
now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t) now.tv_sec * NS_PER_S + now.tv_nsec;
}

static void
reply(uint64_t id, int error, void *body, size_t size)
{
	struct fuse_out_header header = {sizeof(header) + size, -error, id};
	struct iovec parts[] = {{&header, sizeof(header)}, {body, size}};

	/* ENOENT means that the kernel has given the request up. */
	if (writev(kernel, parts, 2) < 0 && errno != ENOENT)
		err(1, "cannot answer the kernel");
}

static void
postpone(const struct fuse_in_header *request, uint64_t offset, uint32_t size)
{
	int			slot = arrived++ % DEPTH;

	ring[slot].due = now_ns() + delay_ns;
	ring[slot].id = request->unique;
	ring[slot].offset = offset;
	ring[slot].size = size;
	ring[slot].opcode = request->opcode;
}

static void
answer_oldest(void)
{
	int			slot = answered++ % DEPTH;

	if (ring[slot].opcode == FUSE_READ)
	{
		ssize_t		size = pread(file, buffer, ring[slot].size, ring[slot].offset);

		reply(ring[slot].id, size < 0 ? errno : 0, buffer, size < 0 ? 0 : size);
	}
	else
	{
		struct fuse_write_out out = {.size = ring[slot].size};

		reply(ring[slot].id, 0, &out, sizeof(out));
	}
}

static void
serve(const struct fuse_in_header *request)
{
	const void *body = request + 1;

	switch (request->opcode)
	{
		case FUSE_INIT:
			{
				/* Without FUSE_ASYNC_DIO, requests would come one at a time. */
				struct fuse_init_out out = {
					.major = FUSE_KERNEL_VERSION,
					.minor = FUSE_KERNEL_MINOR_VERSION,
					.flags = FUSE_ASYNC_DIO | FUSE_BIG_WRITES | FUSE_MAX_PAGES,
					.max_background = DEPTH,
					.congestion_threshold = DEPTH,
					.max_write = MAX_BYTES,
					.max_pages = MAX_BYTES / getpagesize(),
				};

				reply(request->unique, 0, &out, sizeof(out));
				break;
			}
		case FUSE_GETATTR:
			{
				struct fuse_attr_out out = {.attr_valid = 1000000};

				out.attr.ino = FUSE_ROOT_ID;
				out.attr.size = lseek(file, 0, SEEK_END);
				out.attr.mode = S_IFREG | 0600;
				out.attr.nlink = 1;
				reply(request->unique, 0, &out, sizeof(out));
				break;
			}
		case FUSE_OPEN:
			{
				struct fuse_open_out out = {.open_flags = FOPEN_DIRECT_IO};

				reply(request->unique, 0, &out, sizeof(out));
				break;
			}
		case FUSE_READ:
			{
				const struct fuse_read_in *in = body;

				/* If the real disk is needed, it works during the delay. */
				posix_fadvise(file, in->offset, in->size, POSIX_FADV_WILLNEED);
				postpone(request, in->offset, in->size);
				break;
			}
		case FUSE_WRITE:
			{
				const struct fuse_write_in *in = body;
				ssize_t		size = pwrite(file, in + 1, in->size, in->offset);

				if (size < 0)
					reply(request->unique, errno, NULL, 0);
				else
					postpone(request, in->offset, size);
				break;
			}
		case FUSE_FORGET:
		case FUSE_BATCH_FORGET:
		case FUSE_INTERRUPT:
			break;				/* these take no answer */
		default:
			/* The kernel does without the rest, and takes fsync for done. */
			reply(request->unique, ENOSYS, NULL, 0);
	}
}

int
main(int argc, char **argv)
{
	char		options[100];

	if (argc != 3)
		errx(2, "usage: volume FILE MICROSECONDS");
	delay_ns = atoll(argv[2]) * 1000;
	if ((file = open(argv[1], O_RDWR)) < 0)
		err(1, "cannot open %s", argv[1]);
	if ((kernel = open("/dev/fuse", O_RDWR | O_NONBLOCK)) < 0)
		err(1, "cannot open /dev/fuse");
	snprintf(options, sizeof(options),
			 "fd=%d,rootmode=%o,user_id=0,group_id=0,allow_other,max_read=%d",
			 kernel, S_IFREG, MAX_BYTES);
	if (mount("bufscale-volume", argv[1], "fuse", MS_NOSUID | MS_NODEV, options) < 0)
		err(1, "cannot mount a FUSE file system");
	prctl(PR_SET_TIMERSLACK, 1);
	puts("mounted");
	fflush(stdout);

	for (;;)
	{
		struct pollfd input = {kernel, arrived - answered < DEPTH ? POLLIN : 0};
		struct timespec wait = {3600};

		if (answered < arrived)
		{
			int64_t		left = ring[answered % DEPTH].due - now_ns();

			if (left <= 0)
			{
				answer_oldest();
				continue;
			}
			wait.tv_sec = left / NS_PER_S;
			wait.tv_nsec = left % NS_PER_S;
		}
		if (ppoll(&input, 1, &wait, NULL) <= 0)
			continue;
		if (read(kernel, buffer, sizeof(buffer)) > 0)
			serve((struct fuse_in_header *) buffer);
		else if (errno == ENODEV)	/* unmounted */
			return 0;
		else if (errno != EAGAIN && errno != ENOENT)
			err(1, "cannot read the kernel's request");
	}
}

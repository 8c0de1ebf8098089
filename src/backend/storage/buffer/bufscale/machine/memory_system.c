/*-------------------------------------------------------------------------
 *
 * memory_system.c
 *	  Tells how much memory the server can take.
 *
 * The kernel would sooner kill a process than refuse it an ordinary page.  So
 * whoever wants memory that no query has asked for must first find out whether
 * there is room for it.  MemorySystemSpare() is the one rule for that.
 *
 * This file also takes shared memory from the kernel, and gives it back.  To
 * "commit" memory is to have the kernel provide its pages now, rather than at the
 * first touch.  For reserved huge pages that turns a shortage into an error code,
 * where a touch would raise SIGBUS.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/machine/memory_system.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>
#endif

#include "storage/bufscale_machine.h"
#include "storage/fd.h"

#ifdef __linux__

/* The C library's headers may be older than the kernel. */
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE	23
#endif

/*
 * Processes need private memory too, so we leave them this part of the machine
 * or control group, but at most so many bytes.
 */
#define RESERVE_DIVISOR		16
#define MAX_RESERVE			(INT64CONST(1) << 30)

/* A number in a control group's directory */
typedef struct MemoryGroupNumber
{
	const char *file;
	const char *key;			/* with which its line begins */
} MemoryGroupNumber;

/* Where one version of control groups has the numbers for a group */
typedef struct MemoryGroupFiles
{
	const char *controller;		/* as in a line of /proc/self/cgroup */
	const char *root;
	MemoryGroupNumber limits[2];
	const char *usage;
	const char *cache[2];		/* keys in memory.stat */
} MemoryGroupFiles;

/*
 * Above memory.high the kernel kills nobody, but it all but stops the group.
 * Version 1 also tells the least limit of the groups above, which a container
 * cannot see.
 */
static const MemoryGroupFiles group_versions[] = {
	{
		"::", "/sys/fs/cgroup",
		{{"memory.max", ""}, {"memory.high", ""}},
		"memory.current", {"active_file ", "inactive_file "}
	},
	{
		":memory:", "/sys/fs/cgroup/memory",
		{{"memory.limit_in_bytes", ""}, {"memory.stat", "hierarchical_memory_limit "}},
		"memory.usage_in_bytes", {"total_active_file ", "total_inactive_file "}
	},
};

static bool madvise_kills;

/* Returns the number in the line of a file that begins with key, or -1. */
static int64
read_number(const char *directory, const char *name, const char *key)
{
	char		line[MAXPGPATH];
	FILE	   *file;
	long long	number = -1;

	snprintf(line, sizeof(line), "%s/%s", directory, name);
	if ((file = AllocateFile(line, "r")) == NULL)
		return -1;
	while (fgets(line, sizeof(line), file) != NULL)
	{
		if (strncmp(line, key, strlen(key)) == 0 &&
			sscanf(line + strlen(key), "%lld", &number) == 1)
			break;
	}
	FreeFile(file);
	return number;
}

static inline int64
less_reserve(int64 available, int64 total)
{
	return Max(available - Min(total / RESERVE_DIVISOR, MAX_RESERVE), 0);
}

/*
 * What a control group and all above it can spare.  In a container the group's
 * own directory may be missing, and then the root stands for it.
 */
static int64
group_spare(const MemoryGroupFiles *files, const char *group)
{
	char		directory[MAXPGPATH];
	int64		spare = PG_INT64_MAX;

	snprintf(directory, sizeof(directory), "%s%s", files->root, group);
	for (; strlen(directory) >= strlen(files->root); *strrchr(directory, '/') = '\0')
	{
		int64		limit = PG_INT64_MAX;
		int64		used;

		for (int i = 0; i < lengthof(files->limits); i++)
		{
			int64		number = read_number(directory, files->limits[i].file, files->limits[i].key);

			if (number >= 0)
				limit = Min(limit, number);
		}
		if (limit == PG_INT64_MAX)
			continue;

		/* The kernel's cache of files counts as used, but gives way. */
		used = read_number(directory, files->usage, "");
		for (int i = 0; i < lengthof(files->cache); i++)
			used -= read_number(directory, "memory.stat", files->cache[i]);
		spare = Min(spare, less_reserve(limit - Max(used, 0), limit));
	}
	return spare;
}

/*
 * How many bytes of ordinary pages this process can take without starving the
 * machine or its control group, or PG_INT64_MAX if the system does not tell.
 */
int64
MemorySystemSpare(void)
{
	int64		available = read_number("/proc", "meminfo", "MemAvailable:");
	int64		total = read_number("/proc", "meminfo", "MemTotal:");
	int64		spare = available < 0 ? PG_INT64_MAX : less_reserve(available * 1024, total * 1024);
	FILE	   *file = AllocateFile("/proc/self/cgroup", "r");
	char		line[MAXPGPATH];

	if (file == NULL)
		return spare;

	/* A line is like "0::/path" or "4:memory:/path". */
	while (fgets(line, sizeof(line), file) != NULL)
	{
		const char *rest = line + strspn(line, "0123456789");

		line[strcspn(line, "\n")] = '\0';
		for (int i = 0; i < lengthof(group_versions); i++)
		{
			const MemoryGroupFiles *files = &group_versions[i];
			int			length = strlen(files->controller);
			int64		in_group;

			if (strncmp(rest, files->controller, length) != 0)
				continue;
			in_group = group_spare(files, rest + length);
			spare = Min(spare, in_group);
		}
	}
	FreeFile(file);
	return spare;
}

Size
MemorySystemPageSize(void)
{
	return sysconf(_SC_PAGESIZE);
}

static int
try_madvise(void)
{
	(void) madvise(NULL, 0, MADV_DONTDUMP);
	(void) madvise(NULL, 0, MADV_DODUMP);
	(void) madvise(NULL, 0, MADV_POPULATE_WRITE);
	return madvise(NULL, 0, MADV_REMOVE);
}

/* Call this before the functions below. */
void
MemorySystemInit(void)
{
	madvise_kills = SeccompWouldKill(try_madvise);
}

/*
 * Commit whole memory pages, and leave their contents alone.  Returns 0 or an
 * errno: ENOMEM for a shortage, and ENOSYS if the call is forbidden or the kernel
 * is older than Linux 5.14.
 */
int
MemorySystemCommit(char *start, Size size)
{
	if (madvise_kills)
		return ENOSYS;
	if (madvise(start, size, MADV_POPULATE_WRITE) == 0)
		return 0;
	return errno == EINVAL || errno == EPERM ? ENOSYS : errno == EFAULT ? ENOMEM : errno;
}

/*
 * Take whole memory pages away from all processes, and free them.  Returns 0 or
 * an errno.  They stay mapped, and a touch would bring in pages of zeros.
 */
int
MemorySystemRelease(char *start, Size size)
{
	if (madvise_kills)
		return EPERM;
	return madvise(start, size, MADV_REMOVE) == 0 ? 0 : errno;
}

/*
 * Say whether some memory pages belong in a core dump of this process, and of the
 * children that it forks from now on.  If the kernel refuses, nothing changes.
 */
void
MemorySystemSetDumped(char *start, Size size, bool dumped)
{
	if (!madvise_kills)
		(void) madvise(start, size, dumped ? MADV_DODUMP : MADV_DONTDUMP);
}

#else							/* !__linux__ */

int64
MemorySystemSpare(void)
{
	return PG_INT64_MAX;
}

Size
MemorySystemPageSize(void)
{
	return BLCKSZ;
}

void
MemorySystemInit(void)
{
}

int
MemorySystemCommit(char *start, Size size)
{
	return ENOSYS;
}

int
MemorySystemRelease(char *start, Size size)
{
	return ENOSYS;
}

void
MemorySystemSetDumped(char *start, Size size, bool dumped)
{
}

#endif							/* __linux__ */

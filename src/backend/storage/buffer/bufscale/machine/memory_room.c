/*-------------------------------------------------------------------------
 *
 * memory_room.c
 *	  Tells how much memory the server can take.
 *
 * The kernel would sooner kill a process than refuse it an ordinary page.  So
 * whoever wants memory that no query has asked for must first find out whether
 * there is room for it.  MemoryRoom() is the one rule for that.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/machine/memory_room.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/bufscale_machine.h"
#include "storage/fd.h"

#ifdef __linux__

/*
 * Processes need private memory too, so we leave them this part of the machine
 * or control group, but at most so many bytes.
 */
#define RESERVE_DIVISOR		16
#define MAX_RESERVE			(INT64CONST(1) << 30)

/* Version 1 of control groups has a number even for no limit. */
#define LARGEST_LIMIT		(INT64CONST(1) << 60)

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
	const char *kernel_usage;	/* a part of it to leave out, or NULL */
	const char *cache[3];		/* keys in memory.stat, or NULL */
} MemoryGroupFiles;

/*
 * Above memory.high the kernel kills nobody, but it all but stops the group.
 * Version 1 also tells the least limit of the groups above, which a container
 * cannot see.  It does not tell how much of the kernel's own memory is cache, so we
 * assume that all is.
 */
static const MemoryGroupFiles group_versions[] = {
	{
		"::", "/sys/fs/cgroup",
		{{"memory.max", ""}, {"memory.high", ""}},
		"memory.current", NULL,
		{"active_file ", "inactive_file ", "slab_reclaimable "}
	},
	{
		":memory:", "/sys/fs/cgroup/memory",
		{{"memory.limit_in_bytes", ""}, {"memory.stat", "hierarchical_memory_limit "}},
		"memory.usage_in_bytes", "memory.kmem.usage_in_bytes",
		{"total_active_file ", "total_inactive_file "}
	},
};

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
 * Returns what a group uses that the kernel cannot reclaim.  The numbers are not from
 * one instant, and cache that comes or goes meanwhile must not seem to be such memory.
 */
static int64
read_used(const MemoryGroupFiles *files, const char *directory)
{
	int64		before = read_number(directory, files->usage, "");
	int64		after;
	int64		cache = 0;
	char		line[MAXPGPATH];
	FILE	   *file;

	snprintf(line, sizeof(line), "%s/memory.stat", directory);
	if ((file = AllocateFile(line, "r")) == NULL)
		return 0;
	while (fgets(line, sizeof(line), file) != NULL)
	{
		for (int i = 0; i < lengthof(files->cache) && files->cache[i] != NULL; i++)
		{
			if (strncmp(line, files->cache[i], strlen(files->cache[i])) == 0)
				cache += strtoi64(line + strlen(files->cache[i]), NULL, 10);
		}
	}
	FreeFile(file);

	if (files->kernel_usage != NULL)
		cache += read_number(directory, files->kernel_usage, "");
	after = read_number(directory, files->usage, "");
	return Max(Min(before, after) - cache, 0);
}

/*
 * Take a control group and all above it into account.  In a container the group's
 * own directory may be missing, and then the root stands for it.
 */
static void
read_group(const MemoryGroupFiles *files, const char *group, MemoryLimit *result)
{
	char		directory[MAXPGPATH];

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
		if (limit > LARGEST_LIMIT)
			continue;

		used = read_used(files, directory);
		result->limit = Min(result->limit, limit);
		result->left = Min(result->left, limit - used);
	}
}

/*
 * Read the limit that control groups set on this process's memory.
 */
MemoryLimit
MemoryLimitRead(void)
{
	MemoryLimit result = {PG_INT64_MAX, PG_INT64_MAX};
	FILE	   *file = AllocateFile("/proc/self/cgroup", "r");
	char		line[MAXPGPATH];

	if (file == NULL)
		return result;

	/* A line is like "0::/path" or "4:memory:/path". */
	while (fgets(line, sizeof(line), file) != NULL)
	{
		const char *rest = line + strspn(line, "0123456789");

		line[strcspn(line, "\n")] = '\0';
		for (int i = 0; i < lengthof(group_versions); i++)
		{
			const MemoryGroupFiles *files = &group_versions[i];
			int			length = strlen(files->controller);

			if (strncmp(rest, files->controller, length) == 0)
				read_group(files, rest + length, &result);
		}
	}
	FreeFile(file);
	return result;
}

/*
 * How many bytes of ordinary pages this process can take without starving the
 * machine or its control group.  If the system does not tell, there is no end.
 */
int64
MemoryRoom(void)
{
	int64		available = read_number("/proc", "meminfo", "MemAvailable:");
	int64		total = read_number("/proc", "meminfo", "MemTotal:");
	MemoryLimit group = MemoryLimitRead();
	int64		room = less_reserve(group.left, group.limit);

	return available < 0 ? room : Min(room, less_reserve(available * 1024, total * 1024));
}

#else							/* !__linux__ */

MemoryLimit
MemoryLimitRead(void)
{
	MemoryLimit none = {PG_INT64_MAX, PG_INT64_MAX};

	return none;
}

int64
MemoryRoom(void)
{
	return PG_INT64_MAX;
}

#endif							/* __linux__ */

/*-------------------------------------------------------------------------
 *
 * huge_system.c
 *	  Asks the kernel for transparent huge pages.
 *
 * To "collapse" memory is to have the kernel replace the small pages of an
 * aligned range by one huge page with the same contents.  Linux does that on
 * request since version 6.1.  The request needs no privilege, and it works
 * where the system gives shared memory no huge pages of its own accord, which
 * is the usual configuration.
 *
 * This file makes the system calls and reads the kernel's files.  The layers
 * above decide whether to collapse memory, which memory, and when.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/huge/huge_system.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

/* What we find out lives in the postmaster, and only fork() passes it on. */
#if defined(__linux__) && !defined(EXEC_BACKEND)
#define CAN_COLLAPSE
#endif

#ifdef CAN_COLLAPSE
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <unistd.h>
#endif

#include "storage/bufscale_huge_internal.h"
#include "storage/bufscale_machine.h"
#include "storage/fd.h"

/*
 * Can a kernel of this release, such as "6.12.48+deb13-amd64", corrupt huge
 * pages of shared memory?  Linux 6.12 began to swap those out whole, and could
 * bring back wrong contents, or hang.  These two commits repaired that:
 *
 *		mm: shmem: fix potential data corruption during shmem swapin
 *		mm/shmem, swap: improve cached mTHP handling and fix potential hang
 *
 * Both are in 6.12.78 and in 6.17.  We do not ask whether there is any swap
 * space, since that can be added at any time.
 */
bool
HugeSystemIsDistrusted(const char *release)
{
	int			major;
	int			minor;
	int			patch = 0;

	if (sscanf(release, "%d.%d.%d", &major, &minor, &patch) < 2 || major != 6)
		return false;
	return minor == 12 ? patch < 78 : minor > 12 && minor < 17;
}

#ifdef CAN_COLLAPSE

/* The C library's headers may be older than the kernel. */
#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ	22
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE		25
#endif

#define THP_DIRECTORY		"/sys/kernel/mm/transparent_hugepage/"

/*
 * A process that uses a range waits while it is copied, so we do without huge
 * pages that are larger than this.  Arm with 64kB pages has them of 512MB.
 */
#define MAX_HUGE_PAGE_SIZE	(32 * 1024 * 1024)
#define MIN_BASE_PAGE_SIZE	4096

static bool may_call_mincore = false;

/* Read the first line of a file.  It is empty if the file cannot be read. */
static void
read_line(const char *path, char *line, int size)
{
	FILE	   *file = AllocateFile(path, "r");

	if (file == NULL || fgets(line, size, file) == NULL)
		line[0] = '\0';
	if (file != NULL)
		FreeFile(file);
}

/* Does a list of NUMA nodes, such as "0-3" or "0,2", name more than one? */
static bool
names_several_nodes(const char *list)
{
	char		after_first = list[strspn(list, "0123456789")];

	return after_first == '-' || after_first == ',';
}

/*
 * Does this process spread its memory over NUMA nodes page by page, as under
 * numactl --interleave?  The file tells even a build without libnuma.  Each of
 * its lines begins with an address and a policy, such as "interleave:0-3".
 */
static bool
inherited_interleaving(void)
{
	char		line[128];
	const char *policy;

	read_line("/proc/self/numa_maps", line, sizeof(line));
	policy = strstr(line, " interleave");
	if (policy == NULL || (policy = strchr(policy, ':')) == NULL)
		return false;
	return names_several_nodes(policy + 1);
}

/* On an empty range these calls do nothing, but fail if they are unknown. */
static int
try_madvise(void)
{
	if (madvise(NULL, 0, MADV_POPULATE_READ) < 0)
		return -1;
	return madvise(NULL, 0, MADV_COLLAPSE);
}

static int
try_mincore(void)
{
	unsigned char nothing;

	return mincore(NULL, 0, &nothing);
}

/*
 * The size of a transparent huge page.  A container may hide the file, and
 * then we assume the usual case: as many pages as a page of pointers maps.
 */
Size
HugeSystemPageSize(void)
{
	Size		base_size = sysconf(_SC_PAGESIZE);
	char		line[32];
	Size		size;

	read_line(THP_DIRECTORY "hpage_pmd_size", line, sizeof(line));
	size = strtoul(line, NULL, 10);
	return size != 0 ? size : base_size * (base_size / sizeof(uint64));
}

/*
 * Why this process and its children cannot or should not collapse memory, or
 * NULL if nothing is known to be in the way.  This allocates no huge page, so
 * it is quick.  Call it before the functions below.
 */
const char *
HugeSystemObstacle(void)
{
	char		line[128];

	if (SeccompWouldKill(try_madvise))
		return "the system does not permit MADV_COLLAPSE";
	if (try_madvise() < 0)
		return errno == EINVAL ?
			"the kernel lacks MADV_COLLAPSE, which takes Linux 6.1 with transparent huge pages" :
			"the system does not permit MADV_COLLAPSE";

	/* Other values than 1 make an exception for requests such as ours. */
	if (prctl(PR_GET_THP_DISABLE, 0UL, 0UL, 0UL, 0UL) == 1)
		return "the server inherited PR_SET_THP_DISABLE";

	read_line(THP_DIRECTORY "shmem_enabled", line, sizeof(line));
	if (strstr(line, "[deny]") != NULL)
		return "the kernel's shmem_enabled is \"deny\"";

	if (HugeSystemPageSize() > MAX_HUGE_PAGE_SIZE)
		return "the kernel's transparent huge pages are larger than 32MB";

	/*
	 * A huge page goes to the node that had most of the small ones, and to
	 * the first node in a tie.  All interleaved memory would end up there.
	 */
	if (inherited_interleaving())
		return "the server inherited an interleave memory policy";

	may_call_mincore = !SeccompWouldKill(try_mincore);
	return NULL;
}

/*
 * The release of the running kernel, in static storage.
 */
const char *
HugeSystemKernelRelease(void)
{
	static struct utsname names;

	return uname(&names) == 0 ? names.release : "";
}

/*
 * Does the machine have memory on more than one NUMA node?
 */
bool
HugeSystemHasSeveralNodes(void)
{
	char		line[32];

	read_line("/sys/devices/system/node/has_memory", line, sizeof(line));
	return names_several_nodes(line);
}

/*
 * An address that is a multiple of alignment, and at which size bytes are
 * free, or NULL.  It stays free until this process next maps something.
 */
void *
HugeSystemFreeAddress(Size size, Size alignment)
{
	void	   *space = mmap(NULL, size + alignment, PROT_NONE,
							 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (space == MAP_FAILED || munmap(space, size + alignment) < 0)
		return NULL;
	return (void *) TYPEALIGN(alignment, space);
}

/*
 * Call back for each of this process's mappings, in the order of addresses.
 * The kernel begins a new mapping wherever the memory policy changes.  Returns
 * false if the system does not tell.
 */
bool
HugeSystemVisitMappings(void (*visit) (char *start, char *end))
{
	FILE	   *file = AllocateFile("/proc/self/maps", "r");
	unsigned long start;
	unsigned long end;

	if (file == NULL)
		return false;
	while (fscanf(file, "%lx-%lx%*[^\n]", &start, &end) == 2)
		visit((char *) start, (char *) end);
	FreeFile(file);
	return true;
}

/*
 * How many bytes of a huge page's range are in memory, whichever process
 * touched them, or -1 if the system does not tell.
 */
int
HugeSystemResidentBytes(char *start, Size size)
{
	unsigned char pages[MAX_HUGE_PAGE_SIZE / MIN_BASE_PAGE_SIZE];
	int			base_size = sysconf(_SC_PAGESIZE);
	int			resident = 0;

	Assert(size / base_size <= lengthof(pages));

	if (!may_call_mincore || mincore(start, size, pages) < 0)
		return -1;
	for (int i = 0; i < size / base_size; i++)
		resident += pages[i] & 1;
	return resident * base_size;
}

/*
 * Put a range on one huge page, and return 0 or an errno.  It succeeds at once
 * if the range is on one already.  Otherwise this process may have to compact
 * memory first, during which the others can use the range as ever.
 *
 * For each small page that is in memory, the kernel visits every process that maps
 * the segment.  With thousands of connections that costs far more than the copy.  It
 * is the reason to collapse a range before its use.
 *
 * The range must lie within one mapping.  If it does not, the kernel may
 * report success without doing anything.
 */
int
HugeSystemCollapse(char *start, Size size)
{
	Assert((uintptr_t) start % size == 0);

	/*
	 * The kernel refuses a range that has no page at all.  The page that we
	 * ask for follows the range's memory policy, and the huge page follows it
	 * to that node.
	 */
	if (madvise(start, 1, MADV_POPULATE_READ) < 0 ||
		madvise(start, size, MADV_COLLAPSE) < 0)
		return errno;
	return 0;
}

#else							/* !CAN_COLLAPSE */

const char *
HugeSystemObstacle(void)
{
	return "this build cannot ask for transparent huge pages";
}

const char *
HugeSystemKernelRelease(void)
{
	return "";
}

Size
HugeSystemPageSize(void)
{
	return 0;
}

bool
HugeSystemHasSeveralNodes(void)
{
	return false;
}

void *
HugeSystemFreeAddress(Size size, Size alignment)
{
	return NULL;
}

bool
HugeSystemVisitMappings(void (*visit) (char *start, char *end))
{
	return false;
}

int
HugeSystemResidentBytes(char *start, Size size)
{
	return -1;
}

int
HugeSystemCollapse(char *start, Size size)
{
	return ENOSYS;
}

#endif							/* CAN_COLLAPSE */

/*-------------------------------------------------------------------------
 *
 * buf_numa.c
 *	  Places the partitions of the buffer pool on NUMA nodes.
 *
 * 1. BufferNumaNodeCount() finds the nodes that we may use, while shared
 *	  memory is being sized.
 * 2. buf_partition.c makes a multiple of that many partitions.
 * 3. BufferNumaShmemInit() gives each node an equal run of partitions, sets a
 *	  memory policy on their blocks and descriptors, and records the node in
 *	  the registry.
 * 4. BufferNumaLogPlacement() says what was done, or why not.
 *
 * Step 3 has to precede the first touch of the memory, which is when a policy
 * takes effect, and the first fork, since a policy on huge pages does not
 * reach processes that exist already.
 *
 * The policy is MPOL_PREFERRED.  Under MPOL_BIND a node that runs short of
 * huge pages kills the process that touches one with SIGBUS; this way the page
 * comes from another node.  A cpuset confines that fallback, but an inherited
 * MPOL_BIND does not, since a policy on a range overrides it.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/buf_numa.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_LIBNUMA
#include <numa.h>
#include <numaif.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "port/pg_numa.h"
#include "storage/buf_internals.h"
#include "storage/buf_numa.h"
#include "storage/buf_partition.h"
#include "storage/pg_shmem.h"

/* Room for the text of the log line; a longer list of nodes is cut short */
#define REPORT_SIZE		512

/* GUC variable */
int			bufscale_numa = BUFSCALE_NUMA_AUTO;

/*
 * The nodes to use, in ascending order, or if there are none the reason.  We
 * look only once, so that sizing and creating shared memory agree.
 */
static int	nodes[MAX_BUFFER_POOL_PARTITIONS];
static int	nnodes = 0;
static const char *why_no_nodes = NULL;

/* The text of the log line, in shared memory */
static char *report = NULL;

#ifdef USE_LIBNUMA

/* The mode that get_mempolicy() reports has flags above these bits. */
#define POLICY_MODE_MASK	0xff

/* Old versions of numaif.h lack this. */
#ifndef MPOL_LOCAL
#define MPOL_LOCAL			4
#endif

/* Does the node have a CPU on which we may run? */
static bool
node_runs_us(int node, const struct bitmask *affinity)
{
	struct bitmask *cpus = numa_allocate_cpumask();
	bool		result = false;

	if (numa_node_to_cpus(node, cpus) == 0)
	{
		for (unsigned int cpu = 0; cpu < cpus->size && !result; cpu++)
			result = numa_bitmask_isbitset(cpus, cpu) &&
				numa_bitmask_isbitset(affinity, cpu);
	}
	numa_bitmask_free(cpus);
	return result;
}

/*
 * Fill in nodes[] with those on which we may both allocate and run; memory
 * anywhere else would be remote to every backend.  Returns NULL, or the reason
 * for finding none.
 */
static const char *
find_nodes(void)
{
	struct bitmask *allowed;
	struct bitmask *bound;
	struct bitmask *affinity;
	const char *problem = NULL;
	int			mode = MPOL_DEFAULT;

	if (pg_numa_init() < 0)
		return "the system does not support or does not permit NUMA calls";

	allowed = numa_allocate_nodemask();
	bound = numa_allocate_nodemask();
	affinity = numa_allocate_cpumask();

	/* The first call reports the cpuset's nodes that have memory. */
	if (get_mempolicy(NULL, allowed->maskp, allowed->size + 1, NULL,
					  MPOL_F_MEMS_ALLOWED) < 0 ||
		get_mempolicy(&mode, bound->maskp, bound->size + 1, NULL, 0) < 0 ||
		numa_sched_getaffinity(0, affinity) < 0)
		problem = "the system does not say which nodes the server may use";

	/* Older kernels report local allocation as a preference for no node. */
	mode &= POLICY_MODE_MASK;
	if (mode == MPOL_PREFERRED && numa_bitmask_weight(bound) == 0)
		mode = MPOL_LOCAL;

	if (mode != MPOL_DEFAULT && mode != MPOL_LOCAL && mode != MPOL_BIND &&
		bufscale_numa == BUFSCALE_NUMA_AUTO)
		problem = "the server inherited an interleave or preferred memory policy";

	for (int node = 0; problem == NULL && node <= numa_max_node(); node++)
	{
		if (numa_bitmask_isbitset(allowed, node) &&
			(mode != MPOL_BIND || numa_bitmask_isbitset(bound, node)) &&
			node_runs_us(node, affinity) &&
			nnodes < lengthof(nodes))
			nodes[nnodes++] = node;
	}
	if (problem == NULL && nnodes == 0)
		problem = "no node has both memory and CPUs that the server may use";

	numa_bitmask_free(affinity);
	numa_bitmask_free(bound);
	numa_bitmask_free(allowed);
	return problem;
}

/*
 * Prefer a node for a range of whole memory pages, or with BUFFER_NO_NODE
 * withdraw the preference.  Returns 0 or an errno value.
 */
static int
prefer_node(uintptr_t start, Size size, int node)
{
	struct bitmask *mask = numa_allocate_nodemask();
	int			mode = MPOL_DEFAULT;
	int			error = 0;

	if (node != BUFFER_NO_NODE)
	{
		numa_bitmask_setbit(mask, node);
		mode = MPOL_PREFERRED;
	}
	if (mbind((void *) start, size, mode, mask->maskp, mask->size + 1, 0) < 0)
		error = errno;

	numa_bitmask_free(mask);
	return error;
}

/*
 * The node on which this process runs now, or BUFFER_NO_NODE if the system
 * will not say.  It need not be a node that has partitions.
 */
int
BufferNumaCurrentNode(void)
{
	unsigned int cpu;
	unsigned int node;

	if (syscall(SYS_getcpu, &cpu, &node, NULL) < 0)
		return BUFFER_NO_NODE;
	return (int) node;
}

#else							/* !USE_LIBNUMA */

static const char *
find_nodes(void)
{
	return "the server was built without libnuma";
}

static int
prefer_node(uintptr_t start, Size size, int node)
{
	return ENOSYS;
}

int
BufferNumaCurrentNode(void)
{
	return BUFFER_NO_NODE;
}

#endif							/* USE_LIBNUMA */

/*
 * The number of nodes to divide the pool among; 1 if it is not to be placed.
 */
int
BufferNumaNodeCount(void)
{
	if (nnodes == 0 && why_no_nodes == NULL)
	{
		if (bufscale_numa == BUFSCALE_NUMA_OFF)
			why_no_nodes = "bufscale.numa is off";
		else
			why_no_nodes = find_nodes();

		if (nnodes == 1 && bufscale_numa == BUFSCALE_NUMA_AUTO)
		{
			nnodes = 0;
			why_no_nodes = "the server can use only one node";
		}
	}
	return Max(nnodes, 1);
}

/* The size of the memory pages of the main shared memory segment */
static Size
memory_page_size(void)
{
	Size		size = 0;

	if (huge_pages_status == HUGE_PAGES_ON)
		GetHugePageSize(&size, NULL);
#ifdef USE_LIBNUMA
	else
		size = numa_pagesize();
#endif
	return size;
}

/*
 * Place elements [first, end) of an array.  Both ends go to the nearest page
 * boundary, so a page that two ranges share goes to the one that has more of
 * it, and a range of less than a page may vanish.
 */
static int
place_range(const void *array, Size element_size, int first, int end,
			int node, Size page_size)
{
	uintptr_t	base = (uintptr_t) array + page_size / 2;
	uintptr_t	from = TYPEALIGN_DOWN(page_size, base + first * element_size);
	uintptr_t	to = TYPEALIGN_DOWN(page_size, base + end * element_size);

	return from < to ? prefer_node(from, to - from, node) : 0;
}

/* Place all that belongs to buffers [first, end).  Returns 0 or an errno. */
static int
place_buffers(int first, int end, int node, Size page_size)
{
	int			error;

	error = place_range(BufferDescriptors, sizeof(BufferDescPadded),
						first, end, node, page_size);
	if (error == 0)
		error = place_range(BufferBlocks, BLCKSZ, first, end, node, page_size);
	return error;
}

/*
 * Place the whole pool or none of it.  Returns whether we did, and appends to
 * text what was placed or why nothing was.
 */
static bool
place_pool(StringInfo text)
{
	int			count = BufferPartitions->count;
	int			per_node;
	Size		page_size;

	if (nnodes == 0)
	{
		appendStringInfoString(text, why_no_nodes);
		return false;
	}

	page_size = memory_page_size();
	if (NBuffers / nnodes * (Size) BLCKSZ < page_size)
	{
		appendStringInfo(text, "shared_buffers is less than one %zu kB memory page per node",
						 page_size / 1024);
		return false;
	}

	Assert(count % nnodes == 0);
	per_node = count / nnodes;

	for (int i = 0; i < nnodes; i++)
	{
		const BufferPartition *first = GetBufferPartition(i * per_node);
		const BufferPartition *last = first + per_node - 1;
		int			error;

		error = place_buffers(first->first, last->first + last->nbuffers,
							  nodes[i], page_size);
		if (error != 0)
		{
			(void) place_buffers(0, NBuffers, BUFFER_NO_NODE, page_size);
			appendStringInfo(text, "could not set a memory policy for node %d: %s",
							 nodes[i], strerror(error));
			return false;
		}
	}

	for (int i = 0; i < count; i++)
		BufferPartitions->partitions[i].node = nodes[i / per_node];

	appendStringInfo(text, "%d buffers in %d partition%s, %zu kB memory pages, node%s",
					 NBuffers, count, count == 1 ? "" : "s",
					 page_size / 1024, nnodes == 1 ? "" : "s");
	for (int i = 0; i < nnodes; i++)
		appendStringInfo(text, "%c%d", i == 0 ? ' ' : ',', nodes[i]);
	return true;
}

Size
BufferNumaShmemSize(void)
{
	return CACHELINEALIGN(REPORT_SIZE);
}

/*
 * Call this once the registry and the pool's arrays exist, and before anything
 * is written to the arrays.
 */
void
BufferNumaShmemInit(void)
{
	static bool started_before = false;
	StringInfoData text;
	bool		found;
	bool		placed;

	report = ShmemInitStruct("Buffer NUMA Placement", REPORT_SIZE, &found);
	if (found)
		return;

	initStringInfo(&text);
	placed = place_pool(&text);

	/* Refusing to start is one thing, not coming back from a crash another. */
	if (!placed && bufscale_numa == BUFSCALE_NUMA_ON && !started_before)
		ereport(FATAL,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("could not place shared buffers on NUMA nodes: %s",
						text.data),
				 errhint("Set \"%s\" to \"%s\" to start without placement.",
						 "bufscale.numa", "auto")));
	started_before = true;

	snprintf(report, REPORT_SIZE, "%s: %s", placed ? "on" : "off", text.data);
	pfree(text.data);
}

/*
 * The startup process calls this, since the postmaster creates shared memory
 * before the logging collector runs.  Tools read the line, so it is not
 * translated.
 */
void
BufferNumaLogPlacement(void)
{
	ereport(LOG, errmsg_internal("bufscale: NUMA placement %s", report));
}

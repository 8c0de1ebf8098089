/*-------------------------------------------------------------------------
 *
 * buf_numa.c
 *	  Places the partitions of the buffer pool on NUMA nodes.
 *
 * buf_numa_system.c talks to the kernel, and buf_numa_layout.c does the
 * arithmetic.  This file decides, in these steps:
 *
 * 1. BufferNumaNodeCount() finds the nodes that we may use, while shared
 *    memory is being sized.  buf_partition.c plans a multiple of that many
 *    partitions.
 * 2. BufferNumaNewSegment() learns the size of the memory pages, and how much
 *    room each node has for such pages.
 * 3. BufferNumaShmemInit() divides the partitions among the nodes, and sets a
 *    memory policy on their blocks and descriptors.  If that fails, the
 *    registry names no node and nothing else is placed either.
 * 4. Other modules have their memory follow the partitions, or interleaved.
 * 5. BufferNumaLogPlacement() says what was done, or why not.
 *
 * Steps 3 and 4 have to precede the first touch of the memory, which is when a
 * policy takes effect, and the first fork, since a policy on huge pages does
 * not reach processes that exist already.  So every process inherits the
 * outcome, and it needs no shared memory.  A crash restart repeats all steps
 * but the first.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/buf_numa.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "storage/buf_internals.h"
#include "storage/buf_numa.h"
#include "storage/buf_numa_internal.h"
#include "storage/pg_shmem.h"
#include "utils/memutils.h"

/*
 * Only remote allocations are counted, so a local one writes nothing here.
 * The processes are spread over this many counters.
 */
#define REMOTE_COUNTERS		16

typedef union RemoteCounter
{
	pg_atomic_uint64 count;
	char		pad[PG_CACHE_LINE_SIZE];
} RemoteCounter;

/* GUC variable */
int			bufscale_numa = BUFSCALE_NUMA_AUTO;

List	   *BufferNumaRanges = NIL;
char	   *BufferNumaSegment = NULL;
Size		BufferNumaPageSize = 0;
bool		BufferNumaPlaced = false;

/* The nodes that might get partitions; after step 3, those that did */
static BufferNumaNode *pool_nodes = NULL;
static int	npool_nodes = 0;

/* Why the pool, or else the first of the other ranges, was not placed */
static char failure[256];

static int	segments_created = 0;
static RemoteCounter *remote_counters = NULL;

/* Where this process ran when it last chose a home partition */
static int	home_node = BUFFER_NO_NODE;

/* Why we will not try to place anything; NULL if we will. */
static const char *
reason_not_to_try(void)
{
	const BufferNumaTopology *topology;

	if (bufscale_numa == BUFSCALE_NUMA_OFF)
		return "bufscale.numa is off";

	topology = BufferNumaGetTopology();
	if (topology->problem != NULL || bufscale_numa == BUFSCALE_NUMA_ON)
		return topology->problem;
	if (topology->directed)
		return "the server inherited an interleave or preferred memory policy";
	if (topology->nnodes == 1)
		return "the server can use only one node";
	return NULL;
}

/*
 * The number of nodes to divide the pool among; 0 if it is not to be placed.
 */
int
BufferNumaNodeCount(void)
{
	return reason_not_to_try() ? 0 : BufferNumaGetTopology()->nnodes;
}

/*
 * The nodes that have partitions, and their number.
 */
int
BufferNumaPoolNodes(const BufferNumaNode **nodes)
{
	*nodes = pool_nodes;
	return BufferNumaPlaced ? npool_nodes : 0;
}

static void
forget_ranges(void)
{
	list_free_deep(BufferNumaRanges);
	BufferNumaRanges = NIL;
}

/*
 * Call this as soon as the main segment exists, since whatever is touched takes
 * huge pages that we would not count as room.
 */
void
BufferNumaNewSegment(PGShmemHeader *segment)
{
	Size		huge_size = 0;

	if (huge_pages_status == HUGE_PAGES_ON)
		GetHugePageSize(&huge_size, NULL);

	BufferNumaSegment = (char *) segment;
	BufferNumaPageSize = huge_size != 0 ? huge_size : BufferNumaBasePageSize();
	BufferNumaPlaced = false;
	failure[0] = '\0';
	forget_ranges();
	segments_created++;

	npool_nodes = BufferNumaNodeCount();
	if (pool_nodes == NULL)
		pool_nodes = MemoryContextAlloc(TopMemoryContext,
										npool_nodes * sizeof(BufferNumaNode));
	for (int i = 0; i < npool_nodes; i++)
	{
		pool_nodes[i] = BufferNumaGetTopology()->nodes[i];
		pool_nodes[i].room = BufferNumaNodeRoom(pool_nodes[i].id, huge_size);
	}
}

/* Note why something cannot be placed, and stop if the operator insists. */
static void note_failure(const char *format,...) pg_attribute_printf(1, 2);

static void
note_failure(const char *format,...)
{
	va_list		args;

	if (failure[0] != '\0')
		return;

	va_start(args, format);
	vsnprintf(failure, sizeof(failure), format, args);
	va_end(args);

	/* Refusing to start is one thing, not coming back from a crash another. */
	if (bufscale_numa == BUFSCALE_NUMA_ON && segments_created == 1)
		ereport(FATAL,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("could not place shared buffers on NUMA nodes: %s",
						failure),
				 errhint("Set \"%s\" to \"%s\" to start without placement.",
						 "bufscale.numa", "auto")));
}

/* Set a policy on the pages of a range, or leave none.  Says if we did. */
static bool
set_policy(char *start, Size size, int node)
{
	int			error;

	size = BufferNumaWholePages(&start, size, BufferNumaPageSize);
	if (size == 0)
		return false;

	if (node == BUFFER_ALL_NODES)
		error = BufferNumaSetInterleaved(start, size, BufferNumaPageSize,
										 pool_nodes, npool_nodes);
	else
		error = BufferNumaSetPreferred(start, size, node);
	if (error == 0)
		return true;

	(void) BufferNumaSetInherited(start, size);
	note_failure("could not set a memory policy%s: %s",
				 BufferNumaGetTopology()->confined && error == ENOSYS ?
				 " within the inherited memory binding, which takes Linux 5.17 and its headers" : "",
				 strerror(error));
	return false;
}

/*
 * Have a range of the main segment lie on a node, or on BUFFER_ALL_NODES.
 * Returns false if it is left to land anywhere: because the pool is not placed,
 * the range is less than a memory page, or the kernel refuses.
 */
bool
BufferNumaPlaceRange(void *base, Size size, int node)
{
	MemoryContext caller_context;
	BufferNumaRange *range;
	bool		placed;

	if (IsUnderPostmaster)
		return false;

	placed = BufferNumaPlaced && node != BUFFER_NO_NODE &&
		set_policy(base, size, node);

	caller_context = MemoryContextSwitchTo(TopMemoryContext);
	range = palloc_object(BufferNumaRange);
	range->start = base;
	range->size = size;
	range->node = placed ? node : BUFFER_NO_NODE;
	BufferNumaRanges = lappend(BufferNumaRanges, range);
	MemoryContextSwitchTo(caller_context);

	return placed;
}

/*
 * Have each element of an array of NBuffers lie on the node of its buffer.
 */
void
BufferNumaPlaceArray(void *base, Size element_size)
{
	int			first = 0;

	/* The partitions of a node are adjacent, and make one range. */
	for (int i = 0; i < BufferPartitions->count; i++)
	{
		const BufferPartition *part = GetBufferPartition(i);
		int			end = part->first + part->nbuffers;

		if (end == NBuffers || GetBufferPartition(i + 1)->node != part->node)
		{
			(void) BufferNumaPlaceRange((char *) base + first * element_size,
										(end - first) * element_size,
										part->node);
			first = end;
		}
	}
}

/*
 * Spread memory that all nodes use alike over those that have partitions.
 */
void
BufferNumaInterleave(void *base, Size size)
{
	(void) BufferNumaPlaceRange(base, size, BUFFER_ALL_NODES);
}

/* Put nodes in the registry, or note why not. */
static void
choose_nodes(void)
{
	int			with_room = 0;

	if (reason_not_to_try())
	{
		note_failure("%s", reason_not_to_try());
		return;
	}

	for (int i = 0; i < npool_nodes; i++)
		with_room += pool_nodes[i].room >= BufferNumaPageSize;
	if (with_room < (bufscale_numa == BUFSCALE_NUMA_ON ? 1 : 2))
	{
		note_failure("%s usable node has free %zu kB memory pages",
					 with_room == 0 ? "no" : "only one", BufferNumaPageSize / 1024);
		return;
	}

	npool_nodes = BufferNumaLayout(BufferPartitions, NBuffers, pool_nodes,
								   npool_nodes, BufferNumaPageSize);
	BufferNumaPlaced = npool_nodes > 0;
	if (!BufferNumaPlaced)
		note_failure("shared_buffers is less than one %zu kB memory page per node",
					 BufferNumaPageSize / 1024);
}

static void
place_pool(void)
{
	BufferNumaPlaceArray(BufferDescriptors, sizeof(BufferDescPadded));
	BufferNumaPlaceArray(BufferBlocks, BLCKSZ);
	BufferNumaPlaceArray(BufferIOCVArray, sizeof(ConditionVariableMinimallyPadded));
}

/* Take back what choose_nodes() and place_pool() have done. */
static void
withdraw_pool(void)
{
	foreach_ptr(BufferNumaRange, range, BufferNumaRanges)
	{
		char	   *start = range->start;
		Size		size = BufferNumaWholePages(&start, range->size, BufferNumaPageSize);

		if (range->node != BUFFER_NO_NODE)
			(void) BufferNumaSetInherited(start, size);
	}
	forget_ranges();
	BufferPartitionLayout(BufferPartitions, BufferPartitions->count, NBuffers, 1);
	BufferNumaPlaced = false;
}

Size
BufferNumaShmemSize(void)
{
	return BufferNumaNodeCount() > 0 ? REMOTE_COUNTERS * sizeof(RemoteCounter) : 0;
}

/*
 * Call this once the registry and the pool's arrays exist, before anything is
 * written to the arrays and before anybody reads the registry.
 */
void
BufferNumaShmemInit(void)
{
	bool		found;

	choose_nodes();
	place_pool();
	if (!BufferNumaPlaced)
		return;

	if (failure[0] != '\0')
	{
		withdraw_pool();
		place_pool();			/* only to list the arrays */
		return;
	}

	remote_counters = ShmemInitStruct("Buffer NUMA Counters",
									  BufferNumaShmemSize(), &found);
	Assert(!found);
	for (int i = 0; i < REMOTE_COUNTERS; i++)
		pg_atomic_init_u64(&remote_counters[i].count, 0);
}

/*
 * The startup process calls this, since the postmaster creates shared memory
 * before the logging collector runs.  Tools read the line, so it is not
 * translated.
 */
void
BufferNumaLogPlacement(void)
{
	int			count = BufferPartitions->count;
	StringInfoData text;

	initStringInfo(&text);
	if (!BufferNumaPlaced)
		appendStringInfo(&text, "off: %s", failure);
	else
	{
		appendStringInfo(&text, "on: %d buffers in %d partition%s, %zu kB memory pages, node%s",
						 NBuffers, count, count == 1 ? "" : "s",
						 BufferNumaPageSize / 1024, npool_nodes == 1 ? "" : "s");
		for (int i = 0; i < npool_nodes; i++)
			appendStringInfo(&text, "%c%d", i == 0 ? ' ' : ',', pool_nodes[i].id);
		if (failure[0] != '\0')
			appendStringInfo(&text, "; for some other shared memory, %s", failure);
	}
	ereport(LOG, errmsg_internal("bufscale: NUMA placement %s", text.data));
	pfree(text.data);
}

/*
 * The node on which this process should have its home partition, or
 * BUFFER_NO_NODE if any will do.  This may make a system call.
 */
int
BufferNumaHomeNode(void)
{
	if (BufferNumaPlaced)
		home_node = BufferNumaCurrentNode();
	return home_node;
}

/*
 * This process has taken a buffer from a placed pool, and the partition has
 * counted that.  The caller may hold a spinlock.
 */
void
BufferNumaCountAllocation(int buf_id)
{
	uint32		counter = (uint32) MyProcNumber % REMOTE_COUNTERS;

	if (GetBufferPartition(BufferPartitionOf(buf_id))->node != home_node)
		pg_atomic_fetch_add_u64(&remote_counters[counter].count, 1);
}

/*
 * Buffers that processes took from another node than the one they ran on.
 */
uint64
BufferNumaRemoteAllocations(void)
{
	uint64		total = 0;

	for (int i = 0; BufferNumaPlaced && i < REMOTE_COUNTERS; i++)
		total += pg_atomic_read_u64(&remote_counters[i].count);
	return total;
}

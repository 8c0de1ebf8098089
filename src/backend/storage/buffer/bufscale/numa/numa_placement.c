/*-------------------------------------------------------------------------
 *
 * numa_placement.c
 *	  Places the partitions of the buffer pool on NUMA nodes.
 *
 * numa_system.c talks to the kernel, and numa_layout.c does the
 * arithmetic.  This file decides, in these steps:
 *
 * 1. BufferNumaNodeCount() finds the nodes that we may use, while shared
 *    memory is being sized.  partitions.c plans a multiple of that many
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
 *	  src/backend/storage/buffer/bufscale/numa/numa_placement.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "storage/buf_internals.h"
#include "storage/bufscale_machine.h"
#include "storage/bufscale_modules.h"
#include "storage/bufscale_numa_internal.h"
#include "storage/bufscale_registry.h"
#include "storage/pg_shmem.h"
#include "utils/memutils.h"

/*
 * Asking the kernel where we run is a system call, and the answer seldom
 * changes, so BufferNumaHome() repeats it this many times.
 */
#define HOME_REUSES			32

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

/* Where this process ran when it last chose a home partition */
static int	home_node = BUFFER_NO_NODE;

/* Only remote allocations are counted, so a local one writes nothing here. */
static BufferCounter *remote_allocations = NULL;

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

/* The size of the transparent huge pages that the segment is to get, or 0 */
static Size stripe_size = 0;

void
BufferNumaExpectHugePages(Size size)
{
	stripe_size = size;
}

/*
 * Interleave whole memory pages.  Collapsing gathers the pages under a huge
 * page on one node, and would choose the same node each time.  So wherever
 * huge pages will fit, we deal those out to the nodes ourselves.
 */
static int
interleave(char *start, Size size)
{
	Size		huge_size = stripe_size;
	char	   *end = start + size;
	char	   *from = end;
	char	   *to = end;
	int			error = 0;

	if (huge_size != 0 && TYPEALIGN(huge_size, start) < TYPEALIGN_DOWN(huge_size, end))
	{
		from = (char *) TYPEALIGN(huge_size, start);
		to = (char *) TYPEALIGN_DOWN(huge_size, end);
		error = BufferNumaSetStriped(from, to - from, huge_size,
									 pool_nodes, npool_nodes);
	}
	if (error == 0 && start < from)
		error = BufferNumaSetInterleaved(start, from - start, BufferNumaPageSize,
										 pool_nodes, npool_nodes);
	if (error == 0 && to < end)
		error = BufferNumaSetInterleaved(to, end - to, BufferNumaPageSize,
										 pool_nodes, npool_nodes);
	return error;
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
		error = interleave(start, size);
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

	Assert(size == 0 || ShmemAddrIsValid(base));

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

/*
 * Do the same for the memory that is about to be allocated.  This is for
 * dynahash, which writes to its memory as soon as it has taken it.
 */
void
BufferNumaInterleaveNext(Size size)
{
	PGShmemHeader *segment = (PGShmemHeader *) BufferNumaSegment;

	/* Only the process that made the segment places memory, and it is alone. */
	if (!IsUnderPostmaster)
		BufferNumaInterleave(BufferNumaSegment + segment->freeoffset, size);
}

/* Put nodes in the registry, or note why not. */
static void
choose_nodes(void)
{
	int			with_room = 0;

	if (BufferNumaReasonNotToPlace())
	{
		note_failure("%s", BufferNumaReasonNotToPlace());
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
	return BufferNumaNodeCount() > 0 ? sizeof(BufferCounter) : 0;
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

	remote_allocations = ShmemInitStruct("Buffer NUMA Counters",
										 BufferNumaShmemSize(), &found);
	Assert(!found);
	BufferCounterInit(remote_allocations);
}

/*
 * Log what was placed, or why nothing was.  Tools read the line, so it is not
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

/* Spread the processes that run on a node over that node's partitions. */
static int
home_on_node(int node)
{
	int			first = 0;
	int			count = 0;

	for (int i = 0; i < BufferPartitions->count; i++)
	{
		if (GetBufferPartition(i)->node == node && count++ == 0)
			first = i;
	}

	/* If the node has none, any partition is as good as another. */
	if (count == 0)
		count = BufferPartitions->count;

	return first + (int) ((uint32) MyProcNumber % count);
}

/*
 * In a placed pool, return a partition of the node on which this process runs.
 */
int
BufferNumaHome(void)
{
	static int	home = 0;
	static int	reuses_left = 0;

	Assert(BufferNumaPlaced);

	if (--reuses_left < 0)
	{
		home_node = BufferNumaCurrentNode();
		home = home_on_node(home_node);
		reuses_left = HOME_REUSES;
	}
	return home;
}

/*
 * This process has taken a buffer from a partition of a placed pool, and the
 * partition has counted that.  The caller may hold a spinlock.
 */
void
BufferNumaCountAllocation(int partno)
{
	Assert(BufferNumaPlaced);

	if (GetBufferPartition(partno)->node != home_node)
		BufferCounterAdd(remote_allocations);
}

/*
 * Returns how many buffers processes took from another node than their own.
 */
uint64
BufferNumaRemoteAllocations(void)
{
	return BufferNumaPlaced ? BufferCounterSum(remote_allocations) : 0;
}

/*-------------------------------------------------------------------------
 *
 * bufscale_pool.h
 *	  How the pool is divided, and what each partition has.
 *
 * The structures are visible for the layers above, for monitoring and for
 * tests.  Only the file that is named above each may change it.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_pool.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_POOL_H
#define BUFSCALE_POOL_H

#include "nodes/pg_list.h"
#include "storage/buf_internals.h"
#include "storage/bufscale_machine.h"

struct PGShmemHeader;

/* ----------------
 * partitions.c
 * ----------------
 */

/*
 * A partition is a range of buffers.  It has nothing to do with the lookup
 * table's NUM_BUFFER_PARTITIONS lock partitions, which are sets of tags.
 */
typedef struct BufferPartition
{
	int			first;			/* buf_id of the first buffer */
	int			nbuffers;		/* at least 1 */
	volatile int active;		/* the first so many of them are in use */
	int			node;			/* NUMA node, or negative if none */
} BufferPartition;

#define MAX_BUFFER_POOL_PARTITIONS	1024

/*
 * Partitions tile the pool in order, and those of one node are adjacent:
 *
 *	buf_id		0                                           NBuffers
 *				|-----------|-----------|-----------|-----------|
 *	partition	      0           1           2           3
 *	node		      0           0           1           1
 *
 * The registry is filled in before the first fork, and needs no lock.  Only the
 * active lengths may change later, so read one once and treat it as a hint.  It
 * is always from 1 to nbuffers.
 */
typedef struct BufferPartitionRegistry
{
	int			count;
	volatile int active;		/* the sum of the active lengths */
	BufferPartition partitions[MAX_BUFFER_POOL_PARTITIONS];
} BufferPartitionRegistry;

extern PGDLLIMPORT int bufscale_partitions;
extern PGDLLIMPORT BufferPartitionRegistry *BufferPartitions;
extern PGDLLIMPORT int BufferPartitionHomeNode;

static inline const BufferPartition *
GetBufferPartition(int partno)
{
	Assert(partno >= 0 && partno < BufferPartitions->count);
	return &BufferPartitions->partitions[partno];
}

/*
 * The number of buffers in use.  Whatever is a share of the pool follows this,
 * and whatever has an element for each buffer follows NBuffers.
 */
static inline int
BufferPoolActiveSize(void)
{
	return BufferPartitions->active;
}

extern void BufferPartitionLayout(BufferPartitionRegistry *registry,
								  int requested, int nbuffers, int nnodes);
extern Size BufferPartitionShmemSize(void);
extern void BufferPartitionShmemInit(void);
extern int	BufferPartitionPlannedCount(void);
extern int	BufferPartitionOf(int buf_id);
extern int	BufferPartitionHome(void);

/* ----------------
 * huge_segment.c
 * ----------------
 */

typedef enum BufscaleHugePages
{
	BUFSCALE_HUGE_PAGES_OFF,
	BUFSCALE_HUGE_PAGES_AUTO,
	BUFSCALE_HUGE_PAGES_ON,		/* also on a kernel that we distrust */
} BufscaleHugePages;

/* There is no lock.  After start-up only the background writer writes here. */
typedef struct BufferHugeControl
{
	pg_atomic_uint64 bytes;		/* of the main segment, on huge pages */
	pg_atomic_uint64 refusals;	/* attempts to collapse that failed */
	int64		other_waste;	/* see bgwriter/collapse.c */
	bool		logged;			/* has the log been told the outcome? */
} BufferHugeControl;

extern PGDLLIMPORT int bufscale_huge_pages;
extern PGDLLIMPORT BufferHugeControl *BufferHuge;

/* The size of the transparent huge pages that the segment is to get, or 0 */
extern PGDLLIMPORT Size BufferHugeCollapseSize;

/* If it is to get neither those nor reserved ones, the reason; else NULL */
extern PGDLLIMPORT const char *BufferHugeObstacle;

extern void *BufferHugeSegmentAddress(Size size);
extern void BufferHugeNewSegment(struct PGShmemHeader *segment);
extern Size BufferHugeShmemSize(void);
extern void BufferHugeShmemInit(void);

/* ----------------
 * numa_layout.c
 * ----------------
 */

extern int	BufferNumaLayout(BufferPartitionRegistry *registry, int nbuffers,
							 BufferNumaNode *nodes, int nnodes, Size page_size);
extern Size BufferNumaWholePages(char **start, Size size, Size page_size);

/* ----------------
 * numa_placement.c
 * ----------------
 */

/*
 * A module with shared memory of its own calls BufferNumaPlaceArray() or
 * BufferNumaInterleave() from its init function, before it first touches the
 * memory.  Both may be called in any process, and whether or not the pool is
 * placed.
 */

/* In place of a node: spread over all that have partitions */
#define BUFFER_ALL_NODES	(-2)

/* A piece of shared memory, and where we asked the kernel to put it */
typedef struct BufferNumaRange
{
	char	   *start;
	Size		size;
	int			node;			/* or BUFFER_NO_NODE, or BUFFER_ALL_NODES */
} BufferNumaRange;

/* All that was offered for placement, placed or not; for monitoring */
extern PGDLLIMPORT List *BufferNumaRanges;

/* The main shared memory segment, and the size of its memory pages */
extern PGDLLIMPORT char *BufferNumaSegment;
extern PGDLLIMPORT Size BufferNumaPageSize;

/* Does the registry name nodes? */
extern PGDLLIMPORT bool BufferNumaPlaced;

/* Start-up */
extern void BufferNumaNewSegment(struct PGShmemHeader *segment);
extern Size BufferNumaShmemSize(void);
extern void BufferNumaShmemInit(void);
extern void BufferNumaLogPlacement(void);

/* Placing more memory */
extern void BufferNumaPlaceArray(void *base, Size element_size);
extern void BufferNumaInterleave(void *base, Size size);
extern void BufferNumaInterleaveNext(Size size);
extern bool BufferNumaPlaceRange(void *base, Size size, int node);
extern int	BufferNumaPoolNodes(const BufferNumaNode **nodes);

/* Allocating buffers */
extern void BufferNumaCountAllocation(int partno);
extern uint64 BufferNumaRemoteAllocations(void);

/*
 * This is a counter that any miss may have to add to.  The processes are spread
 * over several cache lines, so that they seldom write the same one.
 */
typedef struct BufferCounter
{
	union
	{
		pg_atomic_uint64 count;
		char		pad[PG_CACHE_LINE_SIZE];
	}			stripes[16];
} BufferCounter;

static inline void
BufferCounterInit(BufferCounter *counter)
{
	for (int i = 0; i < lengthof(counter->stripes); i++)
		pg_atomic_init_u64(&counter->stripes[i].count, 0);
}

static inline void
BufferCounterAdd(BufferCounter *counter)
{
	uint32		stripe = (uint32) MyProcNumber % lengthof(counter->stripes);

	pg_atomic_fetch_add_u64(&counter->stripes[stripe].count, 1);
}

static inline uint64
BufferCounterSum(BufferCounter *counter)
{
	uint64		sum = 0;

	for (int i = 0; i < lengthof(counter->stripes); i++)
		sum += pg_atomic_read_u64(&counter->stripes[i].count);
	return sum;
}

/* ----------------
 * freelists.c
 * ----------------
 */

typedef struct BufferFreeList
{
	/* Guards head, nfree, and freeNext in the partition's descriptors */
	slock_t		mutex;
	int			head;			/* a buf_id, or FREENEXT_END_OF_LIST */
	int			nfree;			/* length of the list */

	/* No lock needed */
	pg_atomic_uint64 allocations;	/* buffers handed out */
} BufferFreeList;

typedef union BufferFreeListPadded
{
	BufferFreeList list;
	char		pad[PG_CACHE_LINE_SIZE];
} BufferFreeListPadded;

typedef struct BufferFreeListControl
{
	/*
	 * The number of lists that are not empty.  It changes under the lock of
	 * the list that becomes, or ceases to be, empty.  While the pool is full
	 * it is zero, and a miss reads this cache line and no list's.
	 */
	pg_atomic_uint32 nonempty;
	char		pad[PG_CACHE_LINE_SIZE - sizeof(pg_atomic_uint32)];

	BufferFreeListPadded lists[FLEXIBLE_ARRAY_MEMBER];
} BufferFreeListControl;

extern PGDLLIMPORT BufferFreeListControl *BufferFreeLists;

static inline BufferFreeList *
GetBufferFreeList(int partno)
{
	return &BufferFreeLists->lists[partno].list;
}

/* The answer may be out of date at once. */
static inline bool
BufferFreeListsAreEmpty(void)
{
	return pg_atomic_read_u32(&BufferFreeLists->nonempty) == 0;
}

extern Size BufferFreeListShmemSize(void);
extern void BufferFreeListShmemInit(void);
extern BufferDesc *BufferFreeListGet(uint32 *buf_state);
extern void BufferFreeListPut(BufferDesc *buf);
extern void BufferFreeListRebuild(int partno, int length);

/* ----------------
 * hands.c
 * ----------------
 */

/*
 * How far, in laps, a process lets the hands of its own node run ahead of the
 * slowest before it helps that one.  The margin absorbs chance differences in
 * load, so that processes on equally busy nodes take local buffers.
 */
#define BUFFER_HAND_MAX_LEAD	0.125

/*
 * The most ticks that a process claims at once.  At 64, one shared write
 * serves a 4kB page's worth of descriptors.
 */
#define BUFFER_HAND_MAX_CLAIM	64

typedef enum BufferHand
{
	BUFFER_MAIN_HAND,			/* finds victims */
	BUFFER_AGING_HAND,			/* finds overdue pages to evict; see hotcold.c */
	BUFFER_TRIAL_HAND,			/* times the trials of new pages; likewise */
	NUM_BUFFER_HANDS
} BufferHand;

/*
 * The ticks claimed so far, on a cache line of their own.  A count never wraps;
 * the next buffer is the count modulo the partition's active length.
 */
typedef union BufferPartitionHands
{
	pg_atomic_uint64 hands[NUM_BUFFER_HANDS];
	char		pad[PG_CACHE_LINE_SIZE];
} BufferPartitionHands;

/* The ticks that this process has claimed from one kind of hand */
typedef struct BufferClaim
{
	int			first;			/* the first buffer of their partition, ... */
	int			end;			/* ... and the buffer after its last */
	int			next;			/* the next buffer to inspect */
	int			left;			/* ticks not yet used */
	int64		total;			/* all that we have ever claimed */
} BufferClaim;

/* The hands of all partitions */
typedef struct BufferHandsControl
{
	/* The total as of the last BufferRecentAllocations() */
	pg_atomic_uint64 allocations_reported;
	char		pad[PG_CACHE_LINE_SIZE - sizeof(pg_atomic_uint64)];

	/* Those who move a hand do not take this lock; see BufferHandsResize(). */
	slock_t		resize_lock;
	uint64		earlier_ticks;	/* of the main hands, before the last resize */
	char		pad2[PG_CACHE_LINE_SIZE - 2 * sizeof(uint64)];

	BufferPartitionHands partitions[FLEXIBLE_ARRAY_MEMBER];
} BufferHandsControl;

extern PGDLLIMPORT BufferHandsControl *BufferHands;
extern PGDLLIMPORT BufferClaim BufferClaims[NUM_BUFFER_HANDS];
extern PGDLLIMPORT bool BufferHandsIgnoreNodes;

extern void BufferHandClaim(BufferHand hand);

/* The position of a partition's main hand */
static inline uint64
BufferHandPosition(int partno)
{
	return pg_atomic_read_u64(&BufferHands->partitions[partno].hands[BUFFER_MAIN_HAND]);
}

/* Return the next buf_id to inspect, which lies in the claim's partition. */
static inline int
BufferHandTick(BufferHand hand)
{
	BufferClaim *claim = &BufferClaims[hand];
	int			buf_id;

	if (claim->left == 0)
		BufferHandClaim(hand);

	Assert(claim->next >= claim->first && claim->next < claim->end);
	buf_id = claim->next++;
	if (claim->next == claim->end)
		claim->next = claim->first;
	claim->left--;

	return buf_id;
}

extern Size BufferHandsShmemSize(void);
extern void BufferHandsShmemInit(void);
extern void BufferHandsResize(const int *lengths);
extern void BufferCountVictim(int partno);
extern int	BufferHandUpcoming(int *count);
extern double BufferHandLaps(int partno);
extern uint64 BufferPartitionVictims(int partno);
extern uint64 BufferPartitionAllocations(int partno);
extern uint32 BufferRecentAllocations(void);
extern uint64 BufferHandsTotalTicks(void);
extern int	BufferHandsPoolPosition(uint32 *passes);

#endif							/* BUFSCALE_POOL_H */

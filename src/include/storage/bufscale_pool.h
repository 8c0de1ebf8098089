/*-------------------------------------------------------------------------
 *
 * bufscale_pool.h
 *	  What each partition has: a freelist, hands, and a cleaning point.
 *
 * Only the file that is named above a structure may change it.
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

#include "storage/buf_internals.h"
#include "storage/bufscale_numa.h"
#include "storage/bufscale_registry.h"

/*
 * Returns the partition in which this process looks for a buffer first, its "home".
 * That is only a preference: any answer is correct.
 */
static inline int
BufferPartitionHome(void)
{
	if (BufferNumaPlaced)
		return BufferNumaHome();
	return (int) ((uint32) MyProcNumber % BufferPartitions->count);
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

extern BufferDesc *BufferFreeListGet(uint32 *buf_state);
extern void BufferFreeListPut(BufferDesc *buf);
extern void BufferFreeListRebuild(int partno, int length);

/* ----------------
 * hands.c
 * ----------------
 */

/* The main hand finds victims.  A policy may use the others as it likes. */
typedef int BufferHand;

#define BUFFER_MAIN_HAND	0
#define NUM_BUFFER_HANDS	3

/* The ticks that this process has claimed from one kind of hand */
typedef struct BufferClaim
{
	int			first;			/* the first buffer of their partition, ... */
	int			end;			/* ... and the buffer after its last */
	int			next;			/* the next buffer to inspect */
	int			left;			/* ticks not yet used */
	int64		total;			/* all that we have ever claimed */
} BufferClaim;

extern PGDLLIMPORT BufferClaim BufferClaims[NUM_BUFFER_HANDS];
extern PGDLLIMPORT bool BufferHandsIgnoreNodes;

extern void BufferHandClaim(BufferHand hand);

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

extern void BufferHandsResize(const int *lengths);
extern void BufferCountVictim(int partno);
extern int	BufferHandUpcoming(int *count);
extern uint64 BufferPartitionAllocations(int partno);
extern uint32 BufferRecentAllocations(void);
extern int	BufferHandsPoolPosition(uint32 *passes);

/* ----------------
 * cleaning.c
 * ----------------
 */

extern int	BufferCleaningStartCycle(bool restart);
extern int	BufferCleaningLeft(void);
extern int	BufferCleaningNext(void);

#endif							/* BUFSCALE_POOL_H */

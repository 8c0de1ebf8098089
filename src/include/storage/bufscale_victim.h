/*-------------------------------------------------------------------------
 *
 * bufscale_victim.h
 *	  Getting a victim, when no buffer is free.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_victim.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_VICTIM_H
#define BUFSCALE_VICTIM_H

#include "storage/bufscale_policy.h"

/* ----------------
 * search.c
 * ----------------
 */

/* Counters for monitoring, which an ordinary search only reads */
typedef struct BufferSearchStats
{
	pg_atomic_uint64 cut_short; /* searches that reached the limit */
	pg_atomic_uint64 pool_searches; /* those that went over the whole pool */
	pg_atomic_uint32 longest;	/* the most that one has inspected */
} BufferSearchStats;

extern PGDLLIMPORT BufferSearchStats *BufferSearches;

extern Size BufferSearchShmemSize(void);
extern void BufferSearchShmemInit(void);
extern BufferDesc *BufferSearchVictim(uint32 *buf_state);
extern int	BufferSearchForQueue(uint32 *buf_state);

/* ----------------
 * queues.c
 * ----------------
 */

/* An entry is a buf_id, with this flag if the writer evicted its page. */
#define VICTIM_QUEUE_EMPTIED		((uint32) 1 << 31)

/* One partition's queue.  Its entries are those from head up to tail. */
typedef struct VictimQueue
{
	/* Written by takers */
	pg_atomic_uint64 head;
	pg_atomic_uint64 stale;		/* entries that were no longer any use */

	/* Written by the background writer */
	pg_atomic_uint64 tail;
	pg_atomic_uint64 low_mark;	/* whoever takes this position wakes it */
} VictimQueue;

typedef union VictimQueuePadded
{
	VictimQueue queue;
	char		pad[PG_CACHE_LINE_SIZE];
} VictimQueuePadded;

typedef struct VictimQueuesControl
{
	/* While this is zero, a miss reads this cache line and no queue's. */
	pg_atomic_uint32 stocked;

	/* The writer's ProcNumber if it wants waking, else INVALID_PROC_NUMBER */
	pg_atomic_uint32 sleeper;
	pg_atomic_uint64 wakeups;
	char		pad[PG_CACHE_LINE_SIZE - 2 * sizeof(pg_atomic_uint32) -
					sizeof(pg_atomic_uint64)];

	VictimQueuePadded queues[FLEXIBLE_ARRAY_MEMBER];
} VictimQueuesControl;

extern PGDLLIMPORT VictimQueuesControl *VictimQueues;

extern Size VictimQueuesShmemSize(void);
extern void VictimQueuesShmemInit(void);
extern void VictimQueuesCounts(uint64 *taken, uint64 *stale, uint64 *waiting);

/* For the background writer */
extern bool VictimQueuesExist(void);
extern int	VictimQueuesLength(void);
extern bool VictimQueueHasRoom(int buf_id);
extern void VictimQueuePut(uint32 entry);
extern bool VictimQueuesRequestWakeup(void);
extern bool VictimQueuesCancelWakeup(void);

/* For everybody */
extern BufferDesc *VictimQueuesTake(BufferAccessStrategy strategy, uint32 *buf_state);

static inline BufferDesc *
VictimQueuesGet(BufferAccessStrategy strategy, uint32 *buf_state)
{
	if (pg_atomic_read_u32(&VictimQueues->stocked) == 0)
		return NULL;
	return VictimQueuesTake(strategy, buf_state);
}

#endif							/* BUFSCALE_VICTIM_H */

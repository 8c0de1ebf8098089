/*-------------------------------------------------------------------------
 *
 * bufscale_feeding.h
 *	  Victims that the background writer finds ahead of demand.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_feeding.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_FEEDING_H
#define BUFSCALE_FEEDING_H

#include "storage/buf_internals.h"

/* ----------------
 * queues.c
 * ----------------
 */

/* One partition's queue.  Its entries are those from head up to tail. */
typedef struct VictimQueue
{
	/* Written by takers */
	pg_atomic_uint64 head;
	pg_atomic_uint64 stale;		/* entries that were no longer any use */

	/* Written by the background writer */
	pg_atomic_uint64 tail;
	pg_atomic_uint64 wakeup_at; /* whoever takes this position wakes it */
} VictimQueue;

typedef union VictimQueuePadded
{
	VictimQueue queue;
	char		pad[PG_CACHE_LINE_SIZE];
} VictimQueuePadded;

typedef struct VictimQueuesControl
{
	/* While this is zero, a miss reads this cache line and no queue's. */
	pg_atomic_uint32 supplied;

	/* The writer's ProcNumber if it wants waking, else INVALID_PROC_NUMBER */
	pg_atomic_uint32 sleeper;
	pg_atomic_uint64 wakeups;
	char		pad[PG_CACHE_LINE_SIZE - 2 * sizeof(pg_atomic_uint32) -
					sizeof(pg_atomic_uint64)];

	VictimQueuePadded queues[FLEXIBLE_ARRAY_MEMBER];
} VictimQueuesControl;

extern PGDLLIMPORT VictimQueuesControl *VictimQueues;

extern BufferDesc *VictimQueuesTake(BufferAccessStrategy strategy, uint32 *buf_state);

static inline BufferDesc *
VictimQueuesGet(BufferAccessStrategy strategy, uint32 *buf_state)
{
	if (pg_atomic_read_u32(&VictimQueues->supplied) == 0)
		return NULL;
	return VictimQueuesTake(strategy, buf_state);
}

/* ----------------
 * feeding.c
 * ----------------
 */

extern bool BufferFeedingReplacesCleaning(uint32 recent_alloc);
extern void BufferFeedingStartCycle(int demand, int may_write);

/* ----------------
 * bufmgr.c, on behalf of this feature
 * ----------------
 */

extern bool BgWriteVictim(int buf_id, WritebackContext *wb_context);
extern bool BgEvictVictim(int buf_id);

#endif							/* BUFSCALE_FEEDING_H */

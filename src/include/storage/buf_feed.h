/*-------------------------------------------------------------------------
 *
 * buf_feed.h
 *	  Victims that the background writer has found ahead of demand.
 *
 * Only buf_feed.c may change these structures.  They are visible here for
 * monitoring and for tests.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/buf_feed.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUF_FEED_H
#define BUF_FEED_H

#include "storage/buf_internals.h"

/* An entry is a buf_id, with this flag if the writer evicted its page. */
#define BUFFER_FEED_EMPTIED		((uint32) 1 << 31)

/* One partition's queue.  Its entries are those from head up to tail. */
typedef struct BufferFeedQueue
{
	/* Written by takers */
	pg_atomic_uint64 head;
	pg_atomic_uint64 stale;		/* entries that were no longer any use */

	/* Written by the background writer */
	pg_atomic_uint64 tail;
	pg_atomic_uint64 low_mark;	/* whoever takes this position wakes it */
} BufferFeedQueue;

typedef union BufferFeedQueuePadded
{
	BufferFeedQueue queue;
	char		pad[PG_CACHE_LINE_SIZE];
} BufferFeedQueuePadded;

typedef struct BufferFeedControl
{
	/* While this is zero, a miss reads this cache line and no queue's. */
	pg_atomic_uint32 stocked;

	/* The writer's ProcNumber if it wants waking, else INVALID_PROC_NUMBER */
	pg_atomic_uint32 sleeper;
	pg_atomic_uint64 wakeups;
	char		pad[PG_CACHE_LINE_SIZE - 2 * sizeof(pg_atomic_uint32) -
					sizeof(pg_atomic_uint64)];

	BufferFeedQueuePadded queues[FLEXIBLE_ARRAY_MEMBER];
} BufferFeedControl;

extern PGDLLIMPORT BufferFeedControl *BufferFeed;

extern Size BufferFeedShmemSize(void);
extern void BufferFeedShmemInit(void);
extern void BufferFeedCounts(uint64 *taken, uint64 *stale, uint64 *waiting);

/* For the background writer */
extern bool BufferFeedExists(void);
extern int	BufferFeedStock(void);
extern bool BufferFeedHasRoom(int buf_id);
extern void BufferFeedPut(uint32 entry);
extern bool BufferFeedRequestWakeup(void);
extern bool BufferFeedCancelWakeup(void);

/* For everybody */
extern BufferDesc *BufferFeedTake(BufferAccessStrategy strategy, uint32 *buf_state);

static inline BufferDesc *
BufferFeedGet(BufferAccessStrategy strategy, uint32 *buf_state)
{
	if (pg_atomic_read_u32(&BufferFeed->stocked) == 0)
		return NULL;
	return BufferFeedTake(strategy, buf_state);
}

#endif							/* BUF_FEED_H */

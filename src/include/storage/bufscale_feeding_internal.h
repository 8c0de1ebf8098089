/*-------------------------------------------------------------------------
 *
 * bufscale_feeding_internal.h
 *	  For the files in feeding/, and for the settings, the views and the tests.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_feeding_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_FEEDING_INTERNAL_H
#define BUFSCALE_FEEDING_INTERNAL_H

#include "storage/bufscale_feeding.h"

/* ----------------
 * queues.c
 * ----------------
 */

/* An entry is a buf_id, with this flag if the writer evicted its page. */
#define VICTIM_QUEUE_EMPTIED		((uint32) 1 << 31)

typedef struct VictimQueueTotals
{
	uint64		taken;			/* entries that were taken and used */
	uint64		stale;			/* those that were taken in vain */
	uint64		waiting;		/* those that have not been taken yet */
} VictimQueueTotals;

extern VictimQueueTotals VictimQueuesCounts(void);
extern bool VictimQueuesExist(void);
extern bool VictimQueueHasRoom(int buf_id);
extern void VictimQueuePut(uint32 entry);
extern bool VictimQueuesRequestWakeup(void);
extern bool VictimQueuesCancelWakeup(void);

/* ----------------
 * feeding.c
 * ----------------
 */

typedef enum BufscaleFeedMode
{
	BUFSCALE_FEED_OFF,
	BUFSCALE_FEED_CLEAN,
	BUFSCALE_FEED_EVICT,
} BufscaleFeedMode;

extern PGDLLIMPORT int bufscale_bgwriter_feed;

extern bool BufferFeedingRefill(WritebackContext *wb_context);

#endif							/* BUFSCALE_FEEDING_INTERNAL_H */

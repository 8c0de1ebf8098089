/*-------------------------------------------------------------------------
 *
 * bufscale_bgwriter.h
 *	  The background writer's work.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_bgwriter.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_BGWRITER_H
#define BUFSCALE_BGWRITER_H

#include "storage/buf_internals.h"
#include "storage/latch.h"

/* ----------------
 * cleaning.c
 * ----------------
 */

extern int	BufferCleaningStartCycle(bool restart);
extern int	BufferCleaningRoom(void);
extern int	BufferCleaningNext(void);

/* ----------------
 * collapse.c
 * ----------------
 */

extern int	BufferCollapseWaitLatch(Latch *latch, int events, long timeout,
									uint32 wait_event);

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

extern void BufferFeedingStartCycle(int demand, int may_write);
extern bool BufferFeedingRefill(WritebackContext *wb_context);
extern int	BufferFeedingSleep(WritebackContext *wb_context);

/* in bufmgr.c */
extern bool BgWriteVictim(int buf_id, WritebackContext *wb_context);
extern bool BgEvictVictim(int buf_id);

#endif							/* BUFSCALE_BGWRITER_H */

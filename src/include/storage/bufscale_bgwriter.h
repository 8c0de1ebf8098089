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

#include "portability/instr_time.h"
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
extern void BufferCollapseFollowSize(void);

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

/* ----------------
 * resize.c and draining.c
 * ----------------
 */

typedef enum BufferResizeProgress
{
	BUFFER_RESIZE_MORE,			/* there is more to do now */
	BUFFER_RESIZE_LATER,		/* there is more, but we have to wait */
	BUFFER_RESIZE_DONE,
} BufferResizeProgress;

/* Milliseconds, by a clock that is never set */
static inline int64
BufferResizeClock(void)
{
	instr_time	now;

	INSTR_TIME_SET_CURRENT(now);
	return (int64) INSTR_TIME_GET_MILLISEC(now);
}

extern BufferResizeProgress BufferResizeWork(WritebackContext *wb_context);
extern bool BufferDrainIsInSample(BufferDesc *buf);
extern void BufferDrainBegin(const int *new_lengths);
extern BufferResizeProgress BufferDrainStep(WritebackContext *wb_context);

/* in bufmgr.c */
extern bool BgWriteVictim(int buf_id, WritebackContext *wb_context);
extern bool BgEvictVictim(int buf_id);
extern bool BgPinIdleBuffer(BufferDesc *buf, uint32 write_flags,
							WritebackContext *wb_context);
extern bool BgEmptyBuffer(BufferDesc *buf);

#endif							/* BUFSCALE_BGWRITER_H */

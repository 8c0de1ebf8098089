/*-------------------------------------------------------------------------
 *
 * buf_feeder.h
 *	  The background writer's search for victims ahead of demand.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/buf_feeder.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUF_FEEDER_H
#define BUF_FEEDER_H

#include "storage/buf_internals.h"

extern void BufferFeederStartCycle(int demand, int may_write);
extern bool BufferFeederRefill(WritebackContext *wb_context);
extern int	BufferFeederSleep(WritebackContext *wb_context);

/* in bufmgr.c */
extern bool BgWriteVictim(int buf_id, WritebackContext *wb_context);
extern bool BgEvictVictim(int buf_id);

#endif							/* BUF_FEEDER_H */

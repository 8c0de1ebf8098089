/*-------------------------------------------------------------------------
 *
 * bufscale_monitor.h
 *	  What the server remembers on behalf of the views.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_monitor.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_MONITOR_H
#define BUFSCALE_MONITOR_H

#include "datatype/timestamp.h"

/* ----------------
 * baseline.c; a reading is a counter's value since the server started
 * ----------------
 */

extern uint64 BufferBaselineSubtract(const char *name, uint64 reading);
extern void BufferBaselineSet(const char *name, uint64 reading);
extern TimestampTz BufferBaselineTime(void);
extern void BufferBaselineSetTime(void);

#endif							/* BUFSCALE_MONITOR_H */

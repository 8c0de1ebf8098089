/*-------------------------------------------------------------------------
 *
 * counters.h
 *	  The counters and gauges that the views show.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  contrib/bufscale/counters.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_COUNTERS_H
#define BUFSCALE_COUNTERS_H

typedef struct BufscaleCounter
{
	const char *name;
	int64		value;
} BufscaleCounter;

extern const BufscaleCounter *bufscale_read_counters(void);

#endif							/* BUFSCALE_COUNTERS_H */

/*-------------------------------------------------------------------------
 *
 * buf_clock.h
 *	  A clock hand for each partition of the pool.
 *
 * Only buf_clock.c may change these structures.  They are visible here for
 * the background writer, for monitoring and for tests.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/buf_clock.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUF_CLOCK_H
#define BUF_CLOCK_H

#include "storage/buf_internals.h"

/*
 * How far, in laps, a process lets the hands of its own node run ahead of the
 * slowest before it helps that one.  The margin absorbs chance differences in
 * load, so that processes on equally busy nodes take local buffers.
 */
#define BUFFER_CLOCK_MAX_LEAD	0.125

/*
 * The most ticks that a process claims at once.  At 64, one shared write
 * serves a 4kB page's worth of descriptors.
 */
#define BUFFER_CLOCK_MAX_CLAIM	64

/*
 * Ticks claimed since startup, on a cache line of their own.  The count never
 * wraps; the next buffer is the count modulo the partition's size.
 */
typedef union BufferClock
{
	pg_atomic_uint64 hand;
	char		pad[PG_CACHE_LINE_SIZE];
} BufferClock;

/* There is no lock. */
typedef struct BufferClockControl
{
	/* The total as of the last BufferClockRecentAllocations() */
	pg_atomic_uint64 allocations_reported;

	/* Times that a process met only pinned buffers and searched the pool */
	pg_atomic_uint64 pool_searches;
	char		pad[PG_CACHE_LINE_SIZE - 2 * sizeof(pg_atomic_uint64)];

	BufferClock clocks[FLEXIBLE_ARRAY_MEMBER];
} BufferClockControl;

extern PGDLLIMPORT BufferClockControl *BufferClocks;

static inline uint64
BufferClockHand(int partno)
{
	return pg_atomic_read_u64(&BufferClocks->clocks[partno].hand);
}

extern Size BufferClockShmemSize(void);
extern void BufferClockShmemInit(void);
extern BufferDesc *BufferClockSweep(uint32 *buf_state);
extern int	BufferClockUpcoming(int *count);
extern double BufferClockLaps(int partno);
extern uint64 BufferClockVictims(int partno);
extern uint64 BufferClockAllocations(int partno);
extern uint32 BufferClockRecentAllocations(void);
extern int	BufferClockPoolPosition(uint64 ticks, uint32 *passes);
extern uint64 BufferClockTotalTicks(void);

#endif							/* BUF_CLOCK_H */

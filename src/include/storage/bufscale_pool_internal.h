/*-------------------------------------------------------------------------
 *
 * bufscale_pool_internal.h
 *	  For the files in pool/, and for the settings, the views and the tests.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_pool_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_POOL_INTERNAL_H
#define BUFSCALE_POOL_INTERNAL_H

#include "port/atomics.h"
#include "storage/bufscale_pool.h"

/* ----------------
 * hands.c
 * ----------------
 */

/*
 * How far, in laps, a process lets the hands of its own node run ahead of the
 * slowest before it helps that one.  The margin absorbs chance differences in
 * load, so that processes on equally busy nodes take local buffers.
 */
#define BUFFER_HAND_MAX_LEAD	0.125

/*
 * The most ticks that a process claims at once.  At 64, one shared write
 * serves a 4kB page's worth of descriptors.
 */
#define BUFFER_HAND_MAX_CLAIM	64

/*
 * The ticks claimed so far, on a cache line of their own.  A count never wraps;
 * the next buffer is the count modulo the partition's active length.
 */
typedef union BufferPartitionHands
{
	pg_atomic_uint64 hands[NUM_BUFFER_HANDS];
	char		pad[PG_CACHE_LINE_SIZE];
} BufferPartitionHands;

/* The hands of all partitions */
typedef struct BufferHandsControl
{
	/* The total as of the last BufferRecentAllocations() */
	pg_atomic_uint64 allocations_reported;
	char		pad[PG_CACHE_LINE_SIZE - sizeof(pg_atomic_uint64)];

	/* Those who move a hand do not take this lock; see BufferHandsResize(). */
	slock_t		resize_lock;
	uint64		earlier_ticks;	/* of the main hands, before the last resize */
	char		pad2[PG_CACHE_LINE_SIZE - 2 * sizeof(uint64)];

	BufferPartitionHands partitions[FLEXIBLE_ARRAY_MEMBER];
} BufferHandsControl;

extern PGDLLIMPORT BufferHandsControl *BufferHands;

/* The position of a partition's main hand */
static inline uint64
BufferHandPosition(int partno)
{
	return pg_atomic_read_u64(&BufferHands->partitions[partno].hands[BUFFER_MAIN_HAND]);
}

extern double BufferHandLaps(int partno);
extern uint64 BufferPartitionVictims(int partno);
extern uint64 BufferHandsTotalTicks(void);

#endif							/* BUFSCALE_POOL_INTERNAL_H */

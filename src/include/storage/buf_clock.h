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

#include "storage/buf_search.h"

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
 * The hot and cold policy passes over most buffers without a look, so its main
 * hand makes laps that much faster.  It multiplies both limits above by this.
 */
#define BUFFER_CLOCK_STRETCH	4

typedef enum BufferHand
{
	BUFFER_MAIN_HAND,			/* finds victims */
	BUFFER_AGING_HAND,			/* cools hot pages; see buf_hotcold.c */
} BufferHand;

#define NUM_BUFFER_HANDS	(BUFFER_AGING_HAND + 1)

/*
 * Ticks claimed since startup, on a cache line of their own.  A count never
 * wraps; the next buffer is the count modulo the partition's size.
 */
typedef union BufferClock
{
	pg_atomic_uint64 hands[NUM_BUFFER_HANDS];
	char		pad[PG_CACHE_LINE_SIZE];
} BufferClock;

/* The ticks that this process has claimed from one kind of hand */
typedef struct BufferClaim
{
	int			partno;			/* the partition that they are in, ... */
	int			first;			/* ... its first buffer, ... */
	int			end;			/* ... and the buffer after its last */
	int			next;			/* the next buffer to inspect */
	int			left;			/* ticks not yet used */
	int64		total;			/* all that we have ever claimed */
} BufferClaim;

/* There is no lock. */
typedef struct BufferClockControl
{
	/* The total as of the last BufferClockRecentAllocations() */
	pg_atomic_uint64 allocations_reported;
	char		pad[PG_CACHE_LINE_SIZE - sizeof(pg_atomic_uint64)];

	BufferClock clocks[FLEXIBLE_ARRAY_MEMBER];
} BufferClockControl;

extern PGDLLIMPORT BufferClockControl *BufferClocks;
extern PGDLLIMPORT BufferClaim BufferClaims[NUM_BUFFER_HANDS];
extern PGDLLIMPORT bool BufferClockIgnoresNodes;

extern void BufferClockClaim(BufferHand hand, int stretch);

/* The position of a partition's main hand */
static inline uint64
BufferClockHand(int partno)
{
	return pg_atomic_read_u64(&BufferClocks->clocks[partno].hands[BUFFER_MAIN_HAND]);
}

/* Return the next buf_id to inspect, which lies in the claim's partition. */
static inline int
BufferClockTick(BufferHand hand, int stretch)
{
	BufferClaim *claim = &BufferClaims[hand];
	int			buf_id;

	if (claim->left == 0)
		BufferClockClaim(hand, stretch);

	buf_id = claim->next++;
	if (claim->next == claim->end)
		claim->next = claim->first;
	claim->left--;

	return buf_id;
}

extern Size BufferClockShmemSize(void);
extern void BufferClockShmemInit(void);
extern BufferDesc *BufferClockSweep(BufferSearch *search);
extern void BufferClockCountVictim(int buf_id);
extern int	BufferClockUpcoming(int *count);
extern double BufferClockLaps(int partno);
extern uint64 BufferClockVictims(int partno);
extern uint64 BufferClockAllocations(int partno);
extern uint32 BufferClockRecentAllocations(void);
extern int	BufferClockPoolPosition(uint64 ticks, uint32 *passes);
extern uint64 BufferClockTotalTicks(void);

#endif							/* BUF_CLOCK_H */

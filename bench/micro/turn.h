/*-------------------------------------------------------------------------
 *
 * turn.h
 *	  Timing one worker's turn, alike in a backend and in a thread.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 *-------------------------------------------------------------------------
 */
#ifndef TURN_H
#define TURN_H

#include <time.h>

/* Operations between two looks at the clock */
#define BATCH_SIZE	512

struct Worker
{
	uint32		number;			/* from 0 */
	uint32		count;			/* of the workers in this turn */
	uint64		random;
	uint64		misses;			/* operations that did not find their page */
};

/* Python's time.monotonic_ns() reads the same clock. */
static inline int64
now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * INT64CONST(1000000000) + now.tv_nsec;
}

/*
 * Step Knuth's 64-bit generator, whose high bits are the good ones.
 *
 * Callers add the result of each operation to the state.  The CPU then cannot
 * overlap one operation with the next, just as in the descent of an index.
 */
static inline uint64
next_random(uint64 state)
{
	return state * UINT64CONST(6364136223846793005) + UINT64CONST(1442695040888963407);
}

static inline uint32
random_below(uint64 state, uint32 limit)
{
	return ((state >> 32) * limit) >> 32;
}

/*
 * Run batches unmeasured until start, which warms the caches and lets the
 * other workers begin, and then measured until stop.  Return the number of
 * operations measured.
 */
static inline uint64
take_turn(void (*batch) (struct Worker *), struct Worker *worker,
		  int64 start, int64 stop, int64 *elapsed)
{
	uint64		operations = 0;
	int64		began;

	worker->random = next_random(start + worker->number);
	while ((began = now_ns()) < start)
		batch(worker);

	worker->misses = 0;
	do
	{
		batch(worker);
		operations += BATCH_SIZE;
		*elapsed = now_ns() - began;
	} while (began + *elapsed < stop);
	return operations;
}

#endif							/* TURN_H */

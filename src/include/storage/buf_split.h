/*-------------------------------------------------------------------------
 *
 * buf_split.h
 *	  How much of the pool is cold, and how much should be.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/buf_split.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUF_SPLIT_H
#define BUF_SPLIT_H

#include "port/atomics.h"

typedef enum BufferSplitCounter
{
	BUFFER_HOT_BUFFERS,			/* now; the others are since startup */
	BUFFER_COLD_EVICTIONS,
	BUFFER_HOT_EVICTIONS,
	BUFFER_PROMOTIONS,
	BUFFER_DEMOTIONS,
	BUFFER_GHOST_HITS,
} BufferSplitCounter;

#define NUM_BUFFER_SPLIT_COUNTERS	(BUFFER_GHOST_HITS + 1)

/* One cache line, with no lock */
typedef struct BufferSplitControl
{
	pg_atomic_uint64 counts[NUM_BUFFER_SPLIT_COUNTERS];
	pg_atomic_uint32 cold_target;
} BufferSplitControl;

extern PGDLLIMPORT BufferSplitControl *BufferSplit;

/* What this process has yet to add to the shared counts */
extern PGDLLIMPORT int64 BufferSplitPending[NUM_BUFFER_SPLIT_COUNTERS];

static inline void
BufferSplitAdd(BufferSplitCounter counter, int amount)
{
	BufferSplitPending[counter] += amount;
}

/* A count, without what other processes have pending */
static inline int64
BufferSplitCount(BufferSplitCounter counter)
{
	return (int64) pg_atomic_read_u64(&BufferSplit->counts[counter]) +
		BufferSplitPending[counter];
}

extern Size BufferSplitShmemSize(void);
extern void BufferSplitShmemInit(void);
extern int	BufferSplitCold(void);
extern int	BufferSplitTarget(void);
extern void BufferSplitMoveTarget(int buffers);
extern void BufferSplitChanged(void);
extern void BufferSplitFlush(void);

#endif							/* BUF_SPLIT_H */

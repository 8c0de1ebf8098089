/*-------------------------------------------------------------------------
 *
 * buf_search.h
 *	  The bounded search for a victim.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/buf_search.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUF_SEARCH_H
#define BUF_SEARCH_H

#include "storage/buf_keep.h"

/*
 * A policy may pass over this many buffers for one victim.  That takes a few
 * microseconds, and is far more than it needs unless nearly all are in demand.
 */
#define BUFFER_SEARCH_LIMIT	128

/* One search, private to the process that makes it */
typedef struct BufferSearch
{
	int			inspected;		/* headers locked, for any purpose */
	int			passed;			/* buffers passed over */
	BufferDesc *best;			/* the least used of those, if any will do */
	uint32		best_usage;
	uint32		state;			/* of the buffer that was locked last */
} BufferSearch;

/* Counters for monitoring, which an ordinary search only reads */
typedef struct BufferSearchStats
{
	pg_atomic_uint64 cut_short; /* searches that reached the limit */
	pg_atomic_uint64 pool_searches; /* those that went over the whole pool */
	pg_atomic_uint32 longest;	/* the most that one has inspected */
} BufferSearchStats;

extern PGDLLIMPORT BufferSearchStats *BufferSearches;

/* Has anybody had to search yet?  The policy asks, so never reset "longest". */
static inline bool
BufferPoolHasFilled(void)
{
	return pg_atomic_read_u32(&BufferSearches->longest) > 0;
}

/* Lock a buffer's header.  Returns whether the buffer is unpinned. */
static inline bool
BufferSearchLock(BufferSearch *search, BufferDesc *buf)
{
	search->inspected++;
	search->state = LockBufHdr(buf);
	return BUF_STATE_GET_REFCOUNT(search->state) == 0;
}

/* The usage count of the locked buffer */
static inline uint32
BufferSearchUsage(const BufferSearch *search)
{
	return BUF_STATE_GET_USAGECOUNT(search->state);
}

/* Is the locked buffer one to keep? */
static inline bool
BufferSearchSpares(const BufferSearch *search, BufferDesc *buf)
{
	return BufferKeepSpares(buf, search->state);
}

/* Unlock a buffer, giving it this usage count, and bear it in mind. */
static inline void
BufferSearchPass(BufferSearch *search, BufferDesc *buf, uint32 usage)
{
	if (BUF_STATE_GET_REFCOUNT(search->state) == 0 &&
		(search->best == NULL || usage < search->best_usage) &&
		!BufferSearchSpares(search, buf))
	{
		search->best = buf;
		search->best_usage = usage;
	}
	search->passed++;
	UnlockBufHdr(buf, (search->state & ~BUF_USAGECOUNT_MASK) |
				 usage * BUF_USAGECOUNT_ONE);
}

extern Size BufferSearchShmemSize(void);
extern void BufferSearchShmemInit(void);
extern BufferDesc *BufferSearchVictim(uint32 *buf_state);
extern int	BufferSearchAhead(uint32 *buf_state);
extern bool BufferIsDue(int buf_id, uint32 buf_state);

#endif							/* BUF_SEARCH_H */

/*-------------------------------------------------------------------------
 *
 * bufscale_policy.h
 *	  The interface of replacement policies, and the tools for writing one.
 *
 * To add a policy, write its callbacks in a file of bufscale/policy/, declare
 * them here, and give it a value of BufscaleReplacement and a row in
 * policy/policies.c.
 *
 * Give it a name in settings.c too, and if it has shared memory, a row in
 * modules.c.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_policy.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_POLICY_H
#define BUFSCALE_POLICY_H

#include "storage/buf_internals.h"
#include "storage/bufscale_keep.h"

/*
 * A policy may pass over this many buffers for one victim, which takes some
 * tens of microseconds.  It needs that many only when all pages are in demand,
 * and the clock has to go round several times before any count is zero.  Pages
 * that come in meanwhile are swept out again by those laps.  At this limit
 * they are at most one in 400 of the pool, which is few enough not to change
 * the miss ratio.
 */
#define BUFFER_SEARCH_LIMIT	2048

/* One search, private to the process that makes it */
typedef struct BufferSearch
{
	int			inspected;		/* headers locked, for any purpose */
	int			passed;			/* buffers passed over */
	BufferDesc *best;			/* the least used of those, if any will do */
	uint32		best_usage;
	uint32		state;			/* of the buffer that was locked last */
} BufferSearch;

/*
 * A replacement policy is a set of callbacks.  A reload may change the policy in
 * force, and processes notice that at different times, so a policy must put up
 * with another taking its pages.  No policy hears of hits: it sees them in the
 * usage counts.
 */
typedef struct BufferPolicy
{
	/*
	 * Find a victim, and return it unpinned and with its header locked.
	 * Return NULL at the latest when search->passed reaches
	 * BUFFER_SEARCH_LIMIT.
	 */
	BufferDesc *(*find_victim) (BufferSearch *search);

	/* Would find_victim take this unpinned buffer, if the hand came now? */
	bool		(*would_evict) (int buf_id, uint32 usage);

	/* Prefetch for the next search, and return its likely victim or -1. */
	int			(*guess_victim) (void);

	/*
	 * These may be NULL, and are called whether or not the policy is in
	 * force. bufscale_events.h describes the events.
	 */
	void		(*page_came_in) (int buf_id, uint32 hashcode, bool for_ring,
								 bool extending);
	void		(*page_evicted) (int buf_id, uint32 hashcode);

	/* The page in one pinned buffer has moved to another.  May be NULL. */
	void		(*page_moved) (int from_id, int to_id);

	/* An empty, pinned buffer is being retired.  May be NULL. */
	void		(*buffer_retired) (int buf_id);

	/* Is a page worth more than its usage count says?  May be NULL. */
	bool		(*page_is_protected) (int buf_id);

	/* Publish what this process has counted, since it may now go idle. */
	void		(*flush) (void);

	/*
	 * Start fetching what a page's coming or eviction will need.  May be
	 * NULL.
	 */
	void		(*prefetch_page) (uint32 hashcode);
} BufferPolicy;

typedef enum BufscaleReplacement
{
	BUFSCALE_REPLACEMENT_CLOCK,
	BUFSCALE_REPLACEMENT_HOTCOLD,
	NUM_BUFFER_POLICIES
} BufscaleReplacement;

/*
 * A page's "worth" is its claim to stay in memory.  That of an empty buffer is 0,
 * and that of a kept page the highest.  Being protected counts for half a use.
 */
#define BUFFER_WORTH(usage, is_protected)	(1 + 2 * (usage) + (is_protected))
#define BUFFER_TOP_WORTH	(BUFFER_WORTH(BM_MAX_USAGE_COUNT, true) + 1)

/* ----------------
 * policies.c
 * ----------------
 */

extern PGDLLIMPORT const BufferPolicy BufferPolicies[NUM_BUFFER_POLICIES];

extern void BufferPoliciesPageCameIn(int buf_id, uint32 hashcode, bool for_ring,
									 bool extending);
extern void BufferPoliciesPageEvicted(int buf_id, uint32 hashcode);
extern void BufferPoliciesPageMoved(int from_id, int to_id);
extern void BufferPoliciesBufferRetired(int buf_id);
extern int	BufferWorth(int buf_id);
extern void BufferPoliciesFlush(void);

/* ----------------
 * clock.c
 * ----------------
 */

extern PGDLLIMPORT int bufscale_replacement;

extern BufferDesc *BufferClockFindVictim(BufferSearch *search);
extern bool BufferClockWouldEvict(int buf_id, uint32 usage);
extern int	BufferClockGuessVictim(void);

static inline const BufferPolicy *
BufferPolicyInForce(void)
{
	return &BufferPolicies[bufscale_replacement];
}

/*
 * Under a high miss rate a search inspects about two buffers.  guess_victim
 * looks for the victim among this many, and fetches as many descriptors again
 * for the next time that it looks.
 */
#define BUFFER_GUESS_HORIZON	3

/* Is a buffer in this state free of pins, and of anything else that holds it? */
static inline bool
BufferIsEvictable(int buf_id, uint32 buf_state)
{
	if (BufferIsKept(buf_id))
		return false;
	return BUF_STATE_GET_REFCOUNT(buf_state) == 0;
}

/*
 * Would the policy in force take a buffer in this state, if the hand came to it
 * now?  The answer is exact only under the header lock.
 */
static inline bool
BufferPolicyWouldEvict(int buf_id, uint32 buf_state)
{
	return BufferIsEvictable(buf_id, buf_state) &&
		BufferPolicyInForce()->would_evict(buf_id, BUF_STATE_GET_USAGECOUNT(buf_state));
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

/* May the locked buffer be taken, whatever the policy thinks of it? */
static inline bool
BufferSearchMayTake(const BufferSearch *search, BufferDesc *buf)
{
	Assert(pg_atomic_read_u32(&buf->state) & BM_LOCKED);

	if (BUF_STATE_GET_REFCOUNT(search->state) != 0)
		return false;
	if (BufferKeepIfListed(buf))
		return false;
	return true;
}

/*
 * Pass over the locked buffer: give it this usage count, unlock it, and remember
 * it if it is the least used so far.
 */
static inline void
BufferSearchPass(BufferSearch *search, BufferDesc *buf, uint32 usage)
{
	Assert(usage <= BM_MAX_USAGE_COUNT);

	if ((search->best == NULL || usage < search->best_usage) &&
		BufferSearchMayTake(search, buf))
	{
		search->best = buf;
		search->best_usage = usage;
	}
	search->passed++;
	UnlockBufHdr(buf, (search->state & ~BUF_USAGECOUNT_MASK) |
				 usage * BUF_USAGECOUNT_ONE);
}

#endif							/* BUFSCALE_POLICY_H */

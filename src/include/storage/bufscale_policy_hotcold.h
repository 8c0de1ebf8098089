/*-------------------------------------------------------------------------
 *
 * bufscale_policy_hotcold.h
 *	  The rules of the policy "hotcold", for a pool of any kind.
 *
 * The rules know nothing of descriptors, locks or partitions.  Whoever runs them
 * owns the buffers and moves the hands, as policy/hotcold_pool.c does for the
 * shared pool.  policy/hotcold.c explains the terms.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_policy_hotcold.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_POLICY_HOTCOLD_H
#define BUFSCALE_POLICY_HOTCOLD_H

#include "port/atomics.h"
#include "storage/bufscale_policy.h"
#include "storage/spin.h"

/* What the policy knows of a buffer's page; all zero if there is none */
typedef struct HotColdPage
{
	uint8		lives:3;		/* the page is protected if it has any */
	uint8		seen:3;			/* a usage count above this shows a hit */
	uint8		overdue:1;
	uint8		in_ring:1;		/* read for a ring, and no hand has come yet */
} HotColdPage;

typedef enum HotColdCounter
{
	/* Every search reads this one, so it is beside the target. */
	HOTCOLD_OVERDUE,			/* buffers, at present */
	HOTCOLD_TIME,				/* see hotcold_ghosts.c */

	/* The others are for monitoring. */
	HOTCOLD_PROTECTED,			/* buffers, at present */
	HOTCOLD_PROBATIONARY_EVICTIONS,
	HOTCOLD_PROTECTED_EVICTIONS,
	HOTCOLD_OVERDUE_EVICTIONS,	/* a part of the protected ones */
	HOTCOLD_EARLY_EVICTIONS,	/* victims found beyond an overdue page */
	HOTCOLD_PROMOTIONS,
	HOTCOLD_GAINS,
	HOTCOLD_LOSSES,
	HOTCOLD_GHOST_HITS,
	NUM_HOTCOLD_COUNTERS
} HotColdCounter;

/* These numbers are written under the lock, and read without it. */
typedef struct HotColdBalance
{
	slock_t		lock;
	pg_atomic_uint64 target;	/* in fractions of a buffer */
	pg_atomic_uint64 waste;		/* likewise */
	pg_atomic_uint64 counts[NUM_HOTCOLD_COUNTERS];
} HotColdBalance;

/* One process's access to the policy of one pool */
typedef struct HotCold
{
	int			size;			/* of the pool, in buffers */

	/* All processes share what these point to. */
	HotColdPage *pages;			/* one for each buffer; a hint without a lock */
	HotColdBalance *balance;
	pg_atomic_uint32 *ghosts;	/* at least size of them, at first zero */

	/* The batch that this process has yet to add to the balance */
	int			changes;		/* pages that came or went */
	int			pending[NUM_HOTCOLD_COUNTERS];
	double		earned;			/* buffers to add to the target */
	double		wasted;			/* and to the waste */
	bool		gave_up;		/* did a search run out of patience? */
} HotCold;

/* One search for a victim */
typedef struct HotColdSearch
{
	int			overdue;
	int			target;
	int			patience;		/* at zero, the search is the plain clock's */
	int			spares_left;	/* pages that it may yet make overdue */
	bool		passed_overdue; /* has the main hand left such a page behind? */
} HotColdSearch;

/* ----------------
 * hotcold_balance.c
 * ----------------
 */

extern void HotColdBalanceInit(HotCold *policy);
extern int	HotColdTarget(const HotCold *policy);
extern void HotColdChanged(HotCold *policy);
extern void HotColdFlush(HotCold *policy);

/* What moves the target */
typedef enum HotColdEvent
{
	HOTCOLD_SEARCH,
	HOTCOLD_GAIN,
	HOTCOLD_LOSS,
	HOTCOLD_WRITE,
	HOTCOLD_WASTE,
} HotColdEvent;

extern void HotColdEarn(HotCold *policy, HotColdEvent event);

/* Returns a count, without what other processes have pending. */
static inline int64
HotColdCount(const HotCold *policy, HotColdCounter counter)
{
	return (int64) pg_atomic_read_u64(&policy->balance->counts[counter]) +
		policy->pending[counter];
}

/* Likewise for a count of buffers, which that can take out of range */
static inline int
HotColdBuffers(const HotCold *policy, HotColdCounter counter)
{
	int64		count = HotColdCount(policy, counter);

	return (int) Max(Min(count, policy->size), 0);
}

/* ----------------
 * hotcold_ghosts.c
 * ----------------
 */

typedef enum HotColdGhost
{
	HOTCOLD_NO_GHOST,
	HOTCOLD_OLD_GHOST,			/* the clock would have evicted the page too */
	HOTCOLD_YOUNG_GHOST,		/* the clock would still have it */
} HotColdGhost;

extern void HotColdLeaveGhost(HotCold *policy, uint32 hashcode, bool overdue);
extern HotColdGhost HotColdTakeGhost(HotCold *policy, uint32 hashcode);

static inline pg_atomic_uint32 *
HotColdGhostPlace(const HotCold *policy, uint32 hashcode)
{
	return &policy->ghosts[((uint64) hashcode * policy->size) >> 32];
}

/* ----------------
 * hotcold.c
 *
 * A search calls HotColdBeginSearch(), and then repeats these steps:
 *
 * 1. Move the hand that HotColdUsesAgingHand() names by one buffer.
 * 2. Unless HotColdSkips() that buffer, or it is pinned, ask HotColdVisit()
 *    whether it is the victim.
 * ----------------
 */

extern void HotColdBeginSearch(HotCold *policy, HotColdSearch *search);
extern bool HotColdVisit(HotCold *policy, HotColdSearch *search, int buf_id,
						 uint32 *usage, bool dirty, bool may_take);
extern void HotColdSetPage(HotCold *policy, int buf_id, HotColdPage page);
extern void HotColdPageEvicted(HotCold *policy, int buf_id, uint32 hashcode);
extern bool HotColdPageCameIn(HotCold *policy, int buf_id, uint32 hashcode,
							  bool for_ring, bool extending);

static inline bool
HotColdUsesAgingHand(const HotColdSearch *search)
{
	return search->patience > 0 && search->overdue > search->target;
}

/*
 * Has the hand no business with a buffer?  This needs no lock: if the page and
 * its usage count are out of date, it merely waits for another lap.  The
 * count matters only if the page is overdue.
 */
static inline bool
HotColdSkips(HotCold *policy, HotColdSearch *search, int buf_id, uint32 usage)
{
	bool		idle = policy->pages[buf_id].overdue && usage == 0;

	if (HotColdUsesAgingHand(search))
	{
		if (idle)
			return false;
	}
	else if (idle && search->patience > 0 && search->target > 0)
		search->passed_overdue = true;
	else
		return false;

	if (--search->patience == 0)
		policy->gave_up = true;
	return true;
}

/* ----------------
 * hotcold_pool.c
 * ----------------
 */

extern HotCold *BufferHotCold(void);

/* The callbacks; see BufferPolicy. */
extern BufferDesc *BufferHotColdFindVictim(BufferSearch *search);
extern int	BufferHotColdGuessVictim(void);
extern void BufferHotColdPageCameIn(int buf_id, uint32 hashcode, bool for_ring,
									bool extending);
extern void BufferHotColdPageEvicted(int buf_id, uint32 hashcode);
extern void BufferHotColdFlush(void);
extern void BufferHotColdPrefetchPage(uint32 hashcode);
extern void BufferHotColdPageMoved(int from_id, int to_id);
extern void BufferHotColdBufferRetired(int buf_id);
extern bool BufferHotColdPageIsProtected(int buf_id);

#endif							/* BUFSCALE_POLICY_HOTCOLD_H */

/*-------------------------------------------------------------------------
 *
 * bufscale_policy_hotcold.h
 *	  The internals of the policy that tells hot pages from cold ones.
 *
 * These are for its own files, for others that run its rules, for the table of
 * policies, for monitoring and for tests.  Everybody else uses
 * bufscale_policy.h.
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

#include "storage/bufscale_policy.h"
#include "storage/spin.h"

#define BUFFER_AGING_HAND	1	/* finds overdue pages to evict */
#define BUFFER_TRIAL_HAND	2	/* times the trials of new pages */

/* hotcold_rules.c shows how a page moves among these. */
typedef enum BufferClass
{
	BUFFER_PLAIN,				/* goes by the clock's rule; or no page */
	BUFFER_RING,				/* likewise, and was read for a ring */
	BUFFER_NEW,					/* its hits do not count yet */
	BUFFER_TRIAL,				/* may be evicted early, unless it is hit */
	BUFFER_OVERDUE,				/* the clock would have evicted it */
} BufferClass;

#define BUFFER_TICKET_MASK	0xFFFF

/* What the policy knows of a buffer's page */
typedef struct BufferRecord
{
	unsigned	bufclass:3;		/* a BufferClass */
	unsigned	lives:3;		/* the page is hot if it has any */
	unsigned	seen:3;			/* its usage count, as we last left it */
	unsigned	waits:1;		/* the main hand is to skip it once */
	unsigned	ticket:16;		/* low bits of its place among the trials */
} BufferRecord;

typedef enum BufferBalanceCounter
{
	/* These two count buffers at present, and the rest events since startup. */
	BUFFER_HOT_BUFFERS,
	BUFFER_OVERDUE_BUFFERS,
	BUFFER_COLD_EVICTIONS,
	BUFFER_HOT_EVICTIONS,
	BUFFER_EARLY_EVICTIONS,		/* a part of the cold ones */
	BUFFER_ARRIVALS,			/* pages that came in, other than for rings */
	BUFFER_GAINS,
	BUFFER_LOSSES,
	BUFFER_PROMOTIONS,
	BUFFER_DEMOTIONS,
	BUFFER_GHOST_HITS,
	NUM_BUFFER_BALANCE_COUNTERS
} BufferBalanceCounter;

/* hotcold_balance.c explains the terms. */
typedef struct BufferBalanceControl
{
	/* These are written under the lock, and read without it. */
	pg_atomic_uint64 counts[NUM_BUFFER_BALANCE_COUNTERS];
	pg_atomic_uint64 early_limit;	/* early evictions stop at this count */
	pg_atomic_uint32 in_debt;	/* is the account below zero? */

	/* The rest is read under the lock as well. */
	slock_t		lock;
	double		allowance;
	double		account;
	double		recent_hits;	/* per arrival */
	double		usual_hits;		/* likewise */
	double		usual_gains;	/* likewise */
} BufferBalanceControl;

typedef enum BufferGhostKind
{
	BUFFER_GHOST_EARLY,			/* its age is counted in early evictions */
	BUFFER_GHOST_ORDINARY,		/* its age is counted in all evictions */
	NUM_BUFFER_GHOST_KINDS
} BufferGhostKind;

/* A page's hash leads to one of these. */
typedef struct BufferGhostPlace
{
	pg_atomic_uint32 words[NUM_BUFFER_GHOST_KINDS];
} BufferGhostPlace;

/* One process's access to the policy of one pool */
typedef struct BufferHotCold
{
	int			size;			/* of the pool, in buffers */

	/*
	 * All processes share what these point to.  An array has an element for
	 * each buffer, and begins as zeroes.
	 */
	BufferBalanceControl *balance;
	BufferRecord *records;		/* with no lock, what you read is a hint */
	BufferGhostPlace *ghosts;

	/*
	 * The pages on trial, in the order in which they came.  This array has a
	 * hand of its own, and its places are unrelated to the buffers of the
	 * same number.  A miss enters its buffer under the hand, and attends to
	 * the entries that lie half a trial and a whole trial behind.
	 *
	 * An entry is a hint, and is never removed.  It is out of date unless the
	 * buffer's ticket names its place.
	 */
	pg_atomic_uint32 *trials;

	/* The rest is private. */
	int			candidate_place;	/* of the last trial that we saw end */
	int			candidate;		/* its buffer, or -1 */
	int			taken_early;	/* the buffer that our last search took so, or
								 * -1 */
	int			owed;			/* see THE PACE in hotcold_rules.c */
	int			ring_credit;	/* see ring_page_should_stay() */

	/* The batch that this process has yet to add to the shared counts */
	int			batch_limit;	/* the most changes that one has */
	int			pending_changes;
	int64		pending[NUM_BUFFER_BALANCE_COUNTERS];
	int			batch_size;		/* the changes that this one is to have */
	int			grant;			/* the early evictions that it may make */
	int64		grant_expiry;	/* the shared count of them that ends it */
	const int64 *hits;			/* this process's count of hits */
	int64		hits_reported;	/* the same, as of its last batch */
} BufferHotCold;

/* ----------------
 * hotcold.c
 * ----------------
 */

extern BufferHotCold *BufferHotColdOfPool(void);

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
extern bool BufferHotColdPageIsHot(int buf_id);

/* ----------------
 * hotcold_balance.c
 * ----------------
 */

static inline void
BufferBalanceAdd(BufferHotCold *policy, BufferBalanceCounter counter, int amount)
{
	policy->pending[counter] += amount;
}

/* Returns a count, without what other processes have pending. */
static inline int64
BufferBalanceCount(BufferHotCold *policy, BufferBalanceCounter counter)
{
	return (int64) pg_atomic_read_u64(&policy->balance->counts[counter]) +
		policy->pending[counter];
}

static inline bool
BufferBalanceInDebt(BufferHotCold *policy)
{
	return pg_atomic_read_u32(&policy->balance->in_debt) != 0;
}

extern void BufferHotColdInit(BufferHotCold *policy);
extern void BufferBalanceSetSize(BufferHotCold *policy, int size, int64 full_size);
extern void BufferBalanceInit(BufferHotCold *policy);
extern int	BufferBalanceOverdue(BufferHotCold *policy);
extern int	BufferBalanceOverdueLimit(BufferHotCold *policy);
extern bool BufferBalanceAllowsEarly(BufferHotCold *policy);
extern int	BufferBalanceCold(BufferHotCold *policy);
extern int	BufferBalanceTarget(BufferHotCold *policy);
extern void BufferBalanceChanged(BufferHotCold *policy);
extern void BufferBalanceFlush(BufferHotCold *policy);

/* ----------------
 * hotcold_ghosts.c
 * ----------------
 */

extern void BufferGhostLeave(BufferHotCold *policy, uint32 hashcode, BufferGhostKind kind);
extern bool BufferGhostTake(BufferHotCold *policy, uint32 hashcode, BufferGhostKind kind, int max_age);

/*
 * With more places than buffers, ghosts would outlive their epochs.  With fewer,
 * too many losses would go unnoticed.
 */
static inline BufferGhostPlace *
BufferGhostPlaceOf(const BufferHotCold *policy, uint32 hashcode)
{
	return &policy->ghosts[((uint64) hashcode * policy->size) >> 32];
}

#endif							/* BUFSCALE_POLICY_HOTCOLD_H */

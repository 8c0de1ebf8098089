/*-------------------------------------------------------------------------
 *
 * bufscale_policy_hotcold.h
 *	  The internals of the policy that tells hot pages from cold ones.
 *
 * These are for its own files, for the table of policies, for monitoring and
 * for tests.  Everybody else uses bufscale_policy.h.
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

/* ----------------
 * hotcold.c
 * ----------------
 */

#define BUFFER_AGING_HAND	1	/* finds overdue pages to evict */
#define BUFFER_TRIAL_HAND	2	/* times the trials of new pages */

/* hotcold.c shows how a page moves among these. */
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

/* There is one for each buf_id.  With no lock, what you read is a hint. */
extern PGDLLIMPORT BufferRecord *BufferRecords;


/* The callbacks; see BufferPolicy. */
extern BufferDesc *BufferHotColdFindVictim(BufferSearch *search);
extern int	BufferHotColdGuessVictim(void);
extern void BufferHotColdPageCameIn(int buf_id, uint32 hashcode, bool for_ring,
									bool extending);
extern void BufferHotColdPageEvicted(int buf_id, uint32 hashcode);
extern void BufferHotColdPageMoved(int from_id, int to_id);
extern void BufferHotColdBufferRetired(int buf_id);
extern bool BufferHotColdPageIsHot(int buf_id);

/* ----------------
 * hotcold_balance.c
 * ----------------
 */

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

extern PGDLLIMPORT BufferBalanceControl *BufferBalance;

/* What this process has yet to add to the shared counts */
extern PGDLLIMPORT int64 BufferBalancePending[NUM_BUFFER_BALANCE_COUNTERS];

static inline void
BufferBalanceAdd(BufferBalanceCounter counter, int amount)
{
	BufferBalancePending[counter] += amount;
}

/* Returns a count, without what other processes have pending. */
static inline int64
BufferBalanceCount(BufferBalanceCounter counter)
{
	return (int64) pg_atomic_read_u64(&BufferBalance->counts[counter]) +
		BufferBalancePending[counter];
}

static inline bool
BufferBalanceInDebt(void)
{
	return pg_atomic_read_u32(&BufferBalance->in_debt) != 0;
}

extern int	BufferBalanceOverdue(void);
extern int	BufferBalanceOverdueLimit(void);
extern bool BufferBalanceAllowsEarly(void);
extern int	BufferBalanceCold(void);
extern int	BufferBalanceTarget(void);
extern void BufferBalanceChanged(void);
extern void BufferBalanceFlush(void);

/* ----------------
 * hotcold_ghosts.c
 * ----------------
 */

typedef enum BufferGhostKind
{
	BUFFER_GHOST_EARLY,			/* its age is counted in early evictions */
	BUFFER_GHOST_ORDINARY,		/* its age is counted in all evictions */
	NUM_BUFFER_GHOST_KINDS
} BufferGhostKind;

extern void BufferGhostLeave(uint32 hashcode, BufferGhostKind kind);
extern bool BufferGhostTake(uint32 hashcode, BufferGhostKind kind, int max_age);
extern void BufferGhostPrefetch(uint32 hashcode);

#endif							/* BUFSCALE_POLICY_HOTCOLD_H */

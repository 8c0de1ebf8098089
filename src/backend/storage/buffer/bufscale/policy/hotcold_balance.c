/*-------------------------------------------------------------------------
 *
 * hotcold_balance.c
 *	  How far the policy of hot and cold pages may depart from the clock.
 *
 * Each early eviction of hotcold_rules.c is a bet.  A hit on an overdue page is a
 * "gain", since the clock would have missed.  A miss of a page that the clock
 * would still have had is a "loss".  Bets are allowed only while all of these
 * hold:
 *
 * 1. At most a fifth of the pool is overdue.  The rest holds what the clock
 *    would, so that is all that a sudden change of load can find wanting.
 *
 * 2. The "allowance" is not used up.  Gains raise it and losses lower it, and
 *    little of it can be saved.  So bets soon stop when the gains do, even if
 *    the pages that they evict have not yet had the time to come back.
 *
 * 3. The "account" of gains less losses is not in debt.  Old gains count for
 *    little, and a debt is forgiven only slowly, so a load on which the bets
 *    keep failing runs under the clock for nearly all of the time.
 *
 * 4. Hits have not become much rarer than usual.  If they have, the load has
 *    turned to other data, and it may be the hot pages that are of no use.
 *
 * An "arrival" is a page that comes in, other than for a ring.
 *
 * If every miss wrote these numbers they would be the new contended cache
 * line, so a process collects its changes and adds them in batches, and when
 * it exits.  The shared numbers thus lag a little, but no error builds up.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/policy/hotcold_balance.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/bufscale_policy_hotcold.h"
#include "utils/memutils.h"

/* Rule 1.  This and the later macros need a variable "policy". */
#define MAX_OVERDUE				(policy->size / 5)

/*
 * Rule 2 counts early evictions.  Gains come in bursts, so each arrival brings
 * some allowance too, according to the usual gains per arrival.  Where there
 * are none it brings a trickle, or we would never find out that there could
 * be.
 */
#define ALLOWANCE_PER_GAIN		6
#define ALLOWANCE_PER_LOSS		(-5)
#define ALLOWANCE_PER_ARRIVAL(usual)	Min(0.01 + 5 * (usual), 0.22)
#define MAX_ALLOWANCE			(policy->size / 32.0)

/*
 * Rule 3.  What is forgiven is what a hopeless load goes on losing.  Credit
 * carries a load that gains on the whole through a spell of losses.
 */
#define FORGIVEN_PER_ARRIVAL	0.005
#define FIRST_CREDIT			(policy->size / 32.0)
#define MAX_CREDIT				(policy->size / 8.0)
#define MAX_DEBT				(policy->size / 4.0)

/*
 * Rule 4 compares two moving averages of the hits per arrival, over so many
 * arrivals.  The shorter one falls far enough well within the length of a
 * trial.  A sample is capped, or one process that seldom misses would drown
 * the others.
 */
#define RECENT_WINDOW			(policy->size / 12.0)
#define USUAL_WINDOW			Max(policy->size * 2.5, policy->batch_limit)
#define MAX_HITS_PER_ARRIVAL	32
#define FEWEST_HITS(usual)		(0.4 * (usual) + 0.05)

/* A batch has so many changes, whatever the number of processes. */
#define BATCH_SIZE(size)		Min(Max((size) / 128, 16), 128)

/* A process begins with shorter ones, so that it gets a grant soon. */
#define FIRST_BATCH_SIZE		16

/*
 * The others cannot see the early evictions in a batch, so many processes could
 * all spend the same allowance.  Instead each takes a "grant" out of it for its
 * next batch, and gives back what it has not used.  A grant follows the last
 * batch's use, so little lies idle.  To get started, a process may overdraw its
 * grant a little while there is allowance.
 *
 * A grant expires once GRANT_LIFE more early evictions have been published.  So
 * however many processes sleep on theirs, the valid ones add up to at most
 * about twice that.
 */
#define GRANT_LIFE				MAX_OVERDUE
#define MAX_GRANT(used)			Min(2 * (used), policy->batch_limit / 2)
#define MAX_OVERDRAFT			8

/* Begin a process's access.  The caller then sets the pointers and the size. */
void
BufferHotColdInit(BufferHotCold *policy)
{
	memset(policy, 0, sizeof(*policy));
	policy->candidate = policy->taken_early = -1;
	policy->batch_size = FIRST_BATCH_SIZE;
}

/*
 * The pool now has so many buffers.  If it is a miniature of one of full_size,
 * its batches are smaller in proportion.
 */
void
BufferBalanceSetSize(BufferHotCold *policy, int size, int64 full_size)
{
	policy->size = size;
	policy->batch_limit = Max((int) (BATCH_SIZE(full_size) * size / full_size), 4);
}

/* Set up the numbers that all processes share. */
void
BufferBalanceInit(BufferHotCold *policy)
{
	for (int i = 0; i < NUM_BUFFER_BALANCE_COUNTERS; i++)
		pg_atomic_init_u64(&policy->balance->counts[i], 0);
	pg_atomic_init_u64(&policy->balance->early_limit, 0);
	pg_atomic_init_u32(&policy->balance->in_debt, false);
	SpinLockInit(&policy->balance->lock);
	policy->balance->allowance = 0;
	policy->balance->account = FIRST_CREDIT;
	policy->balance->recent_hits = 0;
	policy->balance->usual_hits = 0;
	policy->balance->usual_gains = 0;
}

static inline double
clamp(double value, double low, double high)
{
	return Max(Min(value, high), low);
}

/*
 * Returns a count of buffers.  One whose page was dropped keeps its record
 * until it is reused, which is before anybody searches.
 */
static inline int
count_buffers(BufferHotCold *policy, BufferBalanceCounter counter)
{
	int64		count = BufferBalanceCount(policy, counter);

	/* What others have pending can take it out of range. */
	return (int) Max(Min(count, policy->size), 0);
}

int
BufferBalanceOverdue(BufferHotCold *policy)
{
	return count_buffers(policy, BUFFER_OVERDUE_BUFFERS);
}

/* Rule 1 */
int
BufferBalanceOverdueLimit(BufferHotCold *policy)
{
	return MAX_OVERDUE;
}

/* Rules 2 to 4 */
bool
BufferBalanceAllowsEarly(BufferHotCold *policy)
{
	int64		limit = (int64) pg_atomic_read_u64(&policy->balance->early_limit);
	int64		used = policy->pending[BUFFER_EARLY_EVICTIONS];
	int64		count = BufferBalanceCount(policy, BUFFER_EARLY_EVICTIONS);
	int			valid = count - used < policy->grant_expiry ? policy->grant : 0;

	/* Rules 3 and 4 set the limit to zero, which suspends every grant. */
	if (used < valid)
		return limit > 0;
	return used < valid + MAX_OVERDRAFT && count - valid < limit;
}

int
BufferBalanceCold(BufferHotCold *policy)
{
	return policy->size - count_buffers(policy, BUFFER_HOT_BUFFERS);
}

/*
 * Returns how many buffers would be cold if as many were overdue as may be
 * now.  This is for monitoring.
 */
int
BufferBalanceTarget(BufferHotCold *policy)
{
	bool		stopped = pg_atomic_read_u64(&policy->balance->early_limit) == 0;

	return (int) clamp((double) BufferBalanceCold(policy) + BufferBalanceOverdue(policy) -
					   (stopped ? 0 : MAX_OVERDUE), 0, policy->size);
}

/*
 * Call this after an eviction or an arrival, with no spinlock held.
 */
void
BufferBalanceChanged(BufferHotCold *policy)
{
	if (++policy->pending_changes >= policy->batch_size)
		BufferBalanceFlush(policy);
}

/* Apply rules 2 to 4 to our batch, which is in the counts already. */
static void
judge_batch(BufferHotCold *policy, int64 hits)
{
	BufferBalanceControl *balance = policy->balance;
	double		arrivals = policy->pending[BUFFER_ARRIVALS];
	double		gains = policy->pending[BUFFER_GAINS];
	double		losses = policy->pending[BUFFER_LOSSES];
	double		allowance;
	uint64		limit = 0;

	Assert(arrivals <= policy->batch_size);

	/* Processes can overdraw the allowance together, but losses cannot. */
	allowance = balance->allowance + policy->grant + ALLOWANCE_PER_GAIN * gains +
		ALLOWANCE_PER_ARRIVAL(balance->usual_gains) * arrivals -
		policy->pending[BUFFER_EARLY_EVICTIONS];
	allowance = clamp(allowance + ALLOWANCE_PER_LOSS * losses,
					  Min(allowance, 0), MAX_ALLOWANCE);
	balance->usual_gains += (gains - balance->usual_gains * arrivals) / USUAL_WINDOW;

	balance->account = clamp(balance->account + gains - losses +
							 FORGIVEN_PER_ARRIVAL * arrivals, -MAX_DEBT, MAX_CREDIT);

	if (arrivals > 0)
	{
		double		sample = Min(hits / arrivals, MAX_HITS_PER_ARRIVAL);

		balance->recent_hits += (sample - balance->recent_hits) *
			Min(arrivals / RECENT_WINDOW, 1);
		balance->usual_hits += (sample - balance->usual_hits) * arrivals / USUAL_WINDOW;
	}

	/* A process sends an unfinished batch only when it exits or sleeps. */
	policy->grant = 0;
	if (policy->pending_changes >= policy->batch_size)
		policy->grant = (int) clamp(allowance, 0,
									MAX_GRANT(policy->pending[BUFFER_EARLY_EVICTIONS]));
	policy->grant_expiry = pg_atomic_read_u64(&balance->counts[BUFFER_EARLY_EVICTIONS]) +
		GRANT_LIFE;
	balance->allowance = allowance - policy->grant;

	if (balance->account >= 0 && balance->recent_hits >= FEWEST_HITS(balance->usual_hits))
		limit = pg_atomic_read_u64(&balance->counts[BUFFER_EARLY_EVICTIONS]) +
			(uint64) Max(balance->allowance, 0);
	pg_atomic_write_u64(&balance->early_limit, limit);
	if (BufferBalanceInDebt(policy) != (balance->account < 0))
		pg_atomic_write_u32(&balance->in_debt, balance->account < 0);
}

/*
 * Publish what this process has pending.
 */
void
BufferBalanceFlush(BufferHotCold *policy)
{
	int64		hits = *policy->hits - policy->hits_reported;

	/* With nothing to report, there may still be a grant to give back. */
	if (policy->grant > 0 && policy->pending_changes == 0)
	{
		SpinLockAcquire(&policy->balance->lock);
		policy->balance->allowance += policy->grant;
		SpinLockRelease(&policy->balance->lock);
		policy->grant = 0;
	}

	if (pg_memory_is_all_zeros(policy->pending, sizeof(policy->pending)))
		return;

	SpinLockAcquire(&policy->balance->lock);
	for (int i = 0; i < NUM_BUFFER_BALANCE_COUNTERS; i++)
	{
		if (policy->pending[i] != 0)
			pg_atomic_write_u64(&policy->balance->counts[i], BufferBalanceCount(policy, i));
	}
	judge_batch(policy, hits);
	SpinLockRelease(&policy->balance->lock);

	memset(policy->pending, 0, sizeof(policy->pending));
	policy->batch_size = Min(policy->batch_size + policy->pending_changes, policy->batch_limit);
	policy->pending_changes = 0;
	policy->hits_reported += hits;
}

/*-------------------------------------------------------------------------
 *
 * hotcold_balance.c
 *	  How many pages may be overdue, and the counts that all processes share.
 *
 * A hit on an overdue page is a "gain", since the clock would have missed it.  A
 * miss of a page that the clock would still have had is a "loss".  Overdue pages
 * have to earn their room: gains raise the target, and losses lower it.
 *
 * If every miss wrote these numbers they would be the new contended cache line,
 * so a process collects its changes and adds them in batches, and when it exits.
 * It goes by the shared numbers plus its own batch.  Those thus lag a little, but
 * no error builds up.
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

/*
 * What an event adds to the target, in buffers.  A loss weighs more than a gain,
 * since the clock would have had some of the gains too: the hand is faster in a
 * smaller clock, so pages become overdue before the plain one would evict them.
 */
#define PER_GAIN			2.0
#define PER_LOSS			(-5.0)

/*
 * A faster hand also has dirty pages written sooner, and so more often.  Each
 * whose usage count runs out has a price, and a gain on one earns nothing.  So a
 * load that dirties much runs under the plain clock.  That includes the replay of
 * WAL, whose hits save no read where the WAL has an image of the page.
 */
#define PER_WRITE			(-0.25)

/*
 * Each search draws the number of overdue pages towards this share of the pool.
 * From below, that finds out whether there could be gains.  From above, it gives
 * the room back within a few poolfuls of misses once the gains have ceased.
 */
#define NEUTRAL_SHARE		0.2
#define PULL				0.625

/*
 * Not every loss shows: one reader that falls out of the pool makes more misses,
 * and so ages its own ghosts.  So overdue pages must not stay where they gain
 * next to nothing.  The "waste" counts those that were evicted unused, less what
 * gains and time have excused.  While it is too high, searches lower the target.
 */
#define EXCUSED_PER_GAIN	64.0
#define EXCUSED_PER_SEARCH	(1.0 / 64)
#define TOLERATED_WASTE		0.125	/* of the pool */
#define PER_SEARCH_IN_VAIN	(-0.125)

/*
 * The overdue pages are all that a sudden change of load can find wanting, so
 * their share has a limit.  So has the target's lead over them, or what one load
 * has earned would let its pages become overdue under the next.
 */
#define MAX_SHARE			0.375
#define MAX_LEAD			0.1

/* The shared target and waste count in these parts of a buffer. */
#define PARTS				256.0

/* A batch has so many changes, of which a miss makes two. */
#define BATCH_SIZE(size)	Min(Max((size) / 128, 16), 128)

void
HotColdBalanceInit(HotCold *policy)
{
	SpinLockInit(&policy->balance->lock);
	pg_atomic_init_u64(&policy->balance->target, (uint64) (MAX_LEAD * policy->size * PARTS));
	pg_atomic_init_u64(&policy->balance->waste, 0);
	for (int i = 0; i < NUM_HOTCOLD_COUNTERS; i++)
		pg_atomic_init_u64(&policy->balance->counts[i], 0);
}

static inline double
exact_waste(const HotCold *policy)
{
	double		waste = (int64) pg_atomic_read_u64(&policy->balance->waste) / PARTS;

	return Max(Min(waste + policy->wasted, 2 * TOLERATED_WASTE * policy->size), 0);
}

void
HotColdEarn(HotCold *policy, HotColdEvent event)
{
	switch (event)
	{
		case HOTCOLD_SEARCH:
			if (exact_waste(policy) > TOLERATED_WASTE * policy->size)
				policy->earned += PER_SEARCH_IN_VAIN;
			else
				policy->earned += PULL *
					(NEUTRAL_SHARE - (double) HotColdBuffers(policy, HOTCOLD_OVERDUE) / policy->size);
			policy->wasted -= EXCUSED_PER_SEARCH;
			break;
		case HOTCOLD_GAIN:
			policy->earned += PER_GAIN;
			policy->wasted -= EXCUSED_PER_GAIN;
			break;
		case HOTCOLD_LOSS:
			policy->earned += PER_LOSS;
			break;
		case HOTCOLD_WRITE:
			policy->earned += PER_WRITE;
			break;
		case HOTCOLD_WASTE:
			policy->wasted += 1;
			break;
	}
}

static inline double
exact_target(const HotCold *policy)
{
	double		target = (int64) pg_atomic_read_u64(&policy->balance->target) / PARTS;
	double		limit = HotColdBuffers(policy, HOTCOLD_OVERDUE) + MAX_LEAD * policy->size;

	limit = Min(limit, MAX_SHARE * policy->size);
	return Max(Min(target + policy->earned, limit), 0);
}

int
HotColdTarget(const HotCold *policy)
{
	return (int) exact_target(policy);
}

/*
 * A page has come or gone.  The caller holds no spinlock.
 */
void
HotColdChanged(HotCold *policy)
{
	int			batch_size = BATCH_SIZE(policy->size);

	/* All processes see the same room, so none may use much of it unseen. */
	if (++policy->changes >= batch_size ||
		abs(policy->pending[HOTCOLD_OVERDUE]) >= batch_size / 2)
		HotColdFlush(policy);
}

/*
 * Add this process's batch to the shared numbers.
 */
void
HotColdFlush(HotCold *policy)
{
	HotColdBalance *balance = policy->balance;

	policy->changes = 0;
	policy->gave_up = false;
	if (pg_memory_is_all_zeros(policy->pending, sizeof(policy->pending)))
		return;

	SpinLockAcquire(&balance->lock);
	pg_atomic_write_u64(&balance->target, (uint64) (exact_target(policy) * PARTS));
	pg_atomic_write_u64(&balance->waste, (uint64) (exact_waste(policy) * PARTS));
	for (int i = 0; i < NUM_HOTCOLD_COUNTERS; i++)
	{
		if (policy->pending[i] != 0)
			pg_atomic_write_u64(&balance->counts[i], HotColdCount(policy, i));
	}
	SpinLockRelease(&balance->lock);

	memset(policy->pending, 0, sizeof(policy->pending));
	policy->earned = policy->wasted = 0;
}

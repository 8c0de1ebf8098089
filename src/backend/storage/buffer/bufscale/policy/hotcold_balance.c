/*-------------------------------------------------------------------------
 *
 * hotcold_balance.c
 *	  How much of the pool is cold, and how much should be.
 *
 * These are the pool-wide numbers that hotcold.c steers by.  If every miss
 * wrote them they would be the new contended cache line, so a process collects
 * its changes and adds them in batches, and when it exits.  The
 * shared numbers thus lag a little, but no error builds up.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/policy/hotcold_balance.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/bufscale_policy_hotcold.h"
#include "storage/shmem.h"

/*
 * The bounds of the cold target, in percent of the pool.  With less, a new page
 * has too little time to show that it is wanted; with more, a scan takes too
 * much.  We start at the top, where the policy is most like a clock.
 */
#define MIN_COLD_PERCENT	10
#define MAX_COLD_PERCENT	80

/*
 * A batch is at most this many changes, and small enough that all processes
 * together hold back about one part in LAG_DIVISOR of the pool at worst.
 */
#define MAX_BATCH		128
#define LAG_DIVISOR		16

BufferBalanceControl *BufferBalance = NULL;
int64		BufferBalancePending[NUM_BUFFER_BALANCE_COUNTERS];

static int	pending_move = 0;	/* of the target */
static int	pending_changes = 0;
static int	batch = 1;

static inline int
percent_of(int buffers, int percent)
{
	return Max((int) ((int64) buffers * percent / 100), 1);
}

Size
BufferBalanceShmemSize(void)
{
	return CACHELINEALIGN(sizeof(BufferBalanceControl));
}

void
BufferBalanceShmemInit(void)
{
	bool		found;

	batch = Max(Min(NBuffers / LAG_DIVISOR / MaxBackends, MAX_BATCH), 1);

	BufferBalance = ShmemInitStruct("Buffer Split", sizeof(BufferBalanceControl), &found);
	if (found)
		return;

	for (int i = 0; i < NUM_BUFFER_BALANCE_COUNTERS; i++)
		pg_atomic_init_u64(&BufferBalance->counts[i], 0);
	pg_atomic_init_u32(&BufferBalance->pool_filled, 0);
	pg_atomic_init_u32(&BufferBalance->cold_target, percent_of(NBuffers, MAX_COLD_PERCENT));
}

/*
 * The buffers that are not hot.  One whose page was dropped keeps its class
 * until it is reused, which is before anybody searches.
 */
int
BufferBalanceCold(void)
{
	int64		hot = BufferBalanceCount(BUFFER_HOT_BUFFERS);

	return NBuffers - (int) Max(Min(hot, NBuffers), 0);
}

/*
 * Returns how many buffers should be cold.
 */
int
BufferBalanceTarget(void)
{
	int			target = pg_atomic_read_u32(&BufferBalance->cold_target);

	/* Kept buffers cannot turn cold, so the upper bound applies to the rest. */
	if (unlikely(BufferKeep->active))
		target = Min(target, percent_of(NBuffers - BufferKeepCount(), MAX_COLD_PERCENT));

	return target;
}

/*
 * Raise or lower the target, with the next batch.
 */
void
BufferBalanceMoveTarget(int buffers)
{
	pending_move += buffers;
}

/*
 * Call this after each eviction and each admission, with no spinlock held.
 */
void
BufferBalanceChanged(void)
{
	int64		hot = BufferBalancePending[BUFFER_HOT_BUFFERS];

	/* One search can promote or demote many pages. */
	if (++pending_changes >= batch || hot >= batch || hot <= -batch)
		BufferBalanceFlush();
}

static void
flush_target(void)
{
	uint32		old = pg_atomic_read_u32(&BufferBalance->cold_target);
	int			target;

	do
	{
		target = (int) old + pending_move;
		target = Max(target, percent_of(NBuffers, MIN_COLD_PERCENT));
		target = Min(target, percent_of(NBuffers, MAX_COLD_PERCENT));
	} while (!pg_atomic_compare_exchange_u32(&BufferBalance->cold_target, &old, target));

	pending_move = 0;
}

/*
 * Publish what this process has pending.
 */
void
BufferBalanceFlush(void)
{
	for (int i = 0; i < NUM_BUFFER_BALANCE_COUNTERS; i++)
	{
		if (BufferBalancePending[i] != 0)
			pg_atomic_fetch_add_u64(&BufferBalance->counts[i], BufferBalancePending[i]);
		BufferBalancePending[i] = 0;
	}
	if (pending_move != 0)
		flush_target();
	pending_changes = 0;
}

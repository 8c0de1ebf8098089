/*-------------------------------------------------------------------------
 *
 * hotcold_ghosts.c
 *	  A lossy record of the pages that were evicted lately.
 *
 * hotcold_rules.c asks here whether a page that it has to read was evicted too
 * soon.  Time is measured in evictions, which hotcold_balance.c counts.
 *
 * Nothing but the choice of victims depends on the answer, so there is no lock
 * and no barrier.  A later ghost overwrites an earlier one, two processes may
 * both take one, and a ghost may be mistaken for that of a page with a similar
 * hash, or for a young one after 1024 epochs.  The place uses up more of the
 * 32 bits as the pool grows: at 1TB one lookup in 32 matches by chance.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/policy/hotcold_ghosts.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/bufscale_policy_hotcold.h"

/* An epoch lasts for this part of a poolful of evictions. */
#define EPOCHS_PER_POOL	128

/* A ghost may seem to come from this far in the future. */
#define FUTURE_EPOCHS	16

/*
 * A word of a BufferGhostPlace is zero if there is no ghost, and otherwise:
 *
 *	 31                       10 9        0
 *	| low 22 bits of the hash   |  epoch   |
 */
#define EPOCH_BITS	10
#define EPOCH_MASK	((1 << EPOCH_BITS) - 1)

static inline int
epoch_length(BufferHotCold *policy)
{
	return Max(policy->size / EPOCHS_PER_POOL, 1);
}

static inline uint32
current_epoch(BufferHotCold *policy, BufferGhostKind kind)
{
	uint64		evictions;

	if (kind == BUFFER_GHOST_EARLY)
		evictions = BufferBalanceCount(policy, BUFFER_EARLY_EVICTIONS);
	else
		evictions = BufferBalanceCount(policy, BUFFER_COLD_EVICTIONS) +
			BufferBalanceCount(policy, BUFFER_HOT_EVICTIONS);
	return (uint32) (evictions / epoch_length(policy));
}

/*
 * Note that a page has been evicted.
 */
void
BufferGhostLeave(BufferHotCold *policy, uint32 hashcode, BufferGhostKind kind)
{
	pg_atomic_write_u32(&BufferGhostPlaceOf(policy, hashcode)->words[kind],
						hashcode << EPOCH_BITS | (current_epoch(policy, kind) & EPOCH_MASK));
}

/*
 * Remove a page's ghost.  Returns whether it had one, of at most max_age
 * evictions.
 */
bool
BufferGhostTake(BufferHotCold *policy, uint32 hashcode, BufferGhostKind kind, int max_age)
{
	pg_atomic_uint32 *place = &BufferGhostPlaceOf(policy, hashcode)->words[kind];
	uint32		word = pg_atomic_read_u32(place);
	int			epochs;

	if (word == 0 || (word & ~EPOCH_MASK) != hashcode << EPOCH_BITS)
		return false;

	pg_atomic_write_u32(place, 0);

	/* The evicting process may have counted a batch further than we have. */
	epochs = (int) ((current_epoch(policy, kind) + FUTURE_EPOCHS - word) & EPOCH_MASK) -
		FUTURE_EPOCHS;
	return epochs <= max_age / epoch_length(policy);
}

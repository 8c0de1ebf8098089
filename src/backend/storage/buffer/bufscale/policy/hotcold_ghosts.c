/*-------------------------------------------------------------------------
 *
 * hotcold_ghosts.c
 *	  A lossy memory of the pages that were evicted lately.
 *
 * An evicted page leaves a "ghost" in the one place that its hash leads to.  There
 * are as many places as buffers, and a later ghost overwrites an earlier one, so a
 * ghost lasts for about a poolful of evictions.
 *
 * The plain clock would have the room of the overdue pages for others.  So it
 * would still hold the latest so many pages that we evicted and that were not
 * overdue themselves.  "Time" therefore counts those evictions.
 *
 * Nothing but the choice of victims depends on a ghost, so there is no lock and no
 * barrier.  Two processes may both take one, and it may be mistaken for that of a
 * page with a similar hash, or for a young one after 1024 epochs.  The place uses
 * up more of the hash as the pool grows: at 1TB one lookup in 32 matches by chance.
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

/*
 *	 31                     11     10     9       0
 *	| low 21 bits of the hash | overdue |  epoch   |	or zero, if there is none
 */
#define EPOCH_MASK		((1 << 10) - 1)
#define WAS_OVERDUE		(1 << 10)
#define HASH_SHIFT		11

/* An epoch lasts for this part of a poolful of time. */
#define EPOCHS_PER_POOL	128

/* The evicting process may have counted a batch further than we have. */
#define FUTURE_EPOCHS	16

/* Ages are inexact, and it is safer to count too many losses than too few. */
#define SLACK(size)		((size) / 64)

static inline int
epoch_length(const HotCold *policy)
{
	return Max(policy->size / EPOCHS_PER_POOL, 1);
}

static inline uint32
current_epoch(const HotCold *policy)
{
	return (uint32) (HotColdCount(policy, HOTCOLD_TIME) / epoch_length(policy));
}

void
HotColdLeaveGhost(HotCold *policy, uint32 hashcode, bool overdue)
{
	uint32		ghost = hashcode << HASH_SHIFT;

	if (overdue)
		ghost |= WAS_OVERDUE;
	else
	{
		ghost |= current_epoch(policy) & EPOCH_MASK;
		policy->pending[HOTCOLD_TIME]++;
	}
	pg_atomic_write_u32(HotColdGhostPlace(policy, hashcode), ghost);
}

/*
 * Remove a page's ghost, and say what kind it was.
 */
HotColdGhost
HotColdTakeGhost(HotCold *policy, uint32 hashcode)
{
	pg_atomic_uint32 *place = HotColdGhostPlace(policy, hashcode);
	uint32		ghost = pg_atomic_read_u32(place);
	int			epochs;
	int			max_age;

	if (ghost == 0 || (ghost & ~(WAS_OVERDUE | EPOCH_MASK)) != hashcode << HASH_SHIFT)
		return HOTCOLD_NO_GHOST;

	pg_atomic_write_u32(place, 0);
	if (ghost & WAS_OVERDUE)
		return HOTCOLD_OLD_GHOST;

	epochs = (int) ((current_epoch(policy) + FUTURE_EPOCHS - ghost) & EPOCH_MASK) - FUTURE_EPOCHS;
	max_age = HotColdBuffers(policy, HOTCOLD_OVERDUE) + SLACK(policy->size);
	return epochs <= max_age / epoch_length(policy) ? HOTCOLD_YOUNG_GHOST : HOTCOLD_OLD_GHOST;
}

/*-------------------------------------------------------------------------
 *
 * policies.c
 *	  The table of replacement policies.
 *
 * bufscale_policy.h describes the callbacks.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/policy/policies.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/bufscale_keep.h"
#include "storage/bufscale_policy.h"
#include "storage/bufscale_policy_hotcold.h"

const BufferPolicy BufferPolicies[NUM_BUFFER_POLICIES] = {
	[BUFSCALE_REPLACEMENT_CLOCK] = {
		.find_victim = BufferClockFindVictim,
		.would_evict = BufferClockWouldEvict,
		.guess_victim = BufferClockGuessVictim,
	},
	[BUFSCALE_REPLACEMENT_HOTCOLD] = {
		.find_victim = BufferHotColdFindVictim,
		.would_evict = BufferClockWouldEvict,
		.guess_victim = BufferHotColdGuessVictim,
		.page_came_in = BufferHotColdPageCameIn,
		.page_evicted = BufferHotColdPageEvicted,
		.page_moved = BufferHotColdPageMoved,
		.buffer_retired = BufferHotColdBufferRetired,
		.page_is_protected = BufferHotColdPageIsHot,
		.flush = BufferHotColdFlush,
		.prefetch_page = BufferHotColdPrefetchPage,
	},
};

void
BufferPoliciesPageCameIn(int buf_id, uint32 hashcode, bool for_ring, bool extending)
{
	for (int i = 0; i < NUM_BUFFER_POLICIES; i++)
	{
		if (BufferPolicies[i].page_came_in != NULL)
			BufferPolicies[i].page_came_in(buf_id, hashcode, for_ring, extending);
	}
}

void
BufferPoliciesPageEvicted(int buf_id, uint32 hashcode)
{
	for (int i = 0; i < NUM_BUFFER_POLICIES; i++)
	{
		if (BufferPolicies[i].page_evicted != NULL)
			BufferPolicies[i].page_evicted(buf_id, hashcode);
	}
}

void
BufferPoliciesFlush(void)
{
	for (int i = 0; i < NUM_BUFFER_POLICIES; i++)
	{
		if (BufferPolicies[i].flush != NULL)
			BufferPolicies[i].flush();
	}
}

void
BufferPoliciesPageMoved(int from_id, int to_id)
{
	for (int i = 0; i < NUM_BUFFER_POLICIES; i++)
	{
		if (BufferPolicies[i].page_moved != NULL)
			BufferPolicies[i].page_moved(from_id, to_id);
	}
}

void
BufferPoliciesBufferRetired(int buf_id)
{
	for (int i = 0; i < NUM_BUFFER_POLICIES; i++)
	{
		if (BufferPolicies[i].buffer_retired != NULL)
			BufferPolicies[i].buffer_retired(buf_id);
	}
}

/*
 * Returns the worth of a buffer's page.  This takes no lock.
 */
int
BufferWorth(int buf_id)
{
	uint32		state = pg_atomic_read_u32(&GetBufferDescriptor(buf_id)->state);
	uint32		usage = BUF_STATE_GET_USAGECOUNT(state);
	const BufferPolicy *policy = BufferPolicyInForce();

	if (!(state & BM_TAG_VALID))
		return 0;
	if (BufferIsKept(buf_id))
		return BUFFER_TOP_WORTH;

	/*
	 * A protected page goes before one that was read once, whatever its
	 * count.
	 */
	if (policy->page_is_protected != NULL && policy->page_is_protected(buf_id))
		return BUFFER_WORTH(Max(usage, 1), true);
	return BUFFER_WORTH(usage, false);
}

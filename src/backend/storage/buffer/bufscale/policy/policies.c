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
		.flush = BufferBalanceFlush,
		.prefetch_page = BufferGhostPrefetch,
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

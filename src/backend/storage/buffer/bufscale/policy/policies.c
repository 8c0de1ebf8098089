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

#include "storage/bufscale_lookup.h"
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
		.page_is_hot = BufferHotColdPageIsHot,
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

/*
 * Move a page as BufferMovePage() does, together with its mark for keeping and
 * all that the policies know about it.
 */
bool
BufferPoliciesMovePage(BufferDesc *from, BufferDesc *to)
{
	if (!BufferMovePage(from, to, BufferKeepUnmark))
		return false;

	if (BufferKeep->active)
		BufferKeepPageCameIn(to);
	for (int i = 0; i < NUM_BUFFER_POLICIES; i++)
	{
		if (BufferPolicies[i].page_moved != NULL)
			BufferPolicies[i].page_moved(from->buf_id, to->buf_id);
	}
	return true;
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

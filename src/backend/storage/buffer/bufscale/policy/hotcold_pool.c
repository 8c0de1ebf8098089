/*-------------------------------------------------------------------------
 *
 * hotcold_pool.c
 *	  Runs the rules of hotcold.c on the shared pool.
 *
 * WHO OWNS A HotColdPage: while its buffer is unpinned, the holder of the header
 * lock.  While that is pinned, the process that has just emptied it or given it a
 * page; no other can do either until that pin is gone.  The header lock and the
 * atomic operations of pinning and unpinning order the owners.
 *
 * Under bufscale.replacement = clock, a page that comes or goes still clears what
 * was known of its buffer, so processes need not agree on the setting.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/policy/hotcold_pool.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_prefetch.h"
#include "storage/bufscale_modules.h"
#include "storage/bufscale_numa.h"
#include "storage/bufscale_policy.h"
#include "storage/bufscale_policy_hotcold.h"
#include "storage/bufscale_pool.h"
#include "storage/bufscale_registry.h"
#include "storage/shmem.h"
#include "utils/memutils.h"

#define AGING_HAND		(BUFFER_MAIN_HAND + 1)

StaticAssertDecl(AGING_HAND < NUM_BUFFER_HANDS, "the policy needs two hands");

static HotCold pool_policy;

Size
BufferHotColdShmemSize(void)
{
	Size		size = CACHELINEALIGN(sizeof(HotColdBalance));

	size = add_size(size, CACHELINEALIGN(mul_size(NBuffers, sizeof(HotColdPage))));
	size = add_size(size, CACHELINEALIGN(mul_size(NBuffers, sizeof(pg_atomic_uint32))));
	return size;
}

/* New shared memory is zero, so start-up need not touch the arrays. */
void
BufferHotColdShmemInit(void)
{
	HotCold    *policy = BufferHotCold();
	bool		found;

	policy->pages = ShmemInitStruct("Buffer Classes", NBuffers * sizeof(HotColdPage), &found);
	BufferNumaPlaceArray(policy->pages, sizeof(HotColdPage));
	Assert(found || pg_memory_is_all_zeros(policy->pages, NBuffers * sizeof(HotColdPage)));

	policy->ghosts = ShmemInitStruct("Buffer Ghosts", NBuffers * sizeof(pg_atomic_uint32), &found);
	BufferNumaInterleave(policy->ghosts, NBuffers * sizeof(pg_atomic_uint32));

	policy->balance = ShmemInitStruct("Buffer Split", sizeof(HotColdBalance), &found);
	if (!found)
		HotColdBalanceInit(policy);
}

/*
 * Returns this process's access to the policy, for the pool's present size.
 */
HotCold *
BufferHotCold(void)
{
	pool_policy.size = BufferPoolActiveSize();
	return &pool_policy;
}

/* See WHO OWNS A HotColdPage. */
static inline HotCold *
policy_for_pinned(int buf_id)
{
	Assert(BUF_STATE_GET_REFCOUNT(pg_atomic_read_u32(&GetBufferDescriptor(buf_id)->state)) > 0);
	return BufferHotCold();
}

/* HotColdSkips() needs no other count, which saves reading most descriptors. */
static inline uint32
usage_if_overdue(const HotCold *policy, BufferDesc *buf, int buf_id)
{
	if (!policy->pages[buf_id].overdue)
		return 1;
	return BUF_STATE_GET_USAGECOUNT(pg_atomic_read_u32(&buf->state));
}

BufferDesc *
BufferHotColdFindVictim(BufferSearch *search)
{
	HotCold    *policy = BufferHotCold();
	HotColdSearch rules;

	HotColdBeginSearch(policy, &rules);
	while (search->passed < BUFFER_SEARCH_LIMIT)
	{
		int			buf_id = BufferHandTick(HotColdUsesAgingHand(&rules) ? AGING_HAND : BUFFER_MAIN_HAND);
		BufferDesc *buf = GetBufferDescriptor(buf_id);
		bool		unpinned;
		uint32		usage;

		if (HotColdSkips(policy, &rules, buf_id, usage_if_overdue(policy, buf, buf_id)))
			continue;

		unpinned = BufferSearchLock(search, buf);
		usage = BufferSearchUsage(search);
		if (unpinned &&
			HotColdVisit(policy, &rules, buf_id, &usage, (search->state & BM_DIRTY) != 0,
						 usage == 0 && BufferSearchMayTake(search, buf)))
			return buf;
		BufferSearchPass(search, buf, usage);
	}
	return NULL;
}

/* Protected pages are likely to stay, so we look twice as far as the clock. */
int
BufferHotColdGuessVictim(void)
{
	int			victim = BufferClockGuessVictim();
	int			count;
	int			first;

	if (victim >= 0 && pool_policy.pages[victim].lives == 0)
		return victim;

	first = BufferHandUpcoming(&count);
	for (int i = 0; i < Min(count, 2 * BUFFER_GUESS_HORIZON); i++)
	{
		if (pool_policy.pages[first + i].lives == 0 && pool_policy.pages[first + i].seen == 0)
			return first + i;
	}
	return victim;
}

static void
forget_page(int buf_id)
{
	const HotColdPage no_page = {0};
	HotCold    *policy = policy_for_pinned(buf_id);
	bool		was_counted = policy->pages[buf_id].lives > 0;

	HotColdSetPage(policy, buf_id, no_page);
	if (was_counted)
		HotColdChanged(policy);
}

void
BufferHotColdPageEvicted(int buf_id, uint32 hashcode)
{
	if (bufscale_replacement != BUFSCALE_REPLACEMENT_HOTCOLD)
		forget_page(buf_id);
	else
		HotColdPageEvicted(policy_for_pinned(buf_id), buf_id, hashcode);
}

void
BufferHotColdPageCameIn(int buf_id, uint32 hashcode, bool for_ring, bool extending)
{
	if (bufscale_replacement != BUFSCALE_REPLACEMENT_HOTCOLD)
		forget_page(buf_id);
	else if (HotColdPageCameIn(policy_for_pinned(buf_id), buf_id, hashcode, for_ring, extending))
	{
		BufferDesc *buf = GetBufferDescriptor(buf_id);
		uint32		state = LockBufHdr(buf);

		if (BUF_STATE_GET_USAGECOUNT(state) < 2)
			state = (state & ~BUF_USAGECOUNT_MASK) | 2 * BUF_USAGECOUNT_ONE;
		UnlockBufHdr(buf, state);
	}
}

void
BufferHotColdFlush(void)
{
	HotColdFlush(BufferHotCold());
}

void
BufferHotColdPrefetchPage(uint32 hashcode)
{
	pg_prefetch_line(HotColdGhostPlace(BufferHotCold(), hashcode));
}

void
BufferHotColdPageMoved(int from_id, int to_id)
{
	HotColdSetPage(policy_for_pinned(to_id), to_id, pool_policy.pages[from_id]);
	forget_page(from_id);
}

/* A page that was dropped from the buffer would otherwise be counted for ever. */
void
BufferHotColdBufferRetired(int buf_id)
{
	forget_page(buf_id);
}

bool
BufferHotColdPageIsProtected(int buf_id)
{
	return pool_policy.pages[buf_id].lives > 0;
}

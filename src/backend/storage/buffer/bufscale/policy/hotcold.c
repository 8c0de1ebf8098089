/*-------------------------------------------------------------------------
 *
 * hotcold.c
 *	  Runs the rules of hotcold_rules.c on the shared pool.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/policy/hotcold.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "executor/instrument.h"
#include "miscadmin.h"
#include "port/pg_prefetch.h"
#include "storage/bufscale_modules.h"
#include "storage/bufscale_numa.h"
#include "storage/bufscale_policy.h"
#include "storage/bufscale_policy_hotcold.h"
#include "storage/bufscale_pool.h"
#include "storage/bufscale_registry.h"
#include "utils/memutils.h"

#include "hotcold_rules.c"

static BufferHotCold pool_policy;

Size
BufferHotColdShmemSize(void)
{
	Size		size = CACHELINEALIGN(sizeof(BufferBalanceControl));

	size = add_size(size, CACHELINEALIGN(mul_size(NBuffers, sizeof(BufferRecord))));
	size = add_size(size, CACHELINEALIGN(mul_size(NBuffers, sizeof(pg_atomic_uint32))));
	size = add_size(size, CACHELINEALIGN(mul_size(NBuffers, sizeof(BufferGhostPlace))));
	return size;
}

/* New shared memory is zero, so start-up need not touch the arrays. */
void
BufferHotColdShmemInit(void)
{
	BufferHotCold *policy = &pool_policy;
	bool		found;

	BufferHotColdInit(policy);
	policy->records = ShmemInitStruct("Buffer Classes", NBuffers * sizeof(BufferRecord), &found);
	BufferNumaPlaceArray(policy->records, sizeof(BufferRecord));
	StaticAssertStmt(BUFFER_PLAIN == 0, "an unused buffer must have class zero");
	Assert(found || pg_memory_is_all_zeros(policy->records, NBuffers * sizeof(BufferRecord)));

	policy->trials = ShmemInitStruct("Buffer Trials", NBuffers * sizeof(pg_atomic_uint32), &found);
	BufferNumaPlaceArray(policy->trials, sizeof(pg_atomic_uint32));

	policy->ghosts = ShmemInitStruct("Buffer Ghosts", NBuffers * sizeof(BufferGhostPlace), &found);
	BufferNumaInterleave(policy->ghosts, NBuffers * sizeof(BufferGhostPlace));
	Assert(found || pg_memory_is_all_zeros(policy->ghosts, NBuffers * sizeof(BufferGhostPlace)));
	policy->hits = &pgBufferUsage.shared_blks_hit;

	policy->balance = ShmemInitStruct("Buffer Split", sizeof(BufferBalanceControl), &found);
	if (!found)
		BufferBalanceInit(BufferHotColdOfPool());
}

/*
 * Returns this process's access to the policy, for the pool's present size.
 */
BufferHotCold *
BufferHotColdOfPool(void)
{
	int			size = BufferPoolActiveSize();

	if (unlikely(size != pool_policy.size))
		BufferBalanceSetSize(&pool_policy, size, size);
	return &pool_policy;
}

static inline int
tick(BufferHotCold *policy, int hand)
{
	return BufferHandTick(hand);
}

static inline const BufferClaim *
claim_of(BufferHotCold *policy, int hand)
{
	return &BufferClaims[hand];
}

static inline double
position_in_lap(BufferHotCold *policy, int buf_id)
{
	const BufferPartition *part = GetBufferPartition(BufferPartitionOf(buf_id));

	return (double) (buf_id - part->first) / part->active;
}

static inline void
prefetch_buffer(BufferHotCold *policy, int buf_id)
{
	pg_prefetch_line(&policy->records[buf_id]);
	pg_prefetch_line(GetBufferDescriptor(buf_id));
}

static inline uint32
peek_state(BufferHotCold *policy, int buf_id)
{
	return pg_atomic_read_u32(&GetBufferDescriptor(buf_id)->state);
}

static inline uint32
lock_state(BufferHotCold *policy, int buf_id)
{
	return LockBufHdr(GetBufferDescriptor(buf_id));
}

static inline void
unlock_state(BufferHotCold *policy, int buf_id, uint32 state)
{
	UnlockBufHdr(GetBufferDescriptor(buf_id), state);
}

static inline bool
search_lock(BufferHotCold *policy, BufferSearch *search, int buf_id)
{
	return BufferSearchLock(search, GetBufferDescriptor(buf_id));
}

static inline bool
search_may_take(BufferHotCold *policy, BufferSearch *search, int buf_id)
{
	return BufferSearchMayTake(search, GetBufferDescriptor(buf_id));
}

static inline void
search_pass(BufferHotCold *policy, BufferSearch *search, int buf_id, uint32 usage)
{
	BufferSearchPass(search, GetBufferDescriptor(buf_id), usage);
}

BufferDesc *
BufferHotColdFindVictim(BufferSearch *search)
{
	int			buf_id = find_victim(BufferHotColdOfPool(), search);

	return buf_id < 0 ? NULL : GetBufferDescriptor(buf_id);
}

int
BufferHotColdGuessVictim(void)
{
	int			buf_id = BufferClockGuessVictim();

	if ((buf_id < 0 || pool_policy.records[buf_id].lives > 0) && can_trade(&pool_policy))
		return pool_policy.candidate;
	return buf_id;
}

void
BufferHotColdPageEvicted(int buf_id, uint32 hashcode)
{
	page_evicted(BufferHotColdOfPool(), buf_id, hashcode);
}

void
BufferHotColdPageCameIn(int buf_id, uint32 hashcode, bool for_ring, bool extending)
{
	page_came_in(BufferHotColdOfPool(), buf_id, hashcode, for_ring, extending);
}

void
BufferHotColdFlush(void)
{
	BufferBalanceFlush(BufferHotColdOfPool());
}

void
BufferHotColdPrefetchPage(uint32 hashcode)
{
	pg_prefetch_line(BufferGhostPlaceOf(BufferHotColdOfPool(), hashcode));
}

/*
 * The caller has pinned two buffers, and moved a page between them.  A trial
 * does not follow the page, which then goes by the clock's rule.
 */
void
BufferHotColdPageMoved(int from_id, int to_id)
{
	const BufferRecord no_page = {0};

	set_record(&pool_policy, to_id, pool_policy.records[from_id]);
	set_record(&pool_policy, from_id, no_page);
}

/* The record of a page that was dropped would otherwise be counted for ever. */
void
BufferHotColdBufferRetired(int buf_id)
{
	const BufferRecord no_page = {0};

	set_record(&pool_policy, buf_id, no_page);
}

bool
BufferHotColdPageIsHot(int buf_id)
{
	return pool_policy.records[buf_id].lives > 0;
}

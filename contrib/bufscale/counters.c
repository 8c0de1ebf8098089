/*-------------------------------------------------------------------------
 *
 * counters.c
 *	  The one table of counters and gauges.
 *
 * Each row is a row of the view bufscale_stats.  Nothing here takes a lock that a
 * query waits for, so the values are not from a single instant.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  contrib/bufscale/counters.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "counters.h"
#include "storage/bufscale_feeding_internal.h"
#include "storage/bufscale_hotpage_internal.h"
#include "storage/bufscale_huge_internal.h"
#include "storage/bufscale_keep.h"
#include "storage/bufscale_lookup_internal.h"
#include "storage/bufscale_machine.h"
#include "storage/bufscale_numa_internal.h"
#include "storage/bufscale_policy_hotcold.h"
#include "storage/bufscale_pool.h"
#include "storage/bufscale_pool_internal.h"
#include "storage/bufscale_readahead_internal.h"
#include "storage/bufscale_registry.h"
#include "storage/bufscale_resize_internal.h"
#include "storage/bufscale_victim_internal.h"
#include "utils/hash_freelist.h"

static uint64
hash_borrows(void)
{
	uint64		borrows = 0;

	foreach_ptr(HashFreeListsTable, table, hash_freelists_tables())
	{
		for (int i = 0; i < table->freelists->nlists; i++)
			borrows += table->freelists->lists[i].list.nborrows;
	}
	return borrows;
}

static uint64
sum_of_partitions(uint64 (*count) (int partno))
{
	uint64		sum = 0;

	for (int i = 0; i < BufferPartitions->count; i++)
		sum += count(i);
	return sum;
}

static uint64
taken_from_freelist(int partno)
{
	return pg_atomic_read_u64(&GetBufferFreeList(partno)->allocations);
}

static uint64
local_allocations(void)
{
	uint64		remote = BufferNumaRemoteAllocations();

	/*
	 * Pairs with the addition in BufferNumaCountAllocation(), which follows
	 * the partition's: the sum includes every remote allocation that we saw.
	 */
	pg_read_barrier();
	return BufferNumaPlaced ? sum_of_partitions(BufferPartitionAllocations) - remote : 0;
}

/*
 * Returns the present values, in a palloc'd array that ends with a null name.  A
 * counter runs from the start of the server.  A gauge is described with "now".
 */
const BufscaleCounter *
bufscale_read_counters(void)
{
	const BufscaleCounter table[] = {
		/*
		 * Free entries that a shared hash table took from another of its
		 * lists
		 */
		{"hash_borrows", hash_borrows()},
		/* Buffers that were taken from a freelist */
		{"freelist_allocations", sum_of_partitions(taken_from_freelist)},
		/* Victims that were taken under any policy, fed ones included */
		{"clock_allocations", sum_of_partitions(BufferPartitionVictims)},
		/* Buffers that the main hands have gone past */
		{"clock_ticks", BufferHandsTotalTicks()},
		/* Searches that went over the whole pool, as nearly all was pinned */
		{"pool_searches", pg_atomic_read_u64(&BufferSearches->pool_searches)},
		/* Searches in which the policy gave up, those above included */
		{"searches_cut_short", pg_atomic_read_u64(&BufferSearches->cut_short)},
		/* The most buffers that one search has inspected up to now */
		{"longest_search", pg_atomic_read_u32(&BufferSearches->longest)},
		/* Waits for another process that had missed the same page */
		{"evict_lock_waits", BufferMissLockCounts().waits},
		/* Misses that needed no victim, since that process found one */
		{"evictions_avoided", BufferMissLockCounts().found},
		/* Buffers that a process took on its own NUMA node */
		{"local_allocations", local_allocations()},
		/* Buffers that it took on another; both are 0 without placement */
		{"remote_allocations", BufferNumaRemoteAllocations()},
		/* Requests for a huge page that the kernel refused */
		{"huge_page_refusals", pg_atomic_read_u64(&BufferHuge->refusals)},
		/* Buffers whose pages are not protected now */
		{"cold_buffers", BufferBalanceCold(BufferHotColdOfPool())},
		/* The fewest that the policy allows now */
		{"cold_target", BufferBalanceTarget(BufferHotColdOfPool())},
		/* Evictions of pages that were not protected, and of those that were */
		{"cold_evictions", BufferBalanceCount(BufferHotColdOfPool(), BUFFER_COLD_EVICTIONS)},
		{"hot_evictions", BufferBalanceCount(BufferHotColdOfPool(), BUFFER_HOT_EVICTIONS)},
		/* Pages that became protected, and that ceased to be */
		{"promotions", BufferBalanceCount(BufferHotColdOfPool(), BUFFER_PROMOTIONS)},
		{"demotions", BufferBalanceCount(BufferHotColdOfPool(), BUFFER_DEMOTIONS)},
		/* Pages that came back soon after their eviction */
		{"ghost_hits", BufferBalanceCount(BufferHotColdOfPool(), BUFFER_GHOST_HITS)},
		/* Pages in the pool now that the clock would have evicted */
		{"overdue_buffers", BufferBalanceOverdue(BufferHotColdOfPool())},
		/* Pages that were evicted sooner than by the clock */
		{"early_evictions", BufferBalanceCount(BufferHotColdOfPool(), BUFFER_EARLY_EVICTIONS)},
		/* Hits that the clock would have missed */
		{"overdue_hits", BufferBalanceCount(BufferHotColdOfPool(), BUFFER_GAINS)},
		/* Misses that the clock would have hit */
		{"early_misses", BufferBalanceCount(BufferHotColdOfPool(), BUFFER_LOSSES)},
		/* Victims that were taken from the background writer's queues */
		{"fed_allocations", VictimQueuesCounts().taken},
		/* Queued victims that the policy no longer wanted to evict */
		{"fed_in_vain", VictimQueuesCounts().stale},
		/* Victims that are queued now */
		{"fed_buffers", VictimQueuesCounts().waiting},
		/* Times that the writer was woken because the queues ran low */
		{"feed_wakeups", pg_atomic_read_u64(&VictimQueues->wakeups)},
		/* Buffers that are kept now */
		{"kept_buffers", BufferKeepCount()},
		/* Times that bufscale.keep_limit stood in the way of keeping a page */
		{"keep_refusals", BufferCounterSum(&BufferKeep->refusals)},
		/* 1 if DROP finds buffers by their fingerprints now, else 0 */
		{"fingerprints_usable", BufferRelScanIsSelective()},
		/* Times that a page became a hot page, and that one ceased to be */
		{"hot_page_marks", HotPageCounts().marks},
		{"hot_page_revocations", HotPageCounts().revocations},
		/* Hot pages now */
		{"hot_pages_marked", HotPageCounts().marked},
		/* Pages that the kernel was asked to read ahead for a query */
		{"read_ahead_hints", ReadAheadCounts().hints},
		/* Reads of a single page that had to wait for the disk */
		{"read_ahead_waits", ReadAheadCounts().waits},
		/* Times that the memory guard made the pool smaller */
		{"guard_shrinks", pg_atomic_read_u64(&BufferGuard->shrinks)},
		{NULL}
	};

	return memcpy(palloc(sizeof(table)), table, sizeof(table));
}

/*-------------------------------------------------------------------------
 *
 * bufscale.c
 *	  Views of the partitioned buffer manager.
 *
 * Nothing here takes a lock, so monitoring never makes a query wait.  In
 * return, the values of one result are not from a single instant.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  contrib/bufscale/bufscale.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "bufscale_views.h"
#include "catalog/pg_proc.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "port/pg_numa.h"
#include "storage/bufscale.h"
#include "storage/bufscale_hotpage.h"
#include "storage/bufscale_keep.h"
#include "storage/bufscale_lookup.h"
#include "storage/bufscale_policy_hotcold.h"
#include "storage/bufscale_pool.h"
#include "storage/bufscale_pool_size.h"
#include "storage/bufscale_procs.h"
#include "storage/bufscale_readahead.h"
#include "storage/bufscale_victim.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/hash_freelist.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

PG_MODULE_MAGIC_EXT(
					.name = "bufscale",
					.version = PG_VERSION
);

PG_FUNCTION_INFO_V1(bufscale_version);
PG_FUNCTION_INFO_V1(bufscale_partition_rows);
PG_FUNCTION_INFO_V1(bufscale_freelist_rows);
PG_FUNCTION_INFO_V1(bufscale_placement_rows);
PG_FUNCTION_INFO_V1(bufscale_pool_rows);
PG_FUNCTION_INFO_V1(bufscale_pool_progress_rows);
PG_FUNCTION_INFO_V1(bufscale_proc_rows);
PG_FUNCTION_INFO_V1(bufscale_stat_rows);

/*
 * Add a row to the result.  The SQL definition may be from an older version of
 * the extension, which lacks the last columns, but must not have more.
 */
static void
put_row(FunctionCallInfo fcinfo, const Datum *values, const bool *nulls,
		int ncolumns)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;

	if (rsinfo->setDesc->natts > ncolumns)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("extension \"%s\" is newer than the server", "bufscale"),
				 errhint("Drop the extension and create it again.")));

	tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, values, nulls);
}

Datum
bufscale_partition_rows(PG_FUNCTION_ARGS)
{
	InitMaterializedSRF(fcinfo, 0);

	for (int i = 0; i < BufferPartitions->count; i++)
	{
		const BufferPartition *part = GetBufferPartition(i);

		/* Buffers are numbered from 1, as in pg_buffercache. */
		Datum		values[] = {
			Int32GetDatum(i),
			Int32GetDatum(part->node),
			Int32GetDatum(part->first + 1),
			Int32GetDatum(part->first + part->nbuffers),
			Int32GetDatum(GetBufferFreeList(i)->nfree),
			Int64GetDatum(BufferPartitionAllocations(i)),
			Float8GetDatum(BufferHandLaps(i)),
		};
		bool		nulls[lengthof(values)] = {0};

		nulls[1] = (part->node < 0);
		put_row(fcinfo, values, nulls, lengthof(values));
	}
	return (Datum) 0;
}

/* Returns the state of the change to a target that the caller has just read. */
static const char *
size_state(void)
{
	static const char *const names[] = {
		[BUFFER_SIZE_STEADY] = "steady",
		[BUFFER_SIZE_GROWING] = "growing",
		[BUFFER_SIZE_SHRINKING] = "shrinking",
		[BUFFER_SIZE_WAITING] = "waiting for pins",
		[BUFFER_SIZE_SHORT] = "short of memory",
		[BUFFER_SIZE_UNWRITABLE] = "writes failing",
	};

	pg_read_barrier();			/* pairs with begin_change() in resize.c */
	return names[BufferSizes->state];
}

Datum
bufscale_pool_rows(PG_FUNCTION_ARGS)
{
	int			target = BufferSizes->target;
	const char *state = size_state();
	Datum		values[] = {
		Int32GetDatum(NBuffers),
		Int32GetDatum(target),
		Int32GetDatum(BufferSizes->in_service),
		Int64GetDatum(pg_atomic_read_u64(&BufferHuge->bytes)),
		CStringGetTextDatum(state),
		Int32GetDatum(BufferSizes->pinned),
	};
	const bool	nulls[lengthof(values)] = {0};

	InitMaterializedSRF(fcinfo, 0);
	put_row(fcinfo, values, nulls, lengthof(values));
	return (Datum) 0;
}

/*
 * A view that gains columns gets a new function, and whoever could read the view
 * must still be able.  So that function checks the privileges on the older one.
 */
void
bufscale_check_older_function(FunctionCallInfo fcinfo, const char *name)
{
	Oid			older = GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid,
										CStringGetDatum(name),
										PointerGetDatum(buildoidvector(NULL, 0)),
										ObjectIdGetDatum(get_func_namespace(fcinfo->flinfo->fn_oid)));
	AclResult	result = object_aclcheck(ProcedureRelationId, older, GetUserId(), ACL_EXECUTE);

	if (result != ACLCHECK_OK)
		aclcheck_error(result, OBJECT_FUNCTION, name);
}

Datum
bufscale_pool_progress_rows(PG_FUNCTION_ARGS)
{
	bufscale_check_older_function(fcinfo, "bufscale_pool");
	return bufscale_pool_rows(fcinfo);
}

Datum
bufscale_freelist_rows(PG_FUNCTION_ARGS)
{
	InitMaterializedSRF(fcinfo, 0);

	foreach_ptr(HashFreeListsTable, table, hash_freelists_tables())
	{
		for (int i = 0; i < table->freelists->nlists; i++)
		{
			const HashFreeList *list = &table->freelists->lists[i].list;
			Datum		values[] = {
				CStringGetTextDatum(table->name),
				Int32GetDatum(i),
				Int64GetDatum(list->nentries),
				Int64GetDatum(list->nfree),
				Int64GetDatum(list->nborrows),
			};
			const bool	nulls[lengthof(values)] = {0};

			put_row(fcinfo, values, nulls, lengthof(values));
		}
	}
	return (Datum) 0;
}

/*
 * Count the memory pages of a range by node, in pages[1 + node]; pages[0] is
 * for those that are not in memory.  The kernel tells only of pages that this
 * process has touched.
 */
static void
count_pages(const BufferNumaRange *range, int64 *pages, int max_node)
{
	char	   *next = range->start;
	Size		size = BufferNumaWholePages(&next, range->size, BufferNumaPageSize);
	char	   *end;

	/*
	 * A small range has no page of its own; take the one that it lies in
	 * most.
	 */
	if (size == 0)
	{
		next = (char *) TYPEALIGN_DOWN(BufferNumaPageSize, range->start + range->size / 2);
		size = BufferNumaPageSize;
	}

	for (end = next + size; next < end;)
	{
		void	   *batch[1024];
		int			nodes[lengthof(batch)];
		int			count = 0;

		for (; count < lengthof(batch) && next < end; next += BufferNumaPageSize)
		{
			CHECK_FOR_INTERRUPTS();
			if (!BufferSizeTouch(next))
			{
				pages[0]++;
				continue;
			}
			batch[count++] = next;
		}

		BufferNumaLocatePages(batch, count, nodes);
		for (int i = 0; i < count; i++)
			pages[nodes[i] >= 0 && nodes[i] <= max_node ? 1 + nodes[i] : 0]++;
	}
}

Datum
bufscale_placement_rows(PG_FUNCTION_ARGS)
{
	int			max_node;

	if (BufferNumaPageSize == 0 || pg_numa_init() < 0)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("NUMA is not supported by this build, or not permitted by the system")));
	max_node = pg_numa_get_max_node();

	InitMaterializedSRF(fcinfo, 0);

	foreach_ptr(BufferNumaRange, range, BufferNumaRanges)
	{
		int64	   *pages = palloc0_array(int64, max_node + 2);

		count_pages(range, pages, max_node);
		for (int node = -1; node <= max_node; node++)
		{
			Datum		values[] = {
				Int64GetDatum(range->start - BufferNumaSegment),
				Int64GetDatum(range->size),
				CStringGetTextDatum(range->node == BUFFER_NO_NODE ? "none" :
									range->node == BUFFER_ALL_NODES ? "interleave" : "node"),
				Int32GetDatum(range->node),
				Int32GetDatum(node),
				Int64GetDatum(pages[1 + node]),
			};
			bool		nulls[lengthof(values)] = {0};

			nulls[3] = (range->node < 0);
			nulls[4] = (node < 0);
			if (pages[1 + node] > 0)
				put_row(fcinfo, values, nulls, lengthof(values));
		}
		pfree(pages);
	}
	return (Datum) 0;
}

static int
used_procs(const ProcPartition *part)
{
	int			used = 0;

	for (int i = 0; i < part->nprocs; i++)
		used += GetPGProcByNumber(part->first + i)->pid != 0;
	return used;
}

Datum
bufscale_proc_rows(PG_FUNCTION_ARGS)
{
	InitMaterializedSRF(fcinfo, 0);

	foreach_ptr(ProcPartition, part, ProcNumaPartitions())
	{
		Datum		values[] = {
			Int32GetDatum(foreach_current_index(part)),
			CStringGetTextDatum(part->kind),
			Int32GetDatum(part->node),
			Int32GetDatum(part->node),
			Int32GetDatum(part->first),
			Int32GetDatum(part->first + part->nprocs - 1),
			Int32GetDatum(used_procs(part)),
		};
		bool		nulls[lengthof(values)] = {0};

		nulls[2] = !part->procs_placed;
		nulls[3] = !part->fast_path_placed;
		put_row(fcinfo, values, nulls, lengthof(values));
	}
	return (Datum) 0;
}

static void
put_stat(FunctionCallInfo fcinfo, const char *name, uint64 value)
{
	Datum		values[] = {CStringGetTextDatum(name), Int64GetDatum(value)};
	const bool	nulls[lengthof(values)] = {0};

	put_row(fcinfo, values, nulls, lengthof(values));
}

static void
put_hash_stats(FunctionCallInfo fcinfo)
{
	uint64		borrows = 0;

	foreach_ptr(HashFreeListsTable, table, hash_freelists_tables())
	{
		for (int i = 0; i < table->freelists->nlists; i++)
			borrows += table->freelists->lists[i].list.nborrows;
	}
	put_stat(fcinfo, "hash_borrows", borrows);
}

static void
put_freelist_stats(FunctionCallInfo fcinfo)
{
	uint64		allocations = 0;

	for (int i = 0; i < BufferPartitions->count; i++)
		allocations += pg_atomic_read_u64(&GetBufferFreeList(i)->allocations);
	put_stat(fcinfo, "freelist_allocations", allocations);
}

static void
put_clock_stats(FunctionCallInfo fcinfo)
{
	uint64		allocations = 0;

	for (int i = 0; i < BufferPartitions->count; i++)
		allocations += BufferPartitionVictims(i);
	put_stat(fcinfo, "clock_allocations", allocations);
	put_stat(fcinfo, "clock_ticks", BufferHandsTotalTicks());
	put_stat(fcinfo, "pool_searches",
			 pg_atomic_read_u64(&BufferSearches->pool_searches));
	put_stat(fcinfo, "searches_cut_short",
			 pg_atomic_read_u64(&BufferSearches->cut_short));
	put_stat(fcinfo, "longest_search",
			 pg_atomic_read_u32(&BufferSearches->longest));
}

static void
put_evict_stats(FunctionCallInfo fcinfo)
{
	uint64		waits;
	uint64		found;

	BufferMissLockCounts(&waits, &found);
	put_stat(fcinfo, "evict_lock_waits", waits);
	put_stat(fcinfo, "evictions_avoided", found);
}

static void
put_numa_stats(FunctionCallInfo fcinfo)
{
	uint64		remote = BufferNumaRemoteAllocations();
	uint64		total = 0;

	/*
	 * Pairs with the addition in BufferNumaCountAllocation(), which follows
	 * the partition's: the total includes every remote allocation that we
	 * saw.
	 */
	pg_read_barrier();
	for (int i = 0; BufferNumaPlaced && i < BufferPartitions->count; i++)
		total += BufferPartitionAllocations(i);

	put_stat(fcinfo, "local_allocations", total - remote);
	put_stat(fcinfo, "remote_allocations", remote);
}

static void
put_hotcold_stats(FunctionCallInfo fcinfo)
{
	put_stat(fcinfo, "cold_buffers", BufferBalanceCold());
	put_stat(fcinfo, "cold_target", BufferBalanceTarget());
	put_stat(fcinfo, "cold_evictions", BufferBalanceCount(BUFFER_COLD_EVICTIONS));
	put_stat(fcinfo, "hot_evictions", BufferBalanceCount(BUFFER_HOT_EVICTIONS));
	put_stat(fcinfo, "promotions", BufferBalanceCount(BUFFER_PROMOTIONS));
	put_stat(fcinfo, "demotions", BufferBalanceCount(BUFFER_DEMOTIONS));
	put_stat(fcinfo, "ghost_hits", BufferBalanceCount(BUFFER_GHOST_HITS));
	put_stat(fcinfo, "overdue_buffers", BufferBalanceOverdue());
	put_stat(fcinfo, "early_evictions", BufferBalanceCount(BUFFER_EARLY_EVICTIONS));
	put_stat(fcinfo, "overdue_hits", BufferBalanceCount(BUFFER_GAINS));
	put_stat(fcinfo, "early_misses", BufferBalanceCount(BUFFER_LOSSES));
}

static void
put_feed_stats(FunctionCallInfo fcinfo)
{
	uint64		taken;
	uint64		stale;
	uint64		waiting;

	VictimQueuesCounts(&taken, &stale, &waiting);
	put_stat(fcinfo, "fed_allocations", taken);
	put_stat(fcinfo, "fed_in_vain", stale);
	put_stat(fcinfo, "fed_buffers", waiting);
	put_stat(fcinfo, "feed_wakeups", pg_atomic_read_u64(&VictimQueues->wakeups));
}

static void
put_hot_page_stats(FunctionCallInfo fcinfo)
{
	uint64		marks;
	uint64		revocations;
	uint64		marked;

	HotPageCounts(&marks, &revocations, &marked);
	put_stat(fcinfo, "hot_page_marks", marks);
	put_stat(fcinfo, "hot_page_revocations", revocations);
	put_stat(fcinfo, "hot_pages_marked", marked);
}

static void
put_read_ahead_stats(FunctionCallInfo fcinfo)
{
	uint64		hints;
	uint64		waits;

	ReadAheadCounts(&hints, &waits);
	put_stat(fcinfo, "read_ahead_hints", hints);
	put_stat(fcinfo, "read_ahead_waits", waits);
}

Datum
bufscale_stat_rows(PG_FUNCTION_ARGS)
{
	/* metrics.c calls this too, and then no catalog describes the result. */
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);

	put_hash_stats(fcinfo);
	put_freelist_stats(fcinfo);
	put_clock_stats(fcinfo);
	put_evict_stats(fcinfo);
	put_numa_stats(fcinfo);
	put_stat(fcinfo, "huge_page_refusals", pg_atomic_read_u64(&BufferHuge->refusals));
	put_hotcold_stats(fcinfo);
	put_feed_stats(fcinfo);
	put_stat(fcinfo, "kept_buffers", BufferKeepCount());
	put_stat(fcinfo, "keep_refusals", BufferCounterSum(&BufferKeep->refusals));
	put_stat(fcinfo, "fingerprints_usable", BufferRelScanIsSelective());
	put_hot_page_stats(fcinfo);
	put_read_ahead_stats(fcinfo);

	return (Datum) 0;
}

Datum
bufscale_version(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(cstring_to_text(BufscaleVersion));
}

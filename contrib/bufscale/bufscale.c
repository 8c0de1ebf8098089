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

#include "counters.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "port/pg_numa.h"
#include "storage/bufscale.h"
#include "storage/bufscale_huge_internal.h"
#include "storage/bufscale_numa_internal.h"
#include "storage/bufscale_pool.h"
#include "storage/bufscale_pool_internal.h"
#include "storage/bufscale_registry.h"
#include "storage/bufscale_resize_internal.h"
#include "storage/bufscale_warm.h"
#include "utils/builtins.h"
#include "utils/hash_freelist.h"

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
	return names[BufferResize->state];
}

Datum
bufscale_pool_rows(PG_FUNCTION_ARGS)
{
	int			target = BufferResize->target;
	const char *state = size_state();
	int64		limit = pg_atomic_read_u64(&BufferGuard->limit);
	int			allowed = BufferGuard->allowed;
	Datum		values[] = {
		Int32GetDatum(NBuffers),
		Int32GetDatum(target),
		Int32GetDatum(BufferSizes->in_service),
		Int64GetDatum(pg_atomic_read_u64(&BufferHuge->bytes)),
		CStringGetTextDatum(state),
		Int32GetDatum(BufferResize->pinned),
		Int64GetDatum(limit),
		Int32GetDatum(Max(target - allowed, 0)),
		Int32GetDatum(BufferWarm->pages),
		Int32GetDatum(BufferWarm->pages_done),
	};
	bool		nulls[lengthof(values)] = {0};

	nulls[6] = limit == PG_INT64_MAX;
	InitMaterializedSRF(fcinfo, 0);
	put_row(fcinfo, values, nulls, lengthof(values));
	return (Datum) 0;
}

/* The same, for the SQL functions that have more of the columns */
Datum
bufscale_pool_progress_rows(PG_FUNCTION_ARGS)
{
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

Datum
bufscale_stat_rows(PG_FUNCTION_ARGS)
{
	InitMaterializedSRF(fcinfo, 0);

	for (const BufscaleCounter *counter = bufscale_read_counters(); counter->name; counter++)
	{
		Datum		values[] = {CStringGetTextDatum(counter->name), Int64GetDatum(counter->value)};
		const bool	nulls[lengthof(values)] = {0};

		put_row(fcinfo, values, nulls, lengthof(values));
	}
	return (Datum) 0;
}

Datum
bufscale_version(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(cstring_to_text(BufscaleVersion));
}

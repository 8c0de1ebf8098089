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

#include "funcapi.h"
#include "storage/buf_clock.h"
#include "storage/buf_evict.h"
#include "storage/buf_freelist.h"
#include "storage/buf_partition.h"
#include "utils/builtins.h"
#include "utils/hash_freelist.h"

PG_MODULE_MAGIC_EXT(
					.name = "bufscale",
					.version = PG_VERSION
);

PG_FUNCTION_INFO_V1(bufscale_partition_rows);
PG_FUNCTION_INFO_V1(bufscale_freelist_rows);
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
			Int64GetDatum(BufferClockAllocations(i)),
			Float8GetDatum(BufferClockLaps(i)),
		};
		bool		nulls[lengthof(values)] = {0};

		nulls[1] = (part->node == BUFFER_NO_NODE);
		put_row(fcinfo, values, nulls, lengthof(values));
	}
	return (Datum) 0;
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
		allocations += BufferClockVictims(i);
	put_stat(fcinfo, "clock_allocations", allocations);
	put_stat(fcinfo, "clock_ticks", BufferClockTotalTicks());
	put_stat(fcinfo, "pool_searches",
			 pg_atomic_read_u64(&BufferClocks->pool_searches));
}

static void
put_evict_stats(FunctionCallInfo fcinfo)
{
	uint64		waits;
	uint64		found;

	BufferEvictCounts(&waits, &found);
	put_stat(fcinfo, "evict_lock_waits", waits);
	put_stat(fcinfo, "evictions_avoided", found);
}

Datum
bufscale_stat_rows(PG_FUNCTION_ARGS)
{
	InitMaterializedSRF(fcinfo, 0);

	put_hash_stats(fcinfo);
	put_freelist_stats(fcinfo);
	put_clock_stats(fcinfo);
	put_evict_stats(fcinfo);

	return (Datum) 0;
}

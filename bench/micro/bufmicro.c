/*-------------------------------------------------------------------------
 *
 * bufmicro.c
 *	  Microbenchmarks that run in a backend; see docs/microbenchmarks.md.
 *
 * This file starts and times the loads.  pages.c has those on the buffer
 * manager, and tables.c those on a hash table alone.  streams.c has the
 * synthetic loads whose misses are counted.  The module calls only what stock
 * PostgreSQL exports, and is fit only for a throw-away server.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "bufmicro.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

PG_MODULE_MAGIC;

void
_PG_init(void)
{
	if (!process_shared_preload_libraries_in_progress)
		elog(ERROR, "bufmicro must be in shared_preload_libraries");
	tables_install_hooks();
}

static const struct Load *
find_load(const text *name)
{
	const struct Load *lists[] = {page_loads, table_loads};
	char	   *wanted = text_to_cstring(name);

	for (int i = 0; i < lengthof(lists); i++)
	{
		for (const struct Load *load = lists[i]; load->name != NULL; load++)
		{
			if (strcmp(load->name, wanted) == 0)
				return load;
		}
	}
	elog(ERROR, "there is no load \"%s\"", wanted);
	return NULL;
}

/*
 * micro_prepare(load): fill what the load needs, and take this backend's page
 * faults on it.  The turns that follow must be of this load.
 */
PG_FUNCTION_INFO_V1(micro_prepare);
Datum
micro_prepare(PG_FUNCTION_ARGS)
{
	const struct Load *load = find_load(PG_GETARG_TEXT_PP(0));
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	load->prepare();
	MemoryContextSwitchTo(caller);
	PG_RETURN_VOID();
}

/*
 * micro_turn(load, worker, workers, start, stop): "nanoseconds operations
 * misses".
 */
PG_FUNCTION_INFO_V1(micro_turn);
Datum
micro_turn(PG_FUNCTION_ARGS)
{
	const struct Load *load = find_load(PG_GETARG_TEXT_PP(0));
	struct Worker worker = {.number = PG_GETARG_INT32(1),.count = PG_GETARG_INT32(2)};
	int64		elapsed;
	uint64		operations = take_turn(load->batch, &worker, PG_GETARG_INT64(3),
									   PG_GETARG_INT64(4), &elapsed);

	PG_RETURN_TEXT_P(cstring_to_text(psprintf(INT64_FORMAT " " UINT64_FORMAT " " UINT64_FORMAT,
											  elapsed, operations, worker.misses)));
}

/*-------------------------------------------------------------------------
 *
 * test_snapshots.c
 *	  Stalls between the steps of reusing a snapshot, for tests under load.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/test/modules/test_bufscale/test_snapshots.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "fmgr.h"
#include "utils/injection_point.h"

/* Long enough for the snapshots of other sessions to end, and rows to be pruned */
#define LONGEST_STALL_USECS	500000

extern PGDLLEXPORT void test_bufscale_stall_snapshot(const char *name,
													 const void *private_data, void *arg);

static int	stalls_left = 0;

void
test_bufscale_stall_snapshot(const char *name, const void *private_data, void *arg)
{
	if (stalls_left > 0)
	{
		stalls_left--;
		pg_usleep(pg_prng_uint64_range(&pg_global_prng_state, 0, LONGEST_STALL_USECS));
	}
}

/*
 * Stall this session the next so many times that it comes to an injection point.
 * Only one session at a time may call this.
 */
PG_FUNCTION_INFO_V1(test_bufscale_stall_snapshots);
Datum
test_bufscale_stall_snapshots(PG_FUNCTION_ARGS)
{
	const char *points[] = {"snapshot-reuse-before-publish", "snapshot-reuse-before-recheck"};

	for (int i = 0; i < lengthof(points); i++)
	{
		if (!IsInjectionPointAttached(points[i]))
			InjectionPointAttach(points[i], "test_bufscale", "test_bufscale_stall_snapshot", NULL, 0);
	}
	stalls_left = PG_GETARG_INT32(0);
	PG_RETURN_VOID();
}

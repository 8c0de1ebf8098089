/*-------------------------------------------------------------------------
 *
 * test_duties.c
 *	  Functions for testing the background writer's duties.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/test/modules/test_bufscale/test_duties.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/injection_point.h"

extern PGDLLEXPORT void test_bufscale_delay_duty(const char *name, const void *private_data,
												 void *arg);

/* Unlike the action "wait", this leaves the duty's wait event in place. */
void
test_bufscale_delay_duty(const char *name, const void *private_data, void *arg)
{
	const bool *until_detached = private_data;

	do
		pg_usleep(5000);
	while (*until_detached && IS_INJECTION_POINT_ATTACHED(name));
}

static void
attach(text *name, bool until_detached)
{
	InjectionPointAttach(text_to_cstring(name), "test_bufscale", "test_bufscale_delay_duty",
						 &until_detached, sizeof(until_detached));
}

/* Stop the writer at a duty's next step, until the point is detached. */
PG_FUNCTION_INFO_V1(test_bufscale_hold_duty);
Datum
test_bufscale_hold_duty(PG_FUNCTION_ARGS)
{
	attach(PG_GETARG_TEXT_PP(0), true);
	PG_RETURN_VOID();
}

/* Make each step of a duty take some milliseconds. */
PG_FUNCTION_INFO_V1(test_bufscale_slow_duty);
Datum
test_bufscale_slow_duty(PG_FUNCTION_ARGS)
{
	attach(PG_GETARG_TEXT_PP(0), false);
	PG_RETURN_VOID();
}

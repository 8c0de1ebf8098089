/*-------------------------------------------------------------------------
 *
 * test_advice.c
 *	  Test code for the advice on the size of the pool.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/test/modules/test_bufscale/test_advice.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "storage/bufscale_advice_internal.h"
#include "storage/bufscale_registry.h"

/* Wait until this session's requests are sampled, unless advice is off. */
PG_FUNCTION_INFO_V1(test_bufscale_await_sampling);
Datum
test_bufscale_await_sampling(PG_FUNCTION_ARGS)
{
	while (bufscale_advice && BufferSampleQueueWants() == 0)
	{
		CHECK_FOR_INTERRUPTS();
		pg_usleep(1000);
	}
	BufferSampleFlush();
	PG_RETURN_VOID();
}

/* Wait until the advice reflects all that this session has done. */
PG_FUNCTION_INFO_V1(test_bufscale_await_advice);
Datum
test_bufscale_await_advice(PG_FUNCTION_ARGS)
{
	BufferSampleFlush();
	while (BufferSampleQueueBacklog() > 0)
	{
		CHECK_FOR_INTERRUPTS();
		pg_usleep(1000);
	}
	PG_RETURN_VOID();
}

/* Is this page, of a file of our database, in the sample? */
PG_FUNCTION_INFO_V1(test_bufscale_is_sampled);
Datum
test_bufscale_is_sampled(PG_FUNCTION_ARGS)
{
	uint32		key = BufferSampleKey(MyDatabaseId, PG_GETARG_OID(0), PG_GETARG_INT32(1));

	PG_RETURN_BOOL(key < BufferSampleRate(BufferPoolActiveSize()) * PG_UINT32_MAX);
}

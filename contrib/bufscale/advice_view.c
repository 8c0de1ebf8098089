/*-------------------------------------------------------------------------
 *
 * advice_view.c
 *	  The view bufscale_advice.
 *
 * It reads what the background writer last published, and takes no lock.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  contrib/bufscale/advice_view.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "funcapi.h"
#include "storage/bufscale_advice_internal.h"
#include "utils/float.h"

PG_FUNCTION_INFO_V1(bufscale_advice_rows);

/* How many times as many reads as now does this miss ratio mean? */
static double
reads_factor(double ratio, double present)
{
	if (present > 0)
		return ratio / present;
	return ratio > 0 ? get_float8_infinity() : 1;
}

Datum
bufscale_advice_rows(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;
	BufferAdvice advice;
	double		present;

	InitMaterializedSRF(fcinfo, 0);
	BufferAdviceRead(&advice);
	present = advice.miss_ratios[BUFFER_ADVICE_PRESENT];

	for (int i = 0; i < BUFFER_ADVICE_SIZES; i++)
	{
		double		ratio = advice.miss_ratios[i];
		bool		unknown = ratio < 0 || present < 0;
		Datum		values[] = {
			Int64GetDatum(advice.buffers[i]),
			Float8GetDatum(ratio),
			Float8GetDatum(reads_factor(ratio, present)),
			Int64GetDatum(advice.requests)
		};
		bool		nulls[] = {false, unknown, unknown, unknown};

		if (rsinfo->setDesc->natts != lengthof(values))
			elog(ERROR, "incorrect number of output arguments");
		tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, values, nulls);
	}
	return (Datum) 0;
}

/*-------------------------------------------------------------------------
 *
 * metrics.c
 *	  The view bufscale_metrics, and the function that resets it.
 *
 * The view turns the rows of counters.c into the columns of one row.  Its
 * SQL definition alone says which columns there are, and their types say what
 * they are:
 *
 *	bigint				a counter, which is shown less its baseline
 *	integer, boolean	a gauge, which is shown as it is
 *	timestamptz			the time of the last reset
 *
 * So a new row there needs a line in that definition and no code
 * here, and the definition of an older version of the extension keeps working.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  contrib/bufscale/metrics.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type_d.h"
#include "counters.h"
#include "funcapi.h"
#include "storage/bufscale_monitor.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

PG_FUNCTION_INFO_V1(bufscale_metrics_row);
PG_FUNCTION_INFO_V1(bufscale_metrics_reset);

static int64
value_of(const BufscaleCounter *table, const char *name)
{
	for (const BufscaleCounter *counter = table; counter->name; counter++)
	{
		if (strcmp(counter->name, name) == 0)
			return counter->value;
	}

	ereport(ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("extension \"%s\" is newer than the server", "bufscale"),
			 errdetail("The server has no counter or gauge named \"%s\".", name),
			 errhint("Drop the extension and create it again.")));
	return 0;					/* keep compiler quiet */
}

static Datum
column_value(const BufscaleCounter *table, Form_pg_attribute column)
{
	const char *name = NameStr(column->attname);

	switch (column->atttypid)
	{
		case INT8OID:
			return Int64GetDatum(BufferBaselineSubtract(name, value_of(table, name)));
		case INT4OID:
			return DirectFunctionCall1(int84, Int64GetDatum(value_of(table, name)));
		case BOOLOID:
			return BoolGetDatum(value_of(table, name) != 0);
		case TIMESTAMPTZOID:
			return TimestampTzGetDatum(BufferBaselineTime());
	}

	elog(ERROR, "column \"%s\" has the unexpected type %u", name, column->atttypid);
	return (Datum) 0;			/* keep compiler quiet */
}

Datum
bufscale_metrics_row(PG_FUNCTION_ARGS)
{
	const BufscaleCounter *table = bufscale_read_counters();
	TupleDesc	desc;
	Datum	   *values;
	bool	   *nulls;
	TimestampTz reset;

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");

	values = palloc_array(Datum, desc->natts);
	nulls = palloc0_array(bool, desc->natts);

	/* Counts from before a reset must not appear with the time of its end. */
	do
	{
		reset = BufferBaselineTime();
		for (int i = 0; i < desc->natts; i++)
			values[i] = column_value(table, TupleDescAttr(desc, i));
	} while (BufferBaselineTime() != reset);

	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(desc, values, nulls)));
}

/*
 * The reset is for the whole server, and other databases may have more columns
 * than ours.  So every row gets a baseline.  That of a gauge is never used.
 */
Datum
bufscale_metrics_reset(PG_FUNCTION_ARGS)
{
	const BufscaleCounter *table = bufscale_read_counters();

	/* A row that is read meanwhile gets a time of its own. */
	BufferBaselineSetTime();
	for (const BufscaleCounter *counter = table; counter->name; counter++)
		BufferBaselineSet(counter->name, counter->value);
	BufferBaselineSetTime();

	PG_RETURN_VOID();
}

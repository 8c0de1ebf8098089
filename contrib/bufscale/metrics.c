/*-------------------------------------------------------------------------
 *
 * metrics.c
 *	  The view bufscale_metrics, and the function that resets it.
 *
 * The view turns the rows of bufscale_stats into the columns of one row.  Its
 * SQL definition alone says which columns there are, and their types say what
 * they are:
 *
 *	bigint				a counter, which is shown less its baseline
 *	integer, boolean	a gauge, which is shown as it is
 *	timestamptz			the time of the last reset
 *
 * So a new row of bufscale_stats needs a line in that definition and no code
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
#include "bufscale_views.h"
#include "catalog/pg_type_d.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "storage/bufscale_monitor.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

/* A row of bufscale_stats */
typedef struct BufscaleStat
{
	char	   *name;
	int64		value;
} BufscaleStat;

PG_FUNCTION_INFO_V1(bufscale_metrics_row);
PG_FUNCTION_INFO_V1(bufscale_metrics_all_row);
PG_FUNCTION_INFO_V1(bufscale_metrics_reset);

/* This is in bufscale.c. */
extern PGDLLEXPORT Datum bufscale_stat_rows(PG_FUNCTION_ARGS);

/*
 * Returns a list of BufscaleStat.  We call the view's function as the executor
 * would, but with no query, since our caller may have no right to that view.
 */
static List *
read_stats(void)
{
	LOCAL_FCINFO(call, 0);
	ReturnSetInfo rsinfo = {.type = T_ReturnSetInfo};
	TupleTableSlot *slot;
	List	   *stats = NIL;

	rsinfo.econtext = CreateStandaloneExprContext();
	rsinfo.allowedModes = SFRM_Materialize;
	rsinfo.expectedDesc = CreateTemplateTupleDesc(2);
	TupleDescInitEntry(rsinfo.expectedDesc, 1, "name", TEXTOID, -1, 0);
	TupleDescInitEntry(rsinfo.expectedDesc, 2, "value", INT8OID, -1, 0);

	InitFunctionCallInfoData(*call, NULL, 0, InvalidOid, NULL, (Node *) &rsinfo);
	(void) bufscale_stat_rows(call);

	slot = MakeSingleTupleTableSlot(rsinfo.setDesc, &TTSOpsMinimalTuple);
	while (tuplestore_gettupleslot(rsinfo.setResult, true, false, slot))
	{
		BufscaleStat *stat = palloc_object(BufscaleStat);

		slot_getallattrs(slot);
		stat->name = TextDatumGetCString(slot->tts_values[0]);
		stat->value = DatumGetInt64(slot->tts_values[1]);
		stats = lappend(stats, stat);
	}

	ExecDropSingleTupleTableSlot(slot);
	tuplestore_end(rsinfo.setResult);
	FreeExprContext(rsinfo.econtext, true);
	return stats;
}

static int64
stat_value(List *stats, const char *name)
{
	foreach_ptr(BufscaleStat, stat, stats)
	{
		if (strcmp(stat->name, name) == 0)
			return stat->value;
	}

	ereport(ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("extension \"%s\" is newer than the server", "bufscale"),
			 errdetail("The server has no counter or gauge named \"%s\".", name),
			 errhint("Drop the extension and create it again.")));
	return 0;					/* keep compiler quiet */
}

static Datum
column_value(List *stats, Form_pg_attribute column)
{
	const char *name = NameStr(column->attname);

	switch (column->atttypid)
	{
		case INT8OID:
			return Int64GetDatum(BufferBaselineSubtract(name, stat_value(stats, name)));
		case INT4OID:
			return DirectFunctionCall1(int84, Int64GetDatum(stat_value(stats, name)));
		case BOOLOID:
			return BoolGetDatum(stat_value(stats, name) != 0);
		case TIMESTAMPTZOID:
			return TimestampTzGetDatum(BufferBaselineTime());
	}

	elog(ERROR, "column \"%s\" has the unexpected type %u", name, column->atttypid);
	return (Datum) 0;			/* keep compiler quiet */
}

Datum
bufscale_metrics_row(PG_FUNCTION_ARGS)
{
	List	   *stats = read_stats();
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
			values[i] = column_value(stats, TupleDescAttr(desc, i));
	} while (BufferBaselineTime() != reset);

	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(desc, values, nulls)));
}

Datum
bufscale_metrics_all_row(PG_FUNCTION_ARGS)
{
	bufscale_check_older_function(fcinfo, "bufscale_metrics");
	return bufscale_metrics_row(fcinfo);
}

/*
 * The reset is for the whole server, and other databases may have more columns
 * than ours.  So every row gets a baseline.  That of a gauge is never used.
 */
Datum
bufscale_metrics_reset(PG_FUNCTION_ARGS)
{
	List	   *stats = read_stats();

	/* A row that is read meanwhile gets a time of its own. */
	BufferBaselineSetTime();
	foreach_ptr(BufscaleStat, stat, stats)
		BufferBaselineSet(stat->name, stat->value);
	BufferBaselineSetTime();

	PG_RETURN_VOID();
}

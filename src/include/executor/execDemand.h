/*-------------------------------------------------------------------------
 *
 * execDemand.h
 *	  How many more rows a running query is sure to ask of one of its nodes.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/executor/execDemand.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef EXECDEMAND_H
#define EXECDEMAND_H

#include "executor/execdesc.h"

/* The node will be called until it has no more rows. */
#define DEMAND_ALL		PG_INT64_MAX

/* One call of ExecutorRun() */
typedef struct ExecDemandRun
{
	QueryDesc  *query;
	uint64		count;			/* the most rows that it returns, or 0 */
	struct ExecDemandRun *outer;	/* the call that it lies within */
	struct UpdateAhead *update; /* private to execUpdateAhead.c */
} ExecDemandRun;

/* The innermost call that is under way, or NULL */
extern PGDLLIMPORT ExecDemandRun *ExecCurrentRun;

extern int64 ExecNodeDemand(PlanState *node);
extern int64 ExecScanDemand(struct IndexScanDescData *scan);

#endif							/* EXECDEMAND_H */

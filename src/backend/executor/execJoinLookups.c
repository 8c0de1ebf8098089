/*-------------------------------------------------------------------------
 *
 * execJoinLookups.c
 *	  Works out which index lookups an outer row of a nested loop will cause.
 *
 * The inner side of a join has "targets": the B-tree scans that it begins with, and
 * whose keys come from the outer row.  There is one, or one for each partition.  We
 * set the join's parameters as the join will, and evaluate copies of those keys.
 *
 * If the inner side is just that scan, the keys are the first thing that it
 * evaluates.  Their error would then be the join's next, so they may fail.  In any
 * other case they might never be evaluated, so they must be unable to fail.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/executor/execJoinLookups.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/nbtpeek.h"
#include "executor/execDemand.h"
#include "executor/execEarly.h"
#include "executor/execJoinAhead.h"
#include "executor/nodeIndexscan.h"
#include "storage/bufscale_readahead.h"
#include "storage/bufscale_registry.h"

typedef struct JoinTarget
{
	BTLookup	model;			/* "index" is NULL if this is no target */
	Relation	heap;
	ScanKey		keys;
	int			nkeys;
	IndexRuntimeKeyInfo *runtime_keys;
	int			nruntime_keys;
} JoinTarget;

struct JoinTargets
{
	NestLoopState *join;
	PlanState  *inner;			/* the scan, or an Append of them */
	MemoizeState *memoize;		/* above it, or NULL */
	PartitionPruneState *pruning;	/* how an Append chooses scans, or NULL */
	int64		demand;			/* on "inner", for each outer row */
	int			count;
	JoinTarget	targets[FLEXIBLE_ARRAY_MEMBER];
};

static void
set_keys(JoinTarget *target, ScanKey keys, int nkeys,
		 IndexRuntimeKeyInfo *runtime_keys, int nruntime_keys)
{
	target->keys = keys;
	target->nkeys = nkeys;
	target->runtime_keys = runtime_keys;
	target->nruntime_keys = nruntime_keys;
}

/* Fill in a target, and return whether the node is one. */
static bool
describe_scan(JoinTarget *target, PlanState *node, bool may_fail)
{
	PlanState  *scan = IsA(node, BitmapHeapScanState) ? outerPlanState(node) : node;
	Relation	index;

	if (IsA(scan, IndexScanState))
	{
		IndexScanState *s = (IndexScanState *) scan;

		index = s->iss_RelationDesc;
		set_keys(target, s->iss_ScanKeys, s->iss_NumScanKeys,
				 s->iss_RuntimeKeys, s->iss_NumRuntimeKeys);
		target->model.dir = ((IndexScan *) scan->plan)->indexorderdir;
	}
	else if (IsA(scan, IndexOnlyScanState))
	{
		IndexOnlyScanState *s = (IndexOnlyScanState *) scan;

		index = s->ioss_RelationDesc;
		set_keys(target, s->ioss_ScanKeys, s->ioss_NumScanKeys,
				 s->ioss_RuntimeKeys, s->ioss_NumRuntimeKeys);
		target->model.dir = ((IndexOnlyScan *) scan->plan)->indexorderdir;
		target->model.index_only = true;
	}
	else if (IsA(scan, BitmapIndexScanState))
	{
		BitmapIndexScanState *s = (BitmapIndexScanState *) scan;

		index = s->biss_RelationDesc;
		set_keys(target, s->biss_ScanKeys, s->biss_NumScanKeys,
				 s->biss_RuntimeKeys, s->biss_NumRuntimeKeys);
		target->model.dir = ForwardScanDirection;
	}
	else
		return false;

	if (target->nruntime_keys == 0 || index->rd_rel->relam != BTREE_AM_OID ||
		node->initPlan != NIL)
		return false;

	for (int i = 0; i < target->nkeys; i++)
	{
		if (target->keys[i].sk_flags & SK_ROW_HEADER)
			return false;
	}
	for (int i = 0; i < target->nruntime_keys; i++)
	{
		if (!ExecExprMayRunEarly((Node *) target->runtime_keys[i].key_expr->expr,
								 node->state, may_fail))
			return false;
	}

	target->model.index = index;
	target->heap = ((ScanState *) node)->ss_currentRelation;
	return true;
}

/* Return the child that a node of the inner side calls first, or NULL. */
static PlanState *
first_child(PlanState *node)
{
	/* What an init plan makes of the outer row is not known until it runs. */
	if (node->initPlan != NIL)
		return NULL;

	switch (nodeTag(node))
	{
		case T_AggState:
		case T_IncrementalSortState:
		case T_LimitState:
		case T_MemoizeState:
		case T_NestLoopState:
		case T_SortState:
		case T_UniqueState:
			return outerPlanState(node);
		case T_ResultState:
			return ((ResultState *) node)->resconstantqual == NULL ? outerPlanState(node) : NULL;
		case T_SubqueryScanState:
			return ((SubqueryScanState *) node)->subplan;
		default:
			return NULL;
	}
}

/*
 * Return the targets of a join, or NULL if it has none.
 */
JoinTargets *
ExecJoinFindTargets(NestLoopState *join)
{
	PlanState  *inner = innerPlanState(join);
	MemoizeState *memoize = IsA(inner, MemoizeState) ? (MemoizeState *) inner : NULL;
	PartitionPruneState *pruning = NULL;
	PlanState **scans = &inner;
	int			count = 1;
	JoinTargets *result;
	bool		any = false;

	if (((NestLoop *) join->js.ps.plan)->nestParams == NIL)
		return NULL;

	for (PlanState *child; (child = first_child(inner)) != NULL;)
		inner = child;

	if (IsA(inner, AppendState) && inner->initPlan == NIL)
	{
		AppendState *append = (AppendState *) inner;

		scans = append->appendplans;
		count = append->as_nplans;
		if (append->as_prune_state != NULL && append->as_prune_state->do_exec_prune)
			pruning = append->as_prune_state;
		if (!ExecPruningMayRunEarly(pruning, inner->state, false))
			return NULL;
	}

	result = palloc0(offsetof(JoinTargets, targets) + count * sizeof(JoinTarget));
	result->join = join;
	result->inner = inner;
	result->memoize = memoize;
	result->pruning = pruning;
	result->count = count;
	for (int i = 0; i < count; i++)
		any |= describe_scan(&result->targets[i], scans[i], scans[i] == innerPlanState(join));
	return any ? result : NULL;
}

/*
 * Prepare for a batch of lookups, and return how many it may have.  That is 0 if
 * the inner side does not make us wait.
 */
int
ExecJoinBeginLookups(JoinTargets *targets)
{
	MemoizeState *memoize = targets->memoize;
	int			chunk = READ_AHEAD_MAX_CHUNK;
	bool		due = false;

	for (int i = 0; i < targets->count; i++)
	{
		JoinTarget *target = &targets->targets[i];

		if (target->model.index != NULL &&
			(ReadAheadIsDue(target->model.index) || ReadAheadIsDue(target->heap)))
		{
			ReadAheadSpend(target->model.index, READ_AHEAD_SEARCH_COST);
			ReadAheadSpend(target->heap, READ_AHEAD_SEARCH_COST);
			due = true;
		}
	}
	if (!due)
		return 0;

	/* After a rescan, to evaluate a key might run an init plan. */
	for (int i = -1; (i = bms_next_member(targets->inner->plan->extParam, i)) >= 0;)
	{
		if (targets->inner->state->es_param_exec_vals[i].execPlan != NULL)
			return 0;
	}

	/*
	 * A key that has been memoized needs no page.  We cannot tell which those
	 * are, and that matters once their pages may have left the pool.
	 */
	if (memoize != NULL && memoize->stats.cache_hits > memoize->stats.cache_misses / 3 &&
		memoize->stats.cache_misses > BufferPoolActiveSize() / 4)
		return 0;

	for (int i = 0; i < targets->count; i++)
	{
		JoinTarget *target = &targets->targets[i];

		if (target->model.index == NULL)
			continue;
		chunk = Min(chunk, ReadAheadChunk(target->model.index));
		target->model.heap = ReadAheadChunk(target->heap) > 0 ? target->heap : NULL;
	}

	targets->demand = ExecNodeDemand(targets->inner);
	return 2 * chunk;
}

/* Work out the lookup for the present parameters.  Returns false if none. */
static bool
make_lookup(JoinTarget *target, ExprContext *econtext, BTLookup *lookup)
{
	ScanKey		keys;

	if (target->model.index == NULL)
		return false;

	keys = palloc_array(ScanKeyData, target->nkeys);
	memcpy(keys, target->keys, target->nkeys * sizeof(ScanKeyData));
	for (int i = 0; i < target->nruntime_keys; i++)
	{
		IndexRuntimeKeyInfo info = target->runtime_keys[i];

		info.scan_key = keys + (info.scan_key - target->keys);
		ExecIndexEvalRuntimeKeys(econtext, &info, 1);
	}

	*lookup = target->model;
	return _bt_make_range(lookup->index, keys, target->nkeys, &lookup->range) &&
		lookup->range.tight;
}

/*
 * Store up to so many lookups for an outer row, and return their number.  They
 * point into the row, and into the per-tuple memory of econtext.  The inner side
 * must be between two scans, since this changes its parameters.
 */
int
ExecJoinAddLookups(JoinTargets *targets, TupleTableSlot *row, ExprContext *econtext,
				   BTLookup *lookups, int room)
{
	MemoryContext old_context = MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
	Bitmapset  *scans;
	int			count = 0;

	Assert(targets->join->nl_NeedNewOuter);

	foreach_node(NestLoopParam, param, ((NestLoop *) targets->join->js.ps.plan)->nestParams)
	{
		ParamExecData *value = &econtext->ecxt_param_exec_vals[param->paramno];

		value->value = slot_getattr(row, param->paramval->varattno, &value->isnull);
	}

	if (targets->pruning != NULL)
		scans = ExecFindMatchingSubPlans(targets->pruning, false, NULL);
	else
		scans = bms_add_range(NULL, 0, targets->count - 1);

	/* A later partition is scanned only if the earlier ones were not enough. */
	for (int i = -1; count < room && (i = bms_next_member(scans, i)) >= 0;)
	{
		if (make_lookup(&targets->targets[i], econtext, &lookups[count]))
			lookups[count++].demand = targets->demand;
		if (targets->demand != DEMAND_ALL)
			break;
	}

	MemoryContextSwitchTo(old_context);
	return count;
}

/*-------------------------------------------------------------------------
 *
 * execDemand.c
 *	  Works out how many more rows a running query is sure to ask of a node.
 *
 * To read ahead pays only for rows that will be wanted.  A node does not know
 * that, since its parent may stop calling it at any time.  But the plan often
 * tells: a sort takes all rows of its input, and LIMIT 50 takes fifty.
 *
 * The "demand" on a node that is running is the number of calls that it is sure to
 * get from now on, counting the present one, unless it runs out of rows or the
 * query fails.  We find it by going down from the top of the plan.
 *
 * NEVER TOO HIGH: callers may do at once what so many calls would do.  So for a
 * node that we know nothing about, the demand on its children is 1.  All those
 * calls come within the present ExecutorRun(), and before any rescan.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/executor/execDemand.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/relscan.h"
#include "executor/execDemand.h"
#include "executor/execJoinAhead.h"
#include "nodes/nodeFuncs.h"

typedef struct DemandSearch
{
	const void *target;			/* a node, or the descriptor of its index scan */
	PlanState  *parent;			/* of the node being visited; NULL at the top */
	int64		demand;			/* on that parent; in the end, on the target */
} DemandSearch;

ExecDemandRun *ExecCurrentRun = NULL;

static int64
demand_below_limit(LimitState *limit, int64 demand)
{
	int64		to_skip = Max(limit->offset - limit->position, 0);

	if (!ScanDirectionIsForward(limit->ps.state->es_direction))
		return 1;
	if (!limit->noCount)
		demand = Min(demand, limit->count - Max(limit->position - limit->offset, 0));
	return demand > DEMAND_ALL - to_skip ? DEMAND_ALL : demand + to_skip;
}

static int64
demand_below_nested_loop(NestLoopState *join, PlanState *child, int64 demand)
{
	bool		one_for_one = join->js.single_match || join->js.jointype == JOIN_ANTI;

	if (child == innerPlanState(join))
		return one_for_one ? 1 : demand;
	if (demand == DEMAND_ALL)
		return DEMAND_ALL;

	/* The rows in its queue will meet a part of the demand. */
	demand -= ExecJoinAheadQueued(join);

	return one_for_one ? demand : 1;
}

/* If the child is one of these subplans, return the demand on it, and else 0. */
static int64
demand_on_subplan(List *subplans, PlanState *child)
{
	foreach_node(SubPlanState, state, subplans)
	{
		if (state->planstate == child)
			return state->subplan->useHashTable ||
				state->subplan->subLinkType == ARRAY_SUBLINK ? DEMAND_ALL : 1;
	}
	return 0;
}

/* Given the demand on a node, return that on a child; less than 1 means 1. */
static int64
demand_on_child(PlanState *node, PlanState *child, int64 demand)
{
	/* This is for a node that may stop only when its own parent does. */
	int64		all_or_one = demand == DEMAND_ALL ? DEMAND_ALL : 1;
	int64		on_subplan;

	if ((on_subplan = demand_on_subplan(node->initPlan, child)) > 0 ||
		(on_subplan = demand_on_subplan(node->subPlan, child)) > 0)
		return on_subplan;

	switch (nodeTag(node))
	{
			/* These take all their input at once. */
		case T_HashState:
		case T_SortState:
			return DEMAND_ALL;

			/* These need a new row for each that they return. */
		case T_LockRowsState:
		case T_MaterialState:
		case T_MemoizeState:
		case T_ResultState:
		case T_SubqueryScanState:
		case T_UniqueState:
			return demand;

			/* These may return rows without calling this child. */
		case T_GatherMergeState:
		case T_GatherState:
		case T_GroupState:
		case T_IncrementalSortState:
		case T_MergeAppendState:
		case T_ProjectSetState:
			return all_or_one;

		case T_AggState:
			return ((Agg *) node->plan)->aggstrategy == AGG_PLAIN ||
				((Agg *) node->plan)->aggstrategy == AGG_HASHED ? DEMAND_ALL : all_or_one;
		case T_AppendState:
			return ((AppendState *) node)->as_nasyncplans == 0 ? demand : all_or_one;
		case T_HashJoinState:
			/* If the hash table turns out empty, one outer row was enough. */
			return ((HashJoinState *) node)->hj_HashTable != NULL ? all_or_one : 1;
		case T_LimitState:
			return demand_below_limit((LimitState *) node, demand);
		case T_ModifyTableState:
			return ((ModifyTable *) node->plan)->returningLists == NIL ? DEMAND_ALL : all_or_one;
		case T_NestLoopState:
			return demand_below_nested_loop((NestLoopState *) node, child, demand);
		case T_WindowAggState:
			return ((WindowAgg *) node->plan)->runCondition == NIL ? all_or_one : 1;
		default:
			return 1;
	}
}

static bool
is_target(PlanState *node, const void *target)
{
	return node == target ||
		(IsA(node, IndexScanState) && ((IndexScanState *) node)->iss_ScanDesc == target) ||
		(IsA(node, IndexOnlyScanState) && ((IndexOnlyScanState *) node)->ioss_ScanDesc == target);
}

static bool
search_walker(PlanState *node, DemandSearch *search)
{
	DemandSearch above = *search;

	if (above.parent != NULL)
		search->demand = demand_on_child(above.parent, node, above.demand);
	search->demand = Max(search->demand, 1);
	search->parent = node;

	if (is_target(node, search->target) || planstate_tree_walker(node, search_walker, search))
		return true;

	*search = above;
	return false;
}

static int64
find_demand(const void *target)
{
	ExecDemandRun *run = ExecCurrentRun;
	DemandSearch search = {target, NULL, 1};

	if (run == NULL)
		return 1;

	/* The leader of a parallel query may stop listening at any time. */
	if (run->query->dest->mydest == DestTupleQueue)
		search.demand = 1;
	else if (run->count == 0)
		search.demand = DEMAND_ALL;
	else if (run->query->operation == CMD_SELECT)
		search.demand = Min(run->count - run->query->estate->es_processed, DEMAND_ALL - 1);

	/* The nodes of an EvalPlanQual recheck are not in this tree. */
	return search_walker(run->query->planstate, &search) ? search.demand : 1;
}

int64
ExecNodeDemand(PlanState *node)
{
	return find_demand(node);
}

/* Likewise for an index scan, which need not belong to any plan. */
int64
ExecScanDemand(struct IndexScanDescData *scan)
{
	/* A scan that fills a bitmap has no table, and always goes to its end. */
	return scan->heapRelation == NULL ? DEMAND_ALL : find_demand(scan);
}

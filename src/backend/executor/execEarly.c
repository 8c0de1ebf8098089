/*-------------------------------------------------------------------------
 *
 * execEarly.c
 *	  Tells whether anybody could notice if a part of a plan ran sooner.
 *
 * Work is "pure" if it has no effect but its result or an error, and if that result
 * does not depend on what the rest of the query has done by then.  Reading tables
 * under the query's snapshot is pure, and so are built-in functions that are
 * immutable.  A stable one may depend on a setting, so we accept only those on
 * dates and times, and only if nothing in the query can change a setting.  Of a
 * user's function we could not say what state its error leaves behind.  Nor do we
 * trust a kind of node that is not listed here.
 *
 * A node that has read all its input does not do so again before it is rescanned.
 * So what lies below it need not be pure, unless the part in question can rescan it.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/executor/execEarly.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "catalog/catalog.h"
#include "catalog/pg_am_d.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type_d.h"
#include "executor/execDemand.h"
#include "executor/execEarly.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

typedef struct ExprPurity
{
	EState	   *estate;
	bool		may_fail;
} ExprPurity;

/*
 * Might a built-in function do more than compute, if it takes or returns this?
 * Through a record or a user's type it can reach the user's functions, and text
 * search sends notices.
 */
static bool
type_is_impure(Node *node, void *context)
{
	Oid			type;

	if (node == NULL || IsA(node, List))
		return expression_tree_walker(node, type_is_impure, context);

	type = exprType(node);
	return type == RECORDOID || type == RECORDARRAYOID || type == REGCONFIGOID ||
		type == TSQUERYOID || (type >= FirstNormalObjectId && !type_is_enum(type));
}

/* Might an expression check a domain, and so call whatever the check does? */
static bool
domain_walker(Node *node, void *context)
{
	return node != NULL &&
		(IsA(node, CoerceToDomain) || IsA(node, JsonExpr) ||
		 ((IsA(node, CoerceViaIO) || IsA(node, FuncExpr)) && type_is_impure(node, NULL)) ||
		 expression_tree_walker(node, domain_walker, context));
}

static bool
may_have_effect(void *expr)
{
	return contain_volatile_functions(expr) || domain_walker(expr, NULL);
}

static bool
effect_walker(PlanState *node, void *context)
{
	Plan	   *plan = node->plan;
	void	   *other = NULL;

	switch (nodeTag(plan))
	{
		case T_CustomScan:
		case T_ForeignScan:
		case T_ModifyTable:
		case T_SampleScan:
		case T_TableFuncScan:
		case T_WindowAgg:
			return true;
		case T_FunctionScan:
			other = ((FunctionScan *) plan)->functions;
			break;
		case T_HashJoin:
		case T_MergeJoin:
		case T_NestLoop:
			other = ((Join *) plan)->joinqual;
			break;
		case T_Limit:
			if (may_have_effect(((Limit *) plan)->limitOffset))
				return true;
			other = ((Limit *) plan)->limitCount;
			break;
		case T_Result:
			other = ((Result *) plan)->resconstantqual;
			break;
		case T_ValuesScan:
			other = ((ValuesScan *) plan)->values_lists;
			break;
		default:
			break;
	}
	return may_have_effect(plan->targetlist) || may_have_effect(plan->qual) ||
		may_have_effect(other) || planstate_tree_walker(node, effect_walker, context);
}

/* Will the settings stay as they are while the running query returns rows? */
static bool
settings_are_fixed(void)
{
	/* A plan has such items if it calls a user's function. */
	return ExecCurrentRun != NULL && ExecCurrentRun->query->plannedstmt->invalItems == NIL &&
		!effect_walker(ExecCurrentRun->query->planstate, NULL);
}

static bool
concerns_time(Form_pg_proc proc)
{
	bool		result = false;

	for (int i = 0; i < proc->pronargs; i++)
		result |= proc->proargtypes.values[i] == TIMESTAMPTZOID ||
			proc->proargtypes.values[i] == TIMESTAMPOID || proc->proargtypes.values[i] == DATEOID;
	return result;
}

static bool
function_is_impure(Oid function, void *context)
{
	HeapTuple	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Form_pg_proc proc;
	bool		pure;

	if (!HeapTupleIsValid(tuple))
		return true;
	proc = (Form_pg_proc) GETSTRUCT(tuple);

	pure = function < FirstNormalObjectId && proc->prolang == INTERNALlanguageId &&
		(proc->proleakproof || ((ExprPurity *) context)->may_fail);

	/* The form of text may depend on a setting, whatever the catalog says. */
	if (proc->provolatile == PROVOLATILE_IMMUTABLE)
		pure = pure && ((proc->prorettype != CSTRINGOID && function != F_QUOTE_IDENT) ||
						settings_are_fixed());
	else
		pure = pure && proc->provolatile == PROVOLATILE_STABLE &&
			(function == F_NOW || (concerns_time(proc) && settings_are_fixed()));

	ReleaseSysCache(tuple);
	return !pure;
}

static bool
impure_walker(Node *node, ExprPurity *context)
{
	if (node == NULL)
		return false;

	switch (nodeTag(node))
	{
		case T_Var:
			/* Columns such as xmax change when the query locks the row. */
			return ((Var *) node)->varattno < SelfItemPointerAttributeNumber &&
				((Var *) node)->varattno != TableOidAttributeNumber;

		case T_Param:
			/* To evaluate it might run an init plan. */
			return ((Param *) node)->paramkind == PARAM_EXEC &&
				context->estate->es_param_exec_vals[((Param *) node)->paramid].execPlan != NULL;

		case T_SQLValueFunction:
			return ((SQLValueFunction *) node)->type == NAMEOID || !settings_are_fixed();

			/* These only pass values on. */
		case T_BoolExpr:
		case T_BooleanTest:
		case T_CaseExpr:
		case T_CaseTestExpr:
		case T_CoalesceExpr:
		case T_Const:
		case T_List:
		case T_NullTest:
		case T_PartitionPruneStepCombine:
		case T_PartitionPruneStepOp:
		case T_RangeTblFunction:
		case T_RelabelType:
		case T_TargetEntry:
			return expression_tree_walker(node, impure_walker, context);

			/* These fail only in the functions that they name. */
		case T_FuncExpr:
		case T_OpExpr:
			break;

		case T_ArrayCoerceExpr:
		case T_ArrayExpr:
		case T_CoerceViaIO:
		case T_DistinctExpr:
		case T_MinMaxExpr:
		case T_NullIfExpr:
		case T_RowCompareExpr:
		case T_ScalarArrayOpExpr:
		case T_SubscriptingRef:
			if (!context->may_fail)
				return true;
			break;

		default:
			return true;
	}
	return check_functions_in_node(node, function_is_impure, context) ||
		type_is_impure(node, NULL) || expression_tree_walker(node, type_is_impure, NULL) ||
		expression_tree_walker(node, impure_walker, context);
}

/*
 * Is an expression pure?  Unless may_fail is true, it must raise no error either.
 */
bool
ExecExprMayRunEarly(Node *expr, EState *estate, bool may_fail)
{
	ExprPurity	context = {estate, may_fail};

	return !impure_walker(expr, &context);
}

/* Likewise for the choice of partitions, which may be NULL. */
bool
ExecPruningMayRunEarly(PartitionPruneState *pruning, EState *estate, bool may_fail)
{
	for (int i = 0; pruning != NULL && i < pruning->num_partprunedata; i++)
	{
		PartitionPruningData *table = pruning->partprunedata[i];

		for (int j = 0; j < table->num_partrelprunedata; j++)
		{
			PartitionedRelPruningData *level = &table->partrelprunedata[j];
			ExprPurity	context = {estate, true};

			if (level->exec_pruning_steps == NIL)
				continue;
			if (!ExecExprMayRunEarly((Node *) level->exec_pruning_steps, estate, may_fail))
				return false;
			for (int k = 0; k < level->exec_context.partnatts; k++)
			{
				if (function_is_impure(level->exec_context.partsupfunc[k].fn_oid, &context))
					return false;
			}
		}
	}
	return true;
}

static inline bool
is_pure(PlanState *node, void *expr)
{
	return ExecExprMayRunEarly(expr, node->state, true);
}

/* Sequences and some catalogs are changed in place. */
static inline bool
obeys_snapshot(Relation rel)
{
	return rel->rd_rel->relkind != RELKIND_SEQUENCE && !IsCatalogRelation(rel);
}

/* Does a built-in operator on this type call no other?  One on arrays would. */
static inline bool
is_scalar(Oid type)
{
	return type == ANYENUMOID || get_typtype(type) != TYPTYPE_PSEUDO;
}

/* The operators by which a node sorts, groups or hashes its rows */
static bool
operators_are_pure(const Oid *operators, int count)
{
	for (int i = 0; i < count; i++)
	{
		Oid			left;
		Oid			right;

		op_input_types(operators[i], &left, &right);
		if (operators[i] >= FirstNormalObjectId || !is_scalar(left))
			return false;
	}
	return true;
}

/* A B-tree scan that is under way has evaluated its keys, and only compares. */
static bool
index_is_pure(PlanState *node, Relation index, bool under_way, List *quals, List *order)
{
	bool		only_compares = under_way && index->rd_rel->relam == BTREE_AM_OID;

	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		if (index->rd_opfamily[i] >= FirstNormalObjectId || !is_scalar(index->rd_opcintype[i]))
			return false;
	}
	return obeys_snapshot(index) &&
		(only_compares || (is_pure(node, quals) && is_pure(node, order)));
}

static bool plan_is_pure(PlanState *node, bool settled, bool *parallel);

static bool
plans_are_pure(PlanState **nodes, int count, bool settled, bool *parallel)
{
	for (int i = 0; i < count; i++)
	{
		if (!plan_is_pure(nodes[i], settled, parallel))
			return false;
	}
	return true;
}

/* "settled" says that the node will not be rescanned. */
static bool
plan_is_pure(PlanState *node, bool settled, bool *parallel)
{
	Plan	   *plan = node->plan;
	PlanState  *outer = outerPlanState(node);
	PlanState  *inner = innerPlanState(node);

	check_stack_depth();

	settled &= node->chgParam == NULL;
	*parallel |= plan->parallel_aware;

	/* A rescan would make an init plan run again. */
	if (node->subPlan != NIL || (node->initPlan != NIL && !settled) ||
		!is_pure(node, plan->targetlist) || !is_pure(node, plan->qual))
		return false;

	switch (nodeTag(node))
	{
		case T_SeqScanState:
			return obeys_snapshot(((ScanState *) node)->ss_currentRelation);
		case T_IndexScanState:
			return index_is_pure(node, ((IndexScanState *) node)->iss_RelationDesc,
								 settled && ((IndexScanState *) node)->iss_RuntimeKeysReady,
								 ((IndexScan *) plan)->indexqualorig,
								 ((IndexScan *) plan)->indexorderbyorig);
		case T_IndexOnlyScanState:
			return index_is_pure(node, ((IndexOnlyScanState *) node)->ioss_RelationDesc,
								 settled && ((IndexOnlyScanState *) node)->ioss_RuntimeKeysReady,
								 ((IndexOnlyScan *) plan)->recheckqual,
								 ((IndexOnlyScan *) plan)->indexorderby);
		case T_BitmapHeapScanState:
			return obeys_snapshot(((ScanState *) node)->ss_currentRelation) &&
				is_pure(node, ((BitmapHeapScan *) plan)->bitmapqualorig) &&
				plan_is_pure(outer, settled, parallel);
		case T_BitmapIndexScanState:
			return is_pure(node, ((BitmapIndexScan *) plan)->indexqualorig);
		case T_BitmapAndState:
			return plans_are_pure(((BitmapAndState *) node)->bitmapplans,
								  ((BitmapAndState *) node)->nplans, settled, parallel);
		case T_BitmapOrState:
			return plans_are_pure(((BitmapOrState *) node)->bitmapplans,
								  ((BitmapOrState *) node)->nplans, settled, parallel);
		case T_ValuesScanState:
			return is_pure(node, ((ValuesScan *) plan)->values_lists);
		case T_FunctionScanState:
			/* It calls all its functions for its first row. */
			return (settled && ((FunctionScanState *) node)->ordinal > 0) ||
				is_pure(node, ((FunctionScan *) plan)->functions);
		case T_SubqueryScanState:
			return plan_is_pure(((SubqueryScanState *) node)->subplan, settled, parallel);

		case T_AppendState:
			return ExecPruningMayRunEarly(((AppendState *) node)->as_prune_state, node->state, true) &&
				plans_are_pure(((AppendState *) node)->appendplans,
							   ((AppendState *) node)->as_nplans, settled, parallel);
		case T_MergeAppendState:
			return operators_are_pure(((MergeAppend *) plan)->sortOperators, ((MergeAppend *) plan)->numCols) &&
				ExecPruningMayRunEarly(((MergeAppendState *) node)->ms_prune_state, node->state, true) &&
				plans_are_pure(((MergeAppendState *) node)->mergeplans,
							   ((MergeAppendState *) node)->ms_nplans, settled, parallel);

		case T_NestLoopState:
			return is_pure(node, ((Join *) plan)->joinqual) &&
				plan_is_pure(outer, settled, parallel) && plan_is_pure(inner, false, parallel);
		case T_MergeJoinState:
			return is_pure(node, ((Join *) plan)->joinqual) &&
				is_pure(node, ((MergeJoin *) plan)->mergeclauses) &&
				plan_is_pure(outer, settled, parallel) && plan_is_pure(inner, settled, parallel);
		case T_HashJoinState:
			return is_pure(node, ((Join *) plan)->joinqual) &&
				is_pure(node, ((HashJoin *) plan)->hashclauses) &&
				plan_is_pure(outer, settled, parallel) &&
				((settled && ((HashJoinState *) node)->hj_HashTable != NULL) ||
				 plan_is_pure(inner, settled, parallel));

		case T_SortState:
		case T_IncrementalSortState:
			return (settled && IsA(node, SortState) && ((SortState *) node)->sort_Done) ||
				(operators_are_pure(((Sort *) plan)->sortOperators, ((Sort *) plan)->numCols) &&
				 plan_is_pure(outer, settled, parallel));
		case T_AggState:
			return operators_are_pure(((Agg *) plan)->grpOperators, ((Agg *) plan)->numCols) &&
				((Agg *) plan)->groupingSets == NIL &&
				((settled && ((AggState *) node)->table_filled) || plan_is_pure(outer, settled, parallel));
		case T_UniqueState:
			return operators_are_pure(((Unique *) plan)->uniqOperators, ((Unique *) plan)->numCols) &&
				plan_is_pure(outer, settled, parallel);
		case T_LimitState:
			return operators_are_pure(((Limit *) plan)->uniqOperators, ((Limit *) plan)->uniqNumCols) &&
				is_pure(node, ((Limit *) plan)->limitOffset) &&
				is_pure(node, ((Limit *) plan)->limitCount) && plan_is_pure(outer, settled, parallel);
		case T_MemoizeState:
			return operators_are_pure(((Memoize *) plan)->hashOperators, ((Memoize *) plan)->numKeys) &&
				is_pure(node, ((Memoize *) plan)->param_exprs) && plan_is_pure(outer, false, parallel);
		case T_ResultState:
			return is_pure(node, ((Result *) plan)->resconstantqual) &&
				(outer == NULL || plan_is_pure(outer, settled, parallel));
		case T_HashState:
		case T_MaterialState:
		case T_ProjectSetState:
			return plan_is_pure(outer, settled, parallel);

		default:
			return false;
	}
}

/*
 * Is all pure that further calls of a node will do, until the caller rescans it?
 * Sets *parallel if it may share its rows with other processes.
 */
bool
ExecPlanMayRunEarly(PlanState *node, bool *parallel)
{
	return plan_is_pure(node, true, parallel);
}

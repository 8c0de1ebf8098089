/*-------------------------------------------------------------------------
 *
 * execUpdateAhead.c
 *	  Reads ahead the leaves in which an UPDATE will enter its new rows.
 *
 * An update that is not HOT adds an entry to every index of the table.  For rows
 * that one index has found, the leaves of the others are scattered, and the update
 * would wait for each.  But in an index whose columns it does not set, the new
 * entry goes beside the old one.  So we look at the rows that the scan comes to
 * next, in private copies of their pages, and look their old keys up.
 *
 * We do that only if every row of the scan is updated, and for a row only if its
 * update is unlikely to be HOT.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/executor/execUpdateAhead.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/nbtpeek.h"
#include "access/relscan.h"
#include "access/transam.h"
#include "executor/execDemand.h"
#include "executor/execUpdateAhead.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"
#include "varatt.h"

/* Does a node return all rows of this scan? */
static bool
passes_on_scan(PlanState *node, void *scan)
{
	if (IsA(node, AppendState))
		return planstate_tree_walker(node, passes_on_scan, scan);
	return IsA(node, IndexScanState) && ((IndexScanState *) node)->iss_ScanDesc == scan &&
		node->qual == NULL;
}

/* If the running query updates all rows of a scan, return where. */
static ResultRelInfo *
find_target(IndexScanDesc scan)
{
	ModifyTableState *update;

	if (ExecCurrentRun == NULL || !IsA(ExecCurrentRun->query->planstate, ModifyTableState))
		return NULL;
	update = (ModifyTableState *) ExecCurrentRun->query->planstate;
	if (update->operation != CMD_UPDATE || !passes_on_scan(outerPlanState(update), scan))
		return NULL;

	for (int i = 0; i < update->mt_nrels; i++)
	{
		if (update->resultRelInfo[i].ri_RelationDesc == scan->heapRelation)
			return &update->resultRelInfo[i];
	}
	return NULL;
}

/*
 * Return the indexes to read ahead in, and set *never_hot if the update sets a
 * column of another.  We can tell once a row has been updated.
 */
static List *
choose_indexes(ResultRelInfo *target, Relation scanned, bool *never_hot)
{
	Bitmapset  *set;
	List	   *indexes = NIL;

	/*
	 * Before the first row, to work out generated columns might raise an
	 * error.
	 */
	if (target->ri_NumIndices == 0)
		return NIL;
	set = ExecGetAllUpdatedCols(target, ExecCurrentRun->query->estate);

	for (int i = 0; i < target->ri_NumIndices; i++)
	{
		Relation	index = target->ri_IndexRelationDescs[i];
		IndexInfo  *info = target->ri_IndexRelationInfo[i];
		bool		changes = false;

		if (index->rd_rel->relam != BTREE_AM_OID)
			continue;
		for (int j = 0; j < info->ii_NumIndexAttrs; j++)
			changes |= bms_is_member(info->ii_IndexAttrNumbers[j] - FirstLowInvalidHeapAttributeNumber, set);
		*never_hot |= changes;

		if (!changes && index != scanned && info->ii_ReadyForInserts &&
			info->ii_Expressions == NIL && info->ii_Predicate == NIL &&
			ReadAheadIsDue(index) && ReadAheadChunk(index) > 0)
			indexes = lappend(indexes, index);
	}
	return indexes;
}

/* Find the row that a TID leads to in a copy of its page, if it was committed. */
static bool
find_row(Page page, OffsetNumber offset, HeapTuple row)
{
	ItemId		lp;
	TransactionId xmin;

	if (offset > PageGetMaxOffsetNumber(page))
		return false;
	lp = PageGetItemId(page, offset);
	if (ItemIdIsRedirected(lp))
		lp = PageGetItemId(page, ItemIdGetRedirect(lp));
	if (!ItemIdIsNormal(lp))
		return false;

	row->t_data = (HeapTupleHeader) PageGetItem(page, lp);
	row->t_len = ItemIdGetLength(lp);

	/* The row of a transaction that aborted may not even have our columns. */
	xmin = HeapTupleHeaderGetRawXmin(row->t_data);
	return HeapTupleHeaderXminCommitted(row->t_data) ||
		(!HeapTupleHeaderXminInvalid(row->t_data) && TransactionIdIsNormal(xmin) &&
		 TransactionIdDidCommit(xmin));
}

/* Describe the lookup of a row's key.  A new entry goes after its equals. */
static bool
make_lookup(Relation heap, HeapTuple row, Relation index, BTLookup *lookup)
{
	ScanKeyData keys[INDEX_MAX_KEYS];
	int			nkeys = IndexRelationGetNumberOfKeyAttributes(index);

	for (int i = 0; i < nkeys; i++)
	{
		AttrNumber	column = index->rd_index->indkey.values[i];
		bool		isnull;
		Datum		value = heap_getattr(row, column, RelationGetDescr(heap), &isnull);

		/* The row may be dead, and its TOAST gone. */
		if (!isnull && TupleDescCompactAttr(RelationGetDescr(heap), column - 1)->attlen == -1 &&
			VARATT_IS_EXTERNAL(DatumGetPointer(value)))
			return false;

		ScanKeyEntryInitialize(&keys[i], SK_ISNULL | SK_SEARCHNULL, i + 1, BTEqualStrategyNumber,
							   InvalidOid, index->rd_indcollation[i], InvalidOid, value);
		if (!isnull)
			keys[i].sk_flags = 0;
	}

	memset(lookup, 0, sizeof(*lookup));
	lookup->index = index;
	lookup->dir = BackwardScanDirection;
	return _bt_make_range(index, keys, nkeys, &lookup->range);
}

static void
hint_leaves(ResultRelInfo *target, IndexScanDesc scan, const ItemPointerData *tids, int ntids,
			ReadAheadHistory *history)
{
	bool		never_hot = false;
	List	   *indexes = choose_indexes(target, scan->indexRelation, &never_hot);
	BTLookup   *lookups = palloc_array(BTLookup, ntids * list_length(indexes));
	int			nlookups = 0;

	for (int i = 0; indexes != NIL && i < ntids; i++)
	{
		Page		page = palloc(BLCKSZ);
		HeapTupleData row = {.t_self = tids[i]};

		if (!ReadAheadCopyPage(scan->heapRelation, ItemPointerGetBlockNumber(&tids[i]), page) ||
			!find_row(page, ItemPointerGetOffsetNumber(&tids[i]), &row))
			continue;

		/* The scan will prune the page, which is likely to make room. */
		if (!never_hot && (PageGetHeapFreeSpace(page) >= MAXALIGN(row.t_len) ||
						   TransactionIdIsValid(((PageHeader) page)->pd_prune_xid)))
			continue;

		foreach_ptr(RelationData, index, indexes)
			nlookups += make_lookup(scan->heapRelation, &row, index, &lookups[nlookups]);
	}

	if (nlookups > 0)
		(void) _bt_hint_lookups(lookups, nlookups, nlookups, history);
}

/*
 * A scan is about to return these rows, whose pages have had their hints.  This
 * may wait for those.
 */
void
ExecUpdateAhead(IndexScanDesc scan, const ItemPointerData *tids, int ntids,
				ReadAheadHistory *history)
{
	ResultRelInfo *target = find_target(scan);
	MemoryContext context;
	MemoryContext old_context;

	if (target == NULL)
		return;

	context = AllocSetContextCreate(CurrentMemoryContext, "update read ahead",
									ALLOCSET_DEFAULT_SIZES);
	old_context = MemoryContextSwitchTo(context);
	hint_leaves(target, scan, tids, ntids, history);
	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(context);
}

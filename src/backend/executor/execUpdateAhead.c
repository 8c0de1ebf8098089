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
 * We cannot know which of those rows will pass the query's conditions, or whether
 * their updates will be HOT.  So we go by what has become of the rows before them,
 * as the statistics count it.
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
#include "access/transam.h"
#include "executor/execDemand.h"
#include "executor/execUpdateAhead.h"
#include "executor/executor.h"
#include "pgstat.h"
#include "storage/bufscale_readahead.h"
#include "utils/memutils.h"
#include "varatt.h"

/* If the others are hinted in vain, we read half as much again as we need. */
#define MOST(part, whole)	(3 * (part) >= 2 * (whole))

/* What has happened since we were first told of rows of this table */
typedef struct UpdateAhead
{
	Relation	heap;
	int64		rows_seen;		/* that we expected the scan to return */
	int64		updated_before;
	int64		hot_before;
} UpdateAhead;

/* If the running query updates a table, return where. */
static ResultRelInfo *
find_target(Relation heap)
{
	ModifyTableState *update;

	if (ExecCurrentRun == NULL || !IsA(ExecCurrentRun->query->planstate, ModifyTableState))
		return NULL;

	update = (ModifyTableState *) ExecCurrentRun->query->planstate;
	for (int i = 0; update->operation == CMD_UPDATE && i < update->mt_nrels; i++)
	{
		if (update->resultRelInfo[i].ri_RelationDesc == heap)
			return &update->resultRelInfo[i];
	}
	return NULL;
}

/* Return our notes on a table, and how many updates it has had since, and HOT. */
static UpdateAhead *
updates_so_far(Relation heap, int64 *updated, int64 *hot)
{
	PgStat_TableStatus *counts = heap->pgstat_info;
	UpdateAhead *notes = ExecCurrentRun->update;

	*updated = counts != NULL && counts->trans != NULL ? counts->trans->tuples_updated : 0;
	*hot = counts != NULL ? counts->counts.tuples_hot_updated : 0;

	if (notes == NULL)
		notes = ExecCurrentRun->update =
			MemoryContextAllocZero(ExecCurrentRun->query->estate->es_query_cxt, sizeof(*notes));
	if (notes->heap != heap)
	{
		notes->heap = heap;
		notes->rows_seen = 0;
		notes->updated_before = *updated;
		notes->hot_before = *hot;
	}
	*updated -= notes->updated_before;
	*hot -= notes->hot_before;
	return notes;
}

/* Return the indexes to read ahead in.  They are open from the first update on. */
static List *
choose_indexes(ResultRelInfo *target)
{
	List	   *indexes = NIL;

	for (int i = 0; i < target->ri_NumIndices; i++)
	{
		/*
		 * This may raise an error at first, but the first update has called
		 * it.
		 */
		Bitmapset  *set = ExecGetAllUpdatedCols(target, ExecCurrentRun->query->estate);
		Relation	index = target->ri_IndexRelationDescs[i];
		IndexInfo  *info = target->ri_IndexRelationInfo[i];
		bool		changes = false;

		for (int j = 0; j < info->ii_NumIndexKeyAttrs; j++)
			changes |= bms_is_member(info->ii_IndexAttrNumbers[j] - FirstLowInvalidHeapAttributeNumber, set);

		if (!changes && index->rd_rel->relam == BTREE_AM_OID && info->ii_ReadyForInserts &&
			info->ii_Expressions == NIL && info->ii_Predicate == NIL &&
			ReadAheadIsDue(index) && ReadAheadChunk(index) > 0)
			indexes = lappend(indexes, index);
	}
	return indexes;
}

/* Find the row that a TID leads to in a copy of its page, if it seems alive. */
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

	if (!HeapTupleHeaderIsHotUpdated(row->t_data) &&
		!(row->t_data->t_infomask & (HEAP_XMAX_INVALID | HEAP_XMAX_LOCK_ONLY | HEAP_XMAX_IS_MULTI)) &&
		TransactionIdIsNormal(HeapTupleHeaderGetRawXmax(row->t_data)) &&
		TransactionIdDidCommit(HeapTupleHeaderGetRawXmax(row->t_data)))
		return false;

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
hint_leaves(ResultRelInfo *target, const ItemPointerData *tids, int ntids,
			ReadAheadHistory *history)
{
	Relation	heap = target->ri_RelationDesc;
	List	   *indexes = choose_indexes(target);
	BTLookup   *lookups = palloc_array(BTLookup, ntids * list_length(indexes));
	int			nlookups = 0;
	int64		updated;
	int64		hot;
	UpdateAhead *notes = updates_so_far(heap, &updated, &hot);
	bool		wanted = updated > hot && MOST(updated, notes->rows_seen);

	if (indexes == NIL)
		notes->rows_seen += ntids;

	for (int i = 0; indexes != NIL && i < ntids; i++)
	{
		Page		page = palloc(BLCKSZ);
		HeapTupleData row = {.t_self = tids[i]};

		if (!ReadAheadCopyPage(heap, ItemPointerGetBlockNumber(&tids[i]), page) ||
			!find_row(page, ItemPointerGetOffsetNumber(&tids[i]), &row))
			continue;
		notes->rows_seen++;

		/* Pruning the page, as the scan will, is likely to make room. */
		if (!wanted || (!MOST(updated - hot, updated) &&
						(PageGetHeapFreeSpace(page) >= MAXALIGN(row.t_len) ||
						 TransactionIdIsValid(((PageHeader) page)->pd_prune_xid))))
			continue;

		foreach_ptr(RelationData, index, indexes)
			nlookups += make_lookup(heap, &row, index, &lookups[nlookups]);
	}

	if (nlookups > 0)
		(void) _bt_hint_lookups(lookups, nlookups, nlookups, history);
}

/*
 * A scan is about to return these rows, whose pages have had their hints.  This
 * may wait for those.
 */
void
ExecUpdateAhead(Relation heap, const ItemPointerData *tids, int ntids,
				ReadAheadHistory *history)
{
	ResultRelInfo *target = find_target(heap);
	MemoryContext context;
	MemoryContext old_context;

	if (target == NULL)
		return;

	context = AllocSetContextCreate(CurrentMemoryContext, "update read ahead",
									ALLOCSET_DEFAULT_SIZES);
	old_context = MemoryContextSwitchTo(context);
	hint_leaves(target, tids, ntids, history);
	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(context);
}

/* Likewise for the first rows of some lookups, as far as they are in one table. */
void
ExecUpdateAheadOfLookups(const BTLookup *lookups, int nlookups, ReadAheadHistory *history)
{
	ItemPointerData tids[2 * READ_AHEAD_MAX_CHUNK];
	int			ntids = 0;

	Assert(nlookups <= lengthof(tids));

	for (int i = 0; i < nlookups; i++)
	{
		if (lookups[i].heap == lookups[0].heap && ItemPointerIsValid(&lookups[i].first_row))
			tids[ntids++] = lookups[i].first_row;
	}
	if (ntids > 0)
		ExecUpdateAhead(lookups[0].heap, tids, ntids, history);
}

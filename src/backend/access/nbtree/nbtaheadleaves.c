/*-------------------------------------------------------------------------
 *
 * nbtaheadleaves.c
 *	  Reads ahead the leaves that a B-tree scan is about to step to.
 *
 * A leaf names only its neighbors, but their parent names hundreds of them in
 * order.  So when a scan leaves its first leaf, and after each chunk of leaves from
 * then on, we find that parent and give read hints for its next children.  The
 * keys between them tell where the scan will end.  We do not go on to the parent's
 * neighbor, which costs a few waits for each parent.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/access/nbtree/nbtaheadleaves.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/nbtpeek.h"
#include "access/nbtreadahead.h"
#include "storage/bufscale_readahead.h"
#include "utils/memutils.h"

/* Count the TIDs of a leaf, and add up the room that they take. */
static int
_bt_count_tids(Page leaf, int *bytes)
{
	int			count = 0;

	for (int i = P_FIRSTDATAKEY(BTPageGetOpaque(leaf)); i <= PageGetMaxOffsetNumber(leaf); i++)
	{
		IndexTuple	tuple = _bt_peek_tuple(leaf, i);

		count += BTreeTupleIsPosting(tuple) ? BTreeTupleGetNPosting(tuple) : 1;
		*bytes += IndexTupleSize(tuple) + sizeof(ItemIdData);
	}
	return count;
}

/*
 * Return the parent of a leaf that "peek" holds, and its offset there, or NULL.
 */
static Page
_bt_peek_parent(BTPeek *peek, OffsetNumber *offset)
{
	Relation	index = peek->index;
	BlockNumber leaf = peek->block;
	Page		page = peek->page.data;
	IndexTuple	first = _bt_peek_tuple(page, P_FIRSTDATAKEY(BTPageGetOpaque(page)));
	BTScanInsert key = _bt_mkscankey(index, CopyIndexTuple(first));
	BTDescent	descent;

	for (int i = 0; i < key->keysz; i++)
	{
		if (!_bt_may_compare_early(key->scankeys[i].sk_func.fn_oid,
								   TupleDescAttr(RelationGetDescr(index), i)->atttypid))
			return NULL;
	}

	_bt_peek_begin(&descent, index);
	while (descent.level > 1)
		_bt_peek_down(peek, &descent, key);
	if (descent.level != 1 || (page = _bt_peek_page(peek, &descent)) == NULL)
		return NULL;

	*offset = _bt_peek_search(index, key, page) - 1;
	return BTreeTupleGetDownLink(_bt_peek_tuple(page, *offset)) == leaf ? page : NULL;
}

/*
 * Give hints for up to "depth" leaves after this one, and plan the next look.
 */
static void
_bt_hint_siblings(IndexScanDesc scan, BTReadAhead *ahead, ScanDirection dir,
				  BlockNumber leaf, int depth)
{
	Relation	index = scan->indexRelation;
	BTPeek	   *peek = palloc0_object(BTPeek);
	BTDescent	here = {index, leaf, 0};
	Page		page = _bt_peek_page(peek, &here);
	int			known = ahead->leaves_known;
	int64		demand = _bt_read_ahead_demand(scan, ahead);
	int64		wanted;
	int			per_leaf;
	int			per_full_leaf;
	int			bytes = 0;
	BTRange		range;
	OffsetNumber offset;
	int			low;
	int			high;
	int			left;

	ahead->leaves_known = 0;
	if (page == NULL ||
		!_bt_make_range(index, _bt_current_keys(&ahead->base), ahead->base.numberOfKeys, &range))
		return;

	/* The next leaves may be full, however empty this one is. */
	per_leaf = _bt_count_tids(page, &bytes);
	per_full_leaf = per_leaf * BLCKSZ / bytes;
	if (range.tight)
		wanted = Max(demand / per_full_leaf,
					 ReadAheadRisk(ahead->missing_leaves, ahead->first_demand / per_leaf));
	else
		wanted = ReadAheadRisk(ahead->missing_leaves, 0);

	/* The scan is about to read the first of them, so that one is no risk. */
	wanted = Min(wanted + 1, depth);
	if (wanted == 1)
	{
		BTPageOpaque opaque = BTPageGetOpaque(page);
		BlockNumber next = ScanDirectionIsForward(dir) ? opaque->btpo_next : opaque->btpo_prev;

		if (next != P_NONE)
			ahead->missing_leaves += ReadAheadPage(&ahead->history, index, next, false);
		return;
	}

	if ((page = _bt_peek_parent(peek, &offset)) == NULL)
		return;
	low = _bt_peek_search(index, range.low, page) - 1;
	high = _bt_peek_search(index, range.high, page) - 1;

	/* If an array has moved on to a key that is far away, the scan will jump. */
	if (offset + dir < low || offset + dir > high)
		return;
	left = ScanDirectionIsForward(dir) ? high - offset : offset - low;

	for (int i = known + 1; i <= Min(left, wanted); i++)
		ahead->missing_leaves +=
			ReadAheadPage(&ahead->history, index,
						  BTreeTupleGetDownLink(_bt_peek_tuple(page, offset + i * dir)), true);

	ahead->steps_left = left <= wanted ? left : wanted / 2;
	if (left > wanted)
		ahead->leaves_known = wanted - ahead->steps_left;
}

/*
 * The scan is about to step from this leaf to the next.
 */
void
_bt_hint_leaves(IndexScanDesc scan, ScanDirection dir, BlockNumber leaf)
{
	BTReadAhead *ahead = _bt_read_ahead_state(scan);
	MemoryContext context;
	MemoryContext old_context;
	int			chunk;

	Assert(dir == ForwardScanDirection || dir == BackwardScanDirection);

	if (--ahead->steps_left > 0 || (chunk = ReadAheadChunk(scan->indexRelation)) == 0)
		return;
	ahead->steps_left = 0;

	/* We cannot tell which leaves a skip scan will pass over. */
	if (!ahead->base.skipScan)
	{
		context = AllocSetContextCreate(CurrentMemoryContext, "B-tree read ahead",
										ALLOCSET_DEFAULT_SIZES);
		old_context = MemoryContextSwitchTo(context);
		_bt_hint_siblings(scan, ahead, dir, leaf, 2 * chunk);
		MemoryContextSwitchTo(old_context);
		MemoryContextDelete(context);
	}
	ReadAheadSpend(scan->indexRelation, READ_AHEAD_SEARCH_COST);
}

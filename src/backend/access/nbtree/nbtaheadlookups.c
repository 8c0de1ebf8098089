/*-------------------------------------------------------------------------
 *
 * nbtaheadlookups.c
 *	  Reads ahead for B-tree scans whose keys are known before they begin.
 *
 * A lookup of one key waits for a leaf and then for a row, and it cannot know the
 * second page before it has the first.  So we take many lookups together, a level
 * at a time: hint the pages of all, look at each in turn, and hint the pages that
 * those lead to.  A batch thus waits about once for each level that is not cached,
 * however many lookups it has.  We do not wait for the rows.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/access/nbtree/nbtaheadlookups.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/nbtpeek.h"
#include "miscadmin.h"
#include "storage/bufscale_readahead.h"

/* Hint the rows of a lookup's first leaf, up to so many pages.  Returns those. */
static int
_bt_hint_lookup_rows(BTPeek *peek, BTLookup *lookup, int most, ReadAheadHistory *history)
{
	Page		page;
	int			low;
	int			high;
	int64		rows = 0;
	int			missing = 0;

	if (lookup->heap == NULL || !lookup->range.exact || ReadAheadCredit(lookup->heap) < 0 ||
		(page = _bt_peek_page(peek, &lookup->descent)) == NULL)
		return 0;

	low = _bt_peek_search(lookup->index, lookup->range.low, page);
	high = _bt_peek_search(lookup->index, lookup->range.high, page);

	for (int i = 0; i < high - low; i++)
	{
		OffsetNumber offset = ScanDirectionIsForward(lookup->dir) ? low + i : high - 1 - i;
		IndexTuple	tuple = _bt_peek_tuple(page, offset);
		bool		posting = BTreeTupleIsPosting(tuple);

		if (ItemIdIsDead(PageGetItemId(page, offset)))
			continue;

		/* Scans in both directions go through a posting list upwards. */
		for (int j = 0; j < (posting ? BTreeTupleGetNPosting(tuple) : 1); j++)
		{
			ItemPointer tid = posting ? BTreeTupleGetPostingN(tuple, j) : &tuple->t_tid;
			BlockNumber block = ItemPointerGetBlockNumber(tid);

			if (rows == 0)
				lookup->first_row = *tid;
			if (rows++ == lookup->demand || missing == most)
				return missing;
			if (!lookup->index_only || !ReadAheadSeemsAllVisible(lookup->heap, block))
				missing += ReadAheadPage(history, lookup->heap, block, true);
		}
	}
	return missing;
}

/*
 * Give the hints for some lookups, in the order in which they will be made.  No
 * more than "depth" pages of a level are hinted at once, if there are no more
 * lookups than that.  The caller has had a chunk above 0 for each relation.
 */
BTLookupResult
_bt_hint_lookups(BTLookup *lookups, int nlookups, int depth, ReadAheadHistory *history)
{
	BTLookupResult result = {0};
	BTPeek	   *peek = palloc0_object(BTPeek);
	bool	   *missed = palloc0_array(bool, nlookups);
	uint32		height = 0;
	int			row_pages = 0;

	for (int i = 0; i < nlookups; i++)
	{
		Assert(lookups[i].range.tight);
		ItemPointerSetInvalid(&lookups[i].first_row);
		_bt_peek_begin(&lookups[i].descent, lookups[i].index);
		height = Max(height, lookups[i].descent.level);
	}

	for (uint32 level = height; level > 0; level--)
	{
		for (int i = 0; i < nlookups; i++)
		{
			BTLookup   *lookup = &lookups[i];

			CHECK_FOR_INTERRUPTS();
			if (lookup->descent.level != level)
				continue;
			_bt_peek_down(peek, &lookup->descent,
						  ScanDirectionIsForward(lookup->dir) ? lookup->range.low : lookup->range.high);
			if (lookup->descent.block != P_NONE)
				missed[i] |= ReadAheadPage(history, lookup->index, lookup->descent.block, true);
		}
	}

	for (int i = 0; i < nlookups; i++)
	{
		BTLookup   *lookup = &lookups[i];

		CHECK_FOR_INTERRUPTS();
		if (row_pages < depth)
		{
			int			pages = _bt_hint_lookup_rows(peek, lookup, depth - row_pages, history);

			row_pages += pages;
			result.missing += missed[i] || pages > 0;
			result.done++;
		}

		ReadAheadSpend(lookup->index, READ_AHEAD_SEARCH_COST);
		if (lookup->heap != NULL)
			ReadAheadSpend(lookup->heap, READ_AHEAD_SEARCH_COST);
	}

	/* Where a key has many rows, fewer keys keep the disk as busy. */
	result.next_size = Min(result.done * depth / Max(row_pages, 1), depth);
	result.next_size = Max(result.next_size, 2);
	return result;
}

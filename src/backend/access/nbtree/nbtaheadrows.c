/*-------------------------------------------------------------------------
 *
 * nbtaheadrows.c
 *	  Reads ahead the table rows that a B-tree scan is about to return.
 *
 * A scan has the matching TIDs of its leaf in an array.  We go ahead in that, and
 * give read hints for a chunk of the pages that are not in the pool.  Just before
 * the scan comes to that chunk, we hint the next:
 *
 * ... passed | one chunk | the next chunk | not yet ...
 *            ^ the scan  ^ due            ^ frontier
 *
 * Rows that the query is sure to want are hinted at once.  Beyond those we go only
 * as far as ReadAheadRisk() allows.
 *
 * Our state decides nothing but which hints are given.  So it need not follow a
 * scan that restores a mark or reads a leaf again.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/access/nbtree/nbtaheadrows.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/nbtreadahead.h"
#include "executor/execUpdateAhead.h"
#include "storage/bufscale_readahead.h"

static inline ItemPointer
_bt_item_tid(BTScanPos pos, ScanDirection dir, int item)
{
	Assert(item >= 0 && item <= pos->lastItem - pos->firstItem);
	return &pos->items[ScanDirectionIsForward(dir) ?
					   pos->firstItem + item : pos->lastItem - item].heapTid;
}

/* Look at the item at the frontier, and return whether its page is missing. */
static bool
_bt_advance_frontier(IndexScanDesc scan, BTReadAhead *ahead, bool hint)
{
	ItemPointer tid = _bt_item_tid(&ahead->base.currPos, ahead->dir, ahead->frontier++);
	BlockNumber block = ItemPointerGetBlockNumber(tid);

	if (scan->xs_want_itup && ReadAheadSeemsAllVisible(scan->heapRelation, block))
		return false;
	if (!ReadAheadPage(&ahead->history, scan->heapRelation, block, hint))
		return false;
	ahead->missing_rows++;
	return true;
}

/* Tell an UPDATE about the rows that have had their hints for a while. */
static void
_bt_announce_rows(IndexScanDesc scan, BTReadAhead *ahead, int passed, int chunk)
{
	ItemPointerData tids[2 * READ_AHEAD_MAX_CHUNK];
	int			ntids = 0;

	ahead->update_frontier = Max(ahead->update_frontier, passed);
	while (ahead->update_frontier <= Min(ahead->due, ahead->frontier - 1) && ntids < 2 * chunk)
		tids[ntids++] = *_bt_item_tid(&ahead->base.currPos, ahead->dir,
									  ahead->update_frontier++);
	ExecUpdateAhead(scan->heapRelation, tids, ntids, &ahead->history);
}

/*
 * The scan is about to return its current item.
 */
void
_bt_hint_rows(IndexScanDesc scan, ScanDirection dir)
{
	BTScanPos	pos = &((BTScanOpaque) scan->opaque)->currPos;
	Relation	heap = scan->heapRelation;
	int			nitems = pos->lastItem - pos->firstItem + 1;
	int			passed;
	BTReadAhead *ahead;
	int			chunk;
	int64		demand;

	Assert(BTScanPosIsValid(*pos));

	if (nitems == 1)
		return;

	ahead = _bt_read_ahead_state(scan);
	if (ahead->leaf != pos->currPage || ahead->dir != dir || ahead->frontier > nitems)
	{
		ahead->leaf = pos->currPage;
		ahead->dir = dir;
		ahead->frontier = ahead->due = 0;
		ahead->update_frontier = 0;
	}

	passed = ScanDirectionIsForward(dir) ?
		pos->itemIndex - pos->firstItem : pos->lastItem - pos->itemIndex;
	if (passed < ahead->due || (chunk = ReadAheadChunk(heap)) == 0)
		return;

	demand = _bt_read_ahead_demand(scan, ahead);

	/* The scan's own page needs a hint only so as not to queue behind ours. */
	if (ahead->frontier <= passed)
	{
		ahead->frontier = passed;
		(void) _bt_advance_frontier(scan, ahead, demand > 1);
	}

	do
	{
		int			start = ahead->frontier;
		int64		risk = ReadAheadRisk(ahead->missing_rows, ahead->first_demand) / 2;
		int			found = 0;

		while (ahead->frontier < nitems && found < chunk && ReadAheadIsDue(heap) &&
			   (ahead->frontier - passed < demand || found < risk))
			found += _bt_advance_frontier(scan, ahead, true);

		if (ahead->frontier > start)
			ahead->due = start - 1;
		else
			ahead->due = start < nitems ? Max(passed + 1, start - 1) : nitems;
	} while (ahead->due <= passed);

	/* With arrays, it is the lookups of their keys that announce the rows. */
	if (demand == DEMAND_ALL && ahead->base.numArrayKeys == 0)
		_bt_announce_rows(scan, ahead, passed, chunk);
	ReadAheadSpend(heap, READ_AHEAD_SEARCH_COST);
}

/*-------------------------------------------------------------------------
 *
 * nbtprefetch.c
 *	  Fetches the table rows that a B-tree scan is about to return.
 *
 * A scan copies the matching TIDs of a leaf page into an array, so it knows
 * which rows come next.  We cut that array into batches.  Each time that the
 * scan enters a batch, that one and the next two each take a step of those in
 * bufscale_prefetch_scan.h:
 *
 *		... passed | 3. rows | 2. headers | 1. hints | not yet ...
 *				   ^ the scan
 *
 * All of this follows from the scan's position.  We keep no state, so nothing
 * needs doing when a scan turns round, restores a mark or starts again.
 * Larger batches, or more of them, gain next to nothing.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/access/nbtree/nbtprefetch.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/nbtprefetch.h"
#include "storage/bufscale_prefetch_scan.h"

typedef void (*BTPrefetchStep) (Relation rel, const ItemPointerData *tids,
								int ntids);

/*
 * Take one step for the items from "from" up to but not including "to", which
 * count from the current item in the direction of the scan.
 */
static pg_always_inline void
_bt_prefetch_step(IndexScanDesc scan, ScanDirection dir, BTPrefetchStep step,
				  int from, int to)
{
	BTScanPos	pos = &((BTScanOpaque) scan->opaque)->currPos;
	const BTScanPosItem *current = &pos->items[pos->itemIndex];
	ItemPointerData tids[SCAN_PREFETCH_MAX_TIDS];

	if (ScanDirectionIsForward(dir))
		to = Min(to, pos->lastItem - pos->itemIndex + 1);
	else
		to = Min(to, pos->itemIndex - pos->firstItem + 1);
	if (from >= to)
		return;

	/*
	 * Items that begin and end on one page suggest a table in the order of
	 * the index.  The CPU fetches such rows ahead by itself.
	 */
	if (ItemPointerGetBlockNumberNoCheck(&current[from * dir].heapTid) ==
		ItemPointerGetBlockNumberNoCheck(&current[(to - 1) * dir].heapTid))
		return;

	Assert(to - from <= lengthof(tids));
	for (int i = from; i < to; i++)
		tids[i - from] = current[i * dir].heapTid;
	step(scan->heapRelation, tids, to - from);
}

/*
 * Fetch ahead for a scan that has passed so many items of its leaf page.
 */
void
_bt_prefetch_batches(IndexScanDesc scan, ScanDirection dir, int passed)
{
	BTScanPos	pos = &((BTScanOpaque) scan->opaque)->currPos;
	const int	batch = BT_PREFETCH_BATCH;
	bool		first_leaf;
	int			full_speed_at;

	Assert(dir == ForwardScanDirection || dir == BackwardScanDirection);
	Assert(BTScanPosIsValid(*pos));

	/*
	 * A scan that has just begun may stop soon, as under a LIMIT, so it
	 * starts slowly.  We know it by its having nothing behind it.
	 */
	first_leaf = ScanDirectionIsForward(dir) ? !pos->moreLeft : !pos->moreRight;
	full_speed_at = first_leaf ? 4 * batch : 0;

	if ((!first_leaf && passed % batch != 0) || !ScanPrefetchIsUseful(scan->heapRelation) ||
		ScanPrefetchSeemsCached(scan->heapRelation, ItemPointerGetBlockNumber(&scan->xs_heaptid)))
		return;

	if (passed < full_speed_at)
	{
		/* Risk no more rows than have been wanted so far. */
		_bt_prefetch_step(scan, dir, ScanPrefetchHints, 0, Min(passed, batch));
		_bt_prefetch_step(scan, dir, ScanPrefetchHeaders, 0, Min(passed, batch));
		_bt_prefetch_step(scan, dir, ScanPrefetchRows, 0, Min(passed, batch));
	}
	else if (passed == full_speed_at)
	{
		/* Make up for the steps that earlier batches would have taken. */
		_bt_prefetch_step(scan, dir, ScanPrefetchHints, 0, 3 * batch);
		_bt_prefetch_step(scan, dir, ScanPrefetchHeaders, 0, 2 * batch);
		_bt_prefetch_step(scan, dir, ScanPrefetchRows, 0, batch);
	}
	else
	{
		_bt_prefetch_step(scan, dir, ScanPrefetchRows, 0, batch);
		_bt_prefetch_step(scan, dir, ScanPrefetchHeaders, batch, 2 * batch);
		_bt_prefetch_step(scan, dir, ScanPrefetchHints, 2 * batch, 3 * batch);
	}
}

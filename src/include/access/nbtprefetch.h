/*-------------------------------------------------------------------------
 *
 * nbtprefetch.h
 *	  Spares B-tree scans from waiting for memory.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/access/nbtprefetch.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef NBTPREFETCH_H
#define NBTPREFETCH_H

#include "access/nbtree.h"
#include "access/relscan.h"

/*
 * A scan fetches ahead for this many rows at a time.  More would exceed the
 * number of cache misses that a CPU can have outstanding.
 */
#define BT_PREFETCH_BATCH	8

/* in nbtprefetch.c */
extern void _bt_prefetch_batches(IndexScanDesc scan, ScanDirection dir,
								 int passed);

/*
 * Call this when _bt_next() has found an item for btgettuple().  An index-only
 * scan seldom needs the rows, so it fetches none.  An extension may scan an
 * index without naming its table at all.
 */
static inline void
_bt_prefetch_rows(IndexScanDesc scan, ScanDirection dir)
{
	BTScanPos	pos = &((BTScanOpaque) scan->opaque)->currPos;
	uint32		passed;

	if (scan->xs_want_itup || scan->heapRelation == NULL)
		return;

	passed = ScanDirectionIsForward(dir) ?
		pos->itemIndex - pos->firstItem : pos->lastItem - pos->itemIndex;
	if (passed % BT_PREFETCH_BATCH == 0 || passed == BT_PREFETCH_BATCH / 2)
		_bt_prefetch_batches(scan, dir, passed);
}

/* in nbtguess.c */
extern void _bt_narrow_search(Relation rel, BTScanInsert key, Page page,
							  OffsetNumber *low, OffsetNumber *high);

#endif							/* NBTPREFETCH_H */

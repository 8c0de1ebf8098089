/*-------------------------------------------------------------------------
 *
 * heapam_prefetch.h
 *	  Spares sequential and bitmap scans from waiting for memory.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/access/heapam_prefetch.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef HEAPAM_PREFETCH_H
#define HEAPAM_PREFETCH_H

#include "access/heapam.h"
#include "nodes/tidbitmap.h"
#include "storage/bufscale_prefetch_scan.h"

/*
 * The page that a sequential scan is fetching ahead, or NULL.  All scans of a
 * process share this.  When they take turns they may fetch from each other's
 * pages, which is harmless, and none of them is then quick enough to care.
 */
extern PGDLLIMPORT const PageData *heap_prefetch_page;

extern const PageData *heap_prefetch_next_page(HeapScanDesc scan,
											   TupleTableSlot *slot);

/*
 * Call this when a sequential scan has found a row, before storing it in the
 * slot.  With the nth row of one page we fetch the nth of the next, which
 * spreads the fetches evenly over the work.
 */
static inline void
heap_prefetch_row(HeapScanDesc scan, TupleTableSlot *slot)
{
	if (unlikely(scan->rs_cindex == 0))
		heap_prefetch_page = heap_prefetch_next_page(scan, slot);
	if (heap_prefetch_page != NULL)
		ScanPrefetchRowOfPage(heap_prefetch_page, FirstOffsetNumber + scan->rs_cindex);
}

/* heap_bitmap_iterate() needs a descriptor from heap_bitmap_alloc(). */
extern BitmapHeapScanDesc heap_bitmap_alloc(void);
extern bool heap_bitmap_iterate(BitmapHeapScanDesc bscan,
								TBMIterateResult *tbmres);

#endif							/* HEAPAM_PREFETCH_H */

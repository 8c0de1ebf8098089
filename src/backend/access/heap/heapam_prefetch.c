/*-------------------------------------------------------------------------
 *
 * heapam_prefetch.c
 *	  Fetches the rows that a sequential or bitmap scan is about to read.
 *
 * Both scans get their pages from a read stream, which pins one page ahead
 * when all are in the pool.  That pin waits for the page's hint and
 * descriptor, and the scan then waits for the rows.  Here we take the three
 * steps of bufscale_prefetch_scan.h early enough that neither has to.
 *
 * A sequential scan takes step 1 three pages ahead, step 2 two pages ahead,
 * and step 3 for the next page.  It fetches one row at a time: several at once
 * are no faster, and count(*) gains nothing from any.
 *
 * A bitmap scan takes pages from its bitmap early, a batch at a time, and
 * holds three batches in a queue.  Each time that it has used one up, a new
 * batch joins the queue and takes step 1, the one before takes step 2, and the
 * one that is to be used now takes step 3.  A scan may stop soon, so it starts the
 * queue only after a batch's worth of pages.  A parallel scan has none, since the
 * pages in it would be withheld from processes that may be idle.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/access/heap/heapam_prefetch.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/heapam_prefetch.h"
#include "executor/tuptable.h"
#include "storage/bufscale_prefetch_scan.h"

/* If rows are narrower than a cache line, the CPU keeps ahead by itself. */
#define SEQUENTIAL_MAX_ROWS		(BLCKSZ / 64)

/* A parallel scan must deal out runs of so many pages for ours to be next. */
#define SEQUENTIAL_MIN_RUN		4

/* The pages in a batch of a bitmap scan */
#define BITMAP_BATCH_PAGES		8

/* If more rows of a page are wanted, we leave them to the CPU. */
#define BITMAP_MAX_ROWS			(SCAN_PREFETCH_MAX_TIDS / BITMAP_BATCH_PAGES)

/* The batches in the queue: one for each step */
#define BITMAP_BATCHES			3

typedef struct BitmapBatch
{
	int			npages;
	int			ntids;
	TBMIterateResult pages[BITMAP_BATCH_PAGES];
	ItemPointerData tids[SCAN_PREFETCH_MAX_TIDS];	/* what to fetch ahead */
} BitmapBatch;

/*
 * Extensions know the layout of BitmapHeapScanDescData, so the queue follows
 * it in the same allocation.
 */
typedef struct QueuedBitmapScan
{
	BitmapHeapScanDescData base;

	int			current;		/* the batch in use; -1 if there is no queue */
	int			used;			/* pages handed out of it, or since we asked */
	BitmapBatch batches[BITMAP_BATCHES];	/* a ring */
} QueuedBitmapScan;

const PageData *heap_prefetch_page = NULL;

/*
 * A sequential scan has come to the first row of a page.  Take steps 1 and 2,
 * and return the page for step 3, or NULL if its rows are not worth fetching.
 *
 * The slot still holds the row before, if there was one.
 */
const PageData *
heap_prefetch_next_page(HeapScanDesc scan, TupleTableSlot *slot)
{
	Relation	rel = scan->rs_base.rs_rd;
	BlockNumber block = scan->rs_cblock;
	ItemPointerData tid;

	/*
	 * Only in page mode does a scan count the rows of its page.  One that
	 * stops on its first page should not pay.  A parallel scan does not set
	 * rs_startblock.
	 */
	if (!(scan->rs_base.rs_flags & SO_ALLOW_PAGEMODE) ||
		!ScanDirectionIsForward(scan->rs_dir) ||
		(scan->rs_base.rs_parallel == NULL && block == scan->rs_startblock) ||
		!ScanPrefetchIsUseful(rel))
		return NULL;

	if (scan->rs_parallelworkerdata != NULL &&
		scan->rs_parallelworkerdata->phsw_chunk_size < SEQUENTIAL_MIN_RUN)
		return NULL;

	ItemPointerSet(&tid, block + 3, InvalidOffsetNumber);
	ScanPrefetchHints(rel, &tid, 1);
	ItemPointerSet(&tid, block + 2, InvalidOffsetNumber);
	ScanPrefetchHeaders(rel, &tid, 1);

	if (scan->rs_ntuples > SEQUENTIAL_MAX_ROWS)
		return NULL;

	/*
	 * A query such as count(*) takes no column from the slot.  Then nobody
	 * reads the rows of an all-visible page at all.
	 */
	if (slot->tts_nvalid == 0 && PageIsAllVisible(BufferGetPage(scan->rs_cbuf)))
		return NULL;

	return ScanPrefetchFindPage(rel, block + 1);
}

/*
 * Allocate the descriptor of a bitmap scan, with room for its queue.
 */
BitmapHeapScanDesc
heap_bitmap_alloc(void)
{
	return &palloc_object(QueuedBitmapScan)->base;
}

/*
 * Fill a batch with the bitmap's next pages, and take step 1.  It stays empty
 * only if the bitmap has no more.
 */
static void
heap_bitmap_fill(TableScanDesc sscan, BitmapBatch *batch)
{
	TBMIterator *iterator = &sscan->st.rs_tbmiterator;

	Assert(!iterator->shared);

	batch->npages = batch->ntids = 0;
	while (batch->npages < BITMAP_BATCH_PAGES &&
		   tbm_iterate(iterator, &batch->pages[batch->npages]))
		batch->npages++;

	/* The setting may have been turned off since the scan began. */
	if (!bufscale_prefetch)
		return;

	for (int i = 0; i < batch->npages; i++)
	{
		TBMIterateResult *page = &batch->pages[i];
		OffsetNumber offsets[BITMAP_MAX_ROWS];
		int			noffsets = 0;

		if (!page->lossy)
			noffsets = tbm_extract_page_tuple(page, offsets, BITMAP_MAX_ROWS);

		/* If many or all of its rows are wanted, just name the page. */
		if (noffsets == 0 || noffsets > BITMAP_MAX_ROWS)
		{
			offsets[0] = InvalidOffsetNumber;
			noffsets = 1;
		}

		Assert(batch->ntids + noffsets <= lengthof(batch->tids));
		for (int j = 0; j < noffsets; j++)
			ItemPointerSet(&batch->tids[batch->ntids++], page->blockno, offsets[j]);
	}
	ScanPrefetchHints(sscan->rs_rd, batch->tids, batch->ntids);
}

/*
 * Go on to the next batch of the ring, and take the steps that are due.
 */
static void
heap_bitmap_advance(QueuedBitmapScan *scan, Relation rel)
{
	BitmapBatch *batch;

	scan->current = (scan->current + 1) % BITMAP_BATCHES;
	scan->used = 0;

	batch = &scan->batches[scan->current];
	ScanPrefetchRows(rel, batch->tids, batch->ntids);
	batch = &scan->batches[(scan->current + 1) % BITMAP_BATCHES];
	ScanPrefetchHeaders(rel, batch->tids, batch->ntids);
}

/*
 * Like tbm_iterate() on the scan's iterator: the same pages, in the same order.
 */
bool
heap_bitmap_iterate(BitmapHeapScanDesc bscan, TBMIterateResult *tbmres)
{
	QueuedBitmapScan *scan = (QueuedBitmapScan *) bscan;
	TableScanDesc sscan = &bscan->rs_heap_base.rs_base;
	Relation	rel = sscan->rs_rd;
	BitmapBatch *batch;

	Assert(sscan->rs_flags & SO_TYPE_BITMAPSCAN);

	/*
	 * The start of a scan or rescan clears rs_inited.  Pages that are still
	 * queued then point into a bitmap that is gone.
	 */
	if (!bscan->rs_heap_base.rs_inited)
	{
		bscan->rs_heap_base.rs_inited = true;
		scan->current = -1;
		scan->used = 0;
	}

	if (scan->current < 0)
	{
		if (!tbm_iterate(&sscan->st.rs_tbmiterator, tbmres))
			return false;
		if (++scan->used < BITMAP_BATCH_PAGES)
			return true;

		scan->used = 0;
		if (sscan->st.rs_tbmiterator.shared || !ScanPrefetchIsUseful(rel) ||
			ScanPrefetchSeemsCached(rel, tbmres->blockno))
			return true;

		/* Start the queue, and make up for the first batch's step 2. */
		for (int i = 0; i < BITMAP_BATCHES; i++)
			heap_bitmap_fill(sscan, &scan->batches[i]);
		ScanPrefetchHeaders(rel, scan->batches[0].tids, scan->batches[0].ntids);
		heap_bitmap_advance(scan, rel);
		return true;
	}

	if (scan->used == scan->batches[scan->current].npages)
	{
		heap_bitmap_fill(sscan, &scan->batches[scan->current]);
		heap_bitmap_advance(scan, rel);
	}

	/* Batches are used in the order of filling, so an empty one is the end. */
	batch = &scan->batches[scan->current];
	if (batch->npages == 0)
		return false;

	Assert(scan->used < batch->npages);
	*tbmres = batch->pages[scan->used++];
	return true;
}

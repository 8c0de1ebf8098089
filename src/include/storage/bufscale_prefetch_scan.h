/*-------------------------------------------------------------------------
 *
 * bufscale_prefetch_scan.h
 *	  Lets access methods fetch parts of pages into the CPU's caches.
 *
 * This has nothing to do with PrefetchBuffer(), which reads from disk.  Here a
 * page that is not in the pool is ignored.  No function below takes a pin or a
 * lock, counts anything, starts I/O or raises an error, so it is always safe
 * to name a block or a row that does not exist.
 *
 * To reach a row, the CPU waits for memory three times, and each address comes
 * from the wait before.  So a scan asks for its rows in three steps, and does
 * other work between them:
 *
 * 1. ScanPrefetchHints(): the hints that say which buffers hold the pages.
 * 2. ScanPrefetchHeaders(): the descriptors, page headers and line pointers.
 * 3. ScanPrefetchRows(): the rows that those line pointers point to.
 *
 * A step that comes too soon after the one before merely waits for it.  Give a
 * step several rows at once: a prefetch can hold the CPU up until its address
 * is translated, and only translations that are asked for together overlap.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_prefetch_scan.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_PREFETCH_SCAN_H
#define BUFSCALE_PREFETCH_SCAN_H

#include "port/pg_prefetch.h"
#include "storage/bufpage.h"
#include "storage/itemptr.h"
#include "utils/relcache.h"

/* The most TIDs that a step takes at once */
#define SCAN_PREFETCH_MAX_TIDS	128

/* Ask this first.  The rest is for the main fork of a relation that passed. */
extern bool ScanPrefetchIsUseful(Relation rel);

/* Ask this for one page of each batch, and skip the steps if it says so. */
extern bool ScanPrefetchSeemsCached(Relation rel, BlockNumber block);

/* A TID with InvalidOffsetNumber names a page, but no particular row of it. */
extern void ScanPrefetchHints(Relation rel, const ItemPointerData *tids, int ntids);
extern void ScanPrefetchHeaders(Relation rel, const ItemPointerData *tids, int ntids);
extern void ScanPrefetchRows(Relation rel, const ItemPointerData *tids, int ntids);

/* Step 3 for a scan that wants all rows of a page, and asks for one at a time */
extern const PageData *ScanPrefetchFindPage(Relation rel, BlockNumber block);
extern void ScanPrefetchRowOfPage(const PageData *page, OffsetNumber offset);

/* Step 2 for a caller that can guess which bytes of a page it will need */
extern void ScanPrefetchPositions(Relation rel, BlockNumber block,
								  const int *positions, int npositions);

#endif							/* BUFSCALE_PREFETCH_SCAN_H */

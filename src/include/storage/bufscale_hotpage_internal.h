/*-------------------------------------------------------------------------
 *
 * bufscale_hotpage_internal.h
 *	  For the files in hotpage/, and for the settings, the views and the tests.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_hotpage_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_HOTPAGE_INTERNAL_H
#define BUFSCALE_HOTPAGE_INTERNAL_H

#include "storage/bufscale_hotpage.h"

/* ----------------
 * hotpage_holds.c, which defines the terms
 * ----------------
 */

/*
 * One would keep the page in its buffer.  But a process whose own pin is
 * recorded could then mistake a count of 1 for "only my pin".
 */
#define HOT_PAGE_STANDING_PINS	2

extern bool HotPageMark(BufferDesc *buf);
extern bool HotPageUnmark(BufferDesc *buf, int *nprocs);

/* ----------------
 * hotpage_heat.c
 * ----------------
 */

extern PGDLLIMPORT bool bufscale_hot_pages;
extern PGDLLIMPORT bool bufscale_debug_hot_pages;

typedef struct HotPageTotals
{
	uint64		marks;			/* made since the start */
	uint64		revocations;	/* likewise */
	uint64		marked;			/* buffers that have a mark now */
} HotPageTotals;

extern HotPageTotals HotPageCounts(void);

#endif							/* BUFSCALE_HOTPAGE_INTERNAL_H */

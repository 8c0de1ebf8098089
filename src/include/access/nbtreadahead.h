/*-------------------------------------------------------------------------
 *
 * nbtreadahead.h
 *	  Spares B-tree scans from waiting for the disk.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/access/nbtreadahead.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef NBTREADAHEAD_H
#define NBTREADAHEAD_H

#include "access/nbtree.h"
#include "access/relscan.h"
#include "executor/execDemand.h"
#include "storage/bufscale_readahead.h"

/*
 * Extensions know the layout of BTScanOpaqueData, so our state follows it in
 * the same allocation.  Only "started" is set before the scan first reads ahead.
 */
typedef struct BTReadAhead
{
	BTScanOpaqueData base;

	bool		started;		/* is the rest for this scan, and no earlier
								 * one? */
	int64		first_demand;	/* when we first asked, or 0 until then */
	ReadAheadHistory history;

	/* Rows.  Items are numbered from 0, in the order of the scan. */
	BlockNumber leaf;			/* the items are those of this page ... */
	ScanDirection dir;			/* ... in this direction */
	int			frontier;		/* the first that we have not looked at */
	int			due;			/* look further on coming to this one */
	int			update_frontier;	/* likewise, for execUpdateAhead.c */
	int64		missing_rows;	/* pages of the table that we found missing */

	/* Leaves */
	int			steps_left;		/* look further after so many steps */
	int			leaves_known;	/* by then, so many more will have had hints */
	int64		missing_leaves;

	/* The keys of arrays, numbered from 0 in the order of the scan */
	int64		keys_from;		/* we have looked up those from this one ... */
	int64		keys_to;		/* ... up to, but not including, this one */
	int			keys_at_once;	/* how many to look up next, or 0 at first */
	int64		missing_for_keys;	/* keys that led to a missing page */
} BTReadAhead;

static inline BTScanOpaque
_bt_alloc_scan_opaque(void)
{
	BTReadAhead *ahead = palloc_object(BTReadAhead);

	ahead->started = false;
	return &ahead->base;
}

/* Call this at each rescan. */
static inline void
_bt_read_ahead_reset(BTScanOpaque so)
{
	((BTReadAhead *) so)->started = false;
}

static inline BTReadAhead *
_bt_read_ahead_state(IndexScanDesc scan)
{
	BTReadAhead *ahead = (BTReadAhead *) scan->opaque;

	if (!ahead->started)
	{
		memset(&ahead->started, 0, sizeof(BTReadAhead) - offsetof(BTReadAhead, started));
		ahead->started = true;
	}
	return ahead;
}

static inline int64
_bt_read_ahead_demand(IndexScanDesc scan, BTReadAhead *ahead)
{
	int64		demand = ExecScanDemand(scan);

	if (ahead->first_demand == 0)
		ahead->first_demand = demand;
	return demand;
}

/* in nbtaheadrows.c */
extern void _bt_hint_rows(IndexScanDesc scan, ScanDirection dir);

/* Call this when btgettuple() has found an item. */
static inline void
_bt_read_ahead_rows(IndexScanDesc scan, ScanDirection dir)
{
	if (scan->heapRelation != NULL && ReadAheadIsDue(scan->heapRelation))
		_bt_hint_rows(scan, dir);
}

/* in nbtaheadleaves.c */
extern void _bt_hint_leaves(IndexScanDesc scan, ScanDirection dir, BlockNumber leaf);

/* Call this before stepping from a leaf to its neighbor, with no page locked. */
static inline void
_bt_read_ahead_leaves(IndexScanDesc scan, ScanDirection dir, BlockNumber leaf)
{
	if (ReadAheadIsDue(scan->indexRelation))
		_bt_hint_leaves(scan, dir, leaf);
}

/* in nbtaheadarrays.c */
extern void _bt_hint_array_keys(IndexScanDesc scan, ScanDirection dir);

/* Call this before a descent or a step, once the arrays have been set for it. */
static inline void
_bt_read_ahead_keys(IndexScanDesc scan, ScanDirection dir)
{
	if (((BTScanOpaque) scan->opaque)->numArrayKeys > 0 &&
		(ReadAheadIsDue(scan->indexRelation) ||
		 (scan->heapRelation != NULL && ReadAheadIsDue(scan->heapRelation))))
		_bt_hint_array_keys(scan, dir);
}

#endif							/* NBTREADAHEAD_H */

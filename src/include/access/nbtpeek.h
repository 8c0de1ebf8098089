/*-------------------------------------------------------------------------
 *
 * nbtpeek.h
 *	  Searches a B-tree without being noticed, in order to read ahead.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/access/nbtpeek.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef NBTPEEK_H
#define NBTPEEK_H

#include "access/nbtree.h"
#include "storage/bufscale_readahead.h"

/* ----------------
 * nbtpeek.c
 * ----------------
 */

/* The part of an index that some scan keys select */
typedef struct BTRange
{
	BTScanInsert low;			/* leads to the first item in it */
	BTScanInsert high;			/* leads to the first item after it */
	bool		tight;			/* does a scan begin and end at these bounds? */
	bool		exact;			/* does every item between them match, too? */
} BTRange;

/* A descent, which has come as far as this page */
typedef struct BTDescent
{
	Relation	index;
	BlockNumber block;			/* or P_NONE, if it has failed */
	uint32		level;
} BTDescent;

/* The page that was last looked at.  Set "index" to NULL at first. */
typedef struct BTPeek
{
	Relation	index;
	BlockNumber block;
	PGAlignedBlock page;
} BTPeek;

extern ScanKey _bt_current_keys(BTScanOpaque so);
extern bool _bt_make_range(Relation index, const ScanKeyData *keys, int nkeys,
						   BTRange *range);
extern bool _bt_may_compare_early(Oid comparator, Oid type);
extern void _bt_peek_begin(BTDescent *descent, Relation index);
extern Page _bt_peek_page(BTPeek *peek, const BTDescent *descent);
extern OffsetNumber _bt_peek_search(Relation index, BTScanInsert key, Page page);
extern void _bt_peek_down(BTPeek *peek, BTDescent *descent, BTScanInsert key);

static inline IndexTuple
_bt_peek_tuple(Page page, OffsetNumber offset)
{
	return (IndexTuple) PageGetItem(page, PageGetItemId(page, offset));
}

/* ----------------
 * nbtaheadlookups.c
 * ----------------
 */

/* A scan that is soon to be made */
typedef struct BTLookup
{
	Relation	index;
	Relation	heap;			/* NULL if it will read no rows */
	bool		index_only;
	ScanDirection dir;
	int64		demand;			/* how many of its rows are sure to be wanted */
	BTRange		range;

	BTDescent	descent;		/* private to _bt_hint_lookups() */
	ItemPointerData first_row;	/* set by that, if it comes to one */
} BTLookup;

/* What _bt_hint_lookups() has to report */
typedef struct BTLookupResult
{
	int			done;			/* so many lookups, from the first, had all
								 * hints */
	int			missing;		/* so many led to a page that was missing */
	int			next_size;		/* how many such lookups to pass at once */
} BTLookupResult;

extern BTLookupResult _bt_hint_lookups(BTLookup *lookups, int nlookups, int depth,
									   ReadAheadHistory *history);

#endif							/* NBTPEEK_H */

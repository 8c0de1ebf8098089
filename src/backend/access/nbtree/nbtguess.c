/*-------------------------------------------------------------------------
 *
 * nbtguess.c
 *	  Shortens the binary search of a B-tree page by guessing its result.
 *
 * A binary search of a full page calls the comparator nine times, and on a
 * page that is not in the CPU's cache it waits for memory nearly as often.
 * But keys that are numbers tend to be spread evenly over the short range that
 * one page covers, so a key's value tells roughly where it is.
 *
 * The "rank" of a value is an unsigned 64-bit number that sorts as the value
 * does in the index, except that different values may have the same rank.  We
 * know how to rank integers, dates, times and uuids.  We search the page by
 * the ranks of one column, which needs no comparator, and call the result the
 * "guess".  Then we compare the key with the tuples on both sides of the
 * guess, which normally leaves nothing for the binary search to do.
 *
 * THE COMPARATOR DECIDES: the bounds of the search move only in _bt_probe(),
 * exactly as the binary search would move them.  Ranks only choose which
 * tuples are compared, so wrong ranks cannot cause a wrong result.
 *
 * TWO PROBES: we compare at most twice, so that is all that a bad guess can
 * add to the comparisons that a binary search needs at worst.
 *
 * One level above the leaves, the ranks of two neighboring pivots also tell how
 * far into its leaf the key lies.  We fetch that part of the leaf along with
 * its header, instead of after it.
 *
 * The caller holds a pin and a lock on the page throughout.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/access/nbtree/nbtguess.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/nbtprefetch.h"
#include "port/pg_bswap.h"
#include "port/pg_prefetch.h"
#include "storage/bufscale_prefetch_scan.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/uuid.h"

/* A binary search of fewer tuples than this is as quick as a guess. */
#define MIN_TUPLES			16

/*
 * Evenly spaced keys are found by two interpolations, and random ones mostly
 * by five.  After this many we take the keys to be skewed, and bisect.
 */
#define MAX_INTERPOLATIONS	6

/* How a Datum is turned into a rank */
typedef enum BTRankType
{
	BT_RANK_NONE,
	BT_RANK_INT16,
	BT_RANK_INT32,
	BT_RANK_INT64,
	BT_RANK_OID,
	BT_RANK_UUID,
} BTRankType;

/* The column of a page that we guess by */
typedef struct BTRankColumn
{
	Relation	rel;
	Page		page;
	AttrNumber	attno;
	BTRankType	type;
	uint64		invert;			/* all ones if descending, else zero */
	uint64		null_rank;		/* the least or the greatest rank */
} BTRankColumn;

/* How full the leaf of an index was that this process searched last */
typedef struct BTLeafLayout
{
	Oid			index;
	LocationIndex lower;		/* where its line pointers ended */
	LocationIndex upper;		/* where its tuples began */
} BTLeafLayout;

/* By the index's OID modulo the size, which suits the indexes of one query */
static BTLeafLayout leaf_layouts[32];

static inline BTLeafLayout *
_bt_leaf_layout(Relation rel)
{
	return &leaf_layouts[RelationGetRelid(rel) % lengthof(leaf_layouts)];
}

/*
 * Tell how to rank the column's values, and the key's, which may be of another
 * type.  We go by the comparator rather than by the types: it fixes both of
 * them, and an operator class with an order of its own has another one.
 */
static inline BTRankType
_bt_rank_types(Oid comparator, BTRankType *keytype)
{
	switch (comparator)
	{
		case F_BTINT2CMP:
			return *keytype = BT_RANK_INT16;
		case F_BTINT4CMP:
		case F_DATE_CMP:
			return *keytype = BT_RANK_INT32;
		case F_BTINT8CMP:
		case F_TIME_CMP:
		case F_TIMESTAMP_CMP:
		case F_TIMESTAMPTZ_CMP:
			return *keytype = BT_RANK_INT64;
		case F_BTOIDCMP:
			return *keytype = BT_RANK_OID;
		case F_UUID_CMP:
			return *keytype = BT_RANK_UUID;
		case F_BTINT24CMP:
			*keytype = BT_RANK_INT32;
			return BT_RANK_INT16;
		case F_BTINT28CMP:
			*keytype = BT_RANK_INT64;
			return BT_RANK_INT16;
		case F_BTINT42CMP:
			*keytype = BT_RANK_INT16;
			return BT_RANK_INT32;
		case F_BTINT48CMP:
			*keytype = BT_RANK_INT64;
			return BT_RANK_INT32;
		case F_BTINT82CMP:
			*keytype = BT_RANK_INT16;
			return BT_RANK_INT64;
		case F_BTINT84CMP:
			*keytype = BT_RANK_INT32;
			return BT_RANK_INT64;
		default:
			return *keytype = BT_RANK_NONE;
	}
}

/* Rank a value that is not null, for an ascending column. */
static pg_always_inline uint64
_bt_rank_datum(BTRankType type, Datum datum)
{
	const uint64 zero = UINT64CONST(1) << 63;	/* the rank of 0 */
	uint64		prefix;

	if (type == BT_RANK_INT32)
		return zero + DatumGetInt32(datum);
	if (type == BT_RANK_INT64)
		return zero + DatumGetInt64(datum);
	if (type == BT_RANK_INT16)
		return zero + DatumGetInt16(datum);
	if (type == BT_RANK_OID)
		return DatumGetObjectId(datum);

	Assert(type == BT_RANK_UUID);
	memcpy(&prefix, DatumGetUUIDP(datum)->data, sizeof(prefix));
	return pg_ntoh64(prefix);
}

/* Rank the column's value in a tuple, reading it as _bt_compare() does. */
static pg_always_inline uint64
_bt_rank_tuple(const BTRankColumn *column, OffsetNumber offnum)
{
	Page		page = column->page;
	IndexTuple	itup = (IndexTuple) PageGetItem(page, PageGetItemId(page, offnum));
	Datum		datum;
	bool		isnull;

	/* A column that was truncated away stands for minus infinity. */
	if (unlikely(BTreeTupleGetNAtts(itup, column->rel) < column->attno))
		return 0;

	datum = index_getattr(itup, column->attno, RelationGetDescr(column->rel),
						  &isnull);
	if (unlikely(isnull))
		return column->null_rank;
	return _bt_rank_datum(column->type, datum) ^ column->invert;
}

static pg_always_inline void
_bt_prefetch_tuple(Page page, OffsetNumber offnum)
{
	pg_prefetch_line(page + ItemIdGetOffset(PageGetItemId(page, offnum)));
}

/*
 * Fetch the tuples that the first three rounds of a binary search can meet, so
 * that it waits for memory once instead of three times.
 */
static void
_bt_prefetch_eighths(Page page, OffsetNumber low, OffsetNumber high)
{
	Assert(low < high);
	for (int i = 1; i < 8; i++)
		_bt_prefetch_tuple(page, low + (high - low) * i / 8);
}

/*
 * Return the first offset after "below" whose rank is at least "rank", or else
 * "above".  We are given the ranks at these two, and do not read them again.
 */
static pg_always_inline OffsetNumber
_bt_find_rank(const BTRankColumn *column, uint64 rank,
			  int below, uint64 below_rank, int above, uint64 above_rank)
{
	for (int round = 0; above - below > 1; round++)
	{
		int			next;
		uint64		next_rank;

		/* This holds even if the page is not in the order of its ranks. */
		Assert(below_rank < rank && rank <= above_rank);

		if (round < MAX_INTERPOLATIONS)
		{
			double		fraction = (double) (rank - below_rank) /
				(double) (above_rank - below_rank);

			next = below + (int) (fraction * (above - below) + 0.5);
			next = Max(next, below + 1);
			next = Min(next, above - 1);
		}
		else
		{
			if (round == MAX_INTERPOLATIONS)
				_bt_prefetch_eighths(column->page, below + 1, above);
			next = below + (above - below) / 2;
		}

		next_rank = _bt_rank_tuple(column, next);
		if (next_rank < rank)
		{
			below = next;
			below_rank = next_rank;
		}
		else
		{
			above = next;
			above_rank = next_rank;
		}
	}
	return above;
}

/*
 * Return the first offset from "low" whose rank is above "rank", or "high".
 * It is usually near, so take steps that double, and then bisect.
 */
static pg_noinline OffsetNumber
_bt_skip_rank(BTRankColumn column, uint64 rank, int low, int high)
{
	for (int step = 1; low < high; step *= 2)
	{
		int			next = low + Min(step - 1, (high - low) / 2);

		if (_bt_rank_tuple(&column, next) <= rank)
			low = next + 1;
		else
			high = next;
	}
	return low;
}

/*
 * Do one round of _bt_binsrch()'s loop at an offset of our choice, unless the
 * bounds exclude that already.  Return whether the result lies after it.
 */
static pg_always_inline bool
_bt_probe(Relation rel, BTScanInsert key, Page page, OffsetNumber offnum,
		  OffsetNumber *low, OffsetNumber *high)
{
	if (offnum >= *low && offnum < *high)
	{
		if (_bt_compare(rel, key, page, offnum) >= (key->nextkey ? 0 : 1))
			*low = offnum + 1;
		else
			*high = offnum;
	}
	return offnum < *low;
}

static inline void
_bt_remember_leaf(Relation rel, Page page)
{
	BTLeafLayout *layout = _bt_leaf_layout(rel);

	layout->index = RelationGetRelid(rel);
	layout->lower = ((PageHeader) page)->pd_lower;
	layout->upper = ((PageHeader) page)->pd_upper;
}

/*
 * The search is about to descend to the leaf that this pivot points to.  Fetch
 * what we will read there, supposing that it is as full as the last leaf and
 * that its tuples were added in order.  Building an index and splitting a page
 * both leave them so.
 */
static pg_always_inline void
_bt_prefetch_leaf(const BTRankColumn *column, uint64 rank, OffsetNumber offnum)
{
	Page		page = column->page;
	const BTLeafLayout *layout = _bt_leaf_layout(column->rel);
	IndexTuple	pivot = (IndexTuple) PageGetItem(page, PageGetItemId(page, offnum));
	bool		is_last = offnum == PageGetMaxOffsetNumber(page);
	uint64		from;
	uint64		to;

	/* There is a pivot or a high key after this pivot. */
	Assert(!is_last || !P_RIGHTMOST(BTPageGetOpaque(page)));

	if (layout->index != RelationGetRelid(column->rel) ||
		!ScanPrefetchIsUseful(column->rel))
		return;

	from = _bt_rank_tuple(column, offnum);
	to = _bt_rank_tuple(column, is_last ? P_HIKEY : offnum + 1);
	if (from <= rank && rank < to)
	{
		/* Line pointers grow from the page's start, and tuples from its end. */
		const int	start = SizeOfPageHeaderData;
		const int	end = BLCKSZ - sizeof(BTPageOpaqueData);
		double		fraction = (double) (rank - from) / (double) (to - from);
		int			lp = start + (int) (fraction * (layout->lower - start));
		int			tuple = end - (int) (fraction * (end - layout->upper));

		/*
		 * After a build, the high key is the lowest tuple.  Random keys miss
		 * their place by several tuples, so take three lines on each side.
		 */
		int			positions[] = {
			0, end, layout->upper, lp - 32, lp + 32,
			tuple, tuple - 64, tuple + 64, tuple - 128, tuple + 128,
			tuple - 192, tuple + 192
		};

		ScanPrefetchPositions(column->rel, BTreeTupleGetDownLink(pivot),
							  positions, lengthof(positions));
	}
}

/*
 * Guess where the key belongs, and probe there.  Return false if its type or
 * the page's contents allow no guess.
 */
static pg_always_inline bool
_bt_guess(Relation rel, BTScanInsert key, Page page,
		  OffsetNumber *low, OffsetNumber *high)
{
	BTPageOpaque opaque = BTPageGetOpaque(page);
	BTRankColumn column = {.rel = rel,.page = page};

	/* The first tuple of an internal page has no key. */
	OffsetNumber first = P_ISLEAF(opaque) ? *low : *low + 1;

	/*
	 * The high key stands in for a tuple after the last.  Unlike the last
	 * tuple it is in the CPU's cache, since _bt_moveright() has just read it.
	 */
	OffsetNumber last = P_RIGHTMOST(opaque) ? *high - 1 : *high;

	/*
	 * A key that lacks some columns tends to equal a long run of a leaf's
	 * tuples.  Ranks find the end of such a run more slowly than bisection.
	 */
	if (P_ISLEAF(opaque) && key->keysz < IndexRelationGetNumberOfKeyAttributes(rel))
		return false;

	for (int i = 0; i < key->keysz; i++)
	{
		ScanKey		scankey = &key->scankeys[i];
		BTRankType	keytype;
		uint64		rank;
		uint64		first_rank;
		uint64		last_rank;
		OffsetNumber guess;

		column.type = _bt_rank_types(scankey->sk_func.fn_oid, &keytype);
		if (column.type == BT_RANK_NONE || (scankey->sk_flags & SK_ISNULL))
			return false;
		column.attno = scankey->sk_attno;
		column.invert = (scankey->sk_flags & SK_BT_DESC) ? PG_UINT64_MAX : 0;
		column.null_rank = (scankey->sk_flags & SK_BT_NULLS_FIRST) ? 0 : PG_UINT64_MAX;

		rank = _bt_rank_datum(keytype, scankey->sk_argument) ^ column.invert;
		first_rank = _bt_rank_tuple(&column, first);
		last_rank = _bt_rank_tuple(&column, P_RIGHTMOST(opaque) ? last : P_HIKEY);

		/* If the whole page has the key's value here, try the next column. */
		if (rank == first_rank && rank == last_rank)
			continue;

		if (rank <= first_rank)
			guess = first;
		else if (rank > last_rank)
			guess = *high;
		else
			guess = _bt_find_rank(&column, rank, first, first_rank, last, last_rank);

		/*
		 * The guess is the first tuple that ranks as high as the key.  The
		 * key belongs just before it, or else among the tuples of equal rank.
		 */
		if (_bt_probe(rel, key, page, guess, low, high))
			guess = _bt_skip_rank(column, rank, *low, *high);
		else
			guess--;
		(void) _bt_probe(rel, key, page, guess, low, high);

		if (P_ISLEAF(opaque))
			_bt_remember_leaf(rel, page);
		else if (opaque->btpo_level == 1 && *low > first && *low <= last)
			_bt_prefetch_leaf(&column, rank, *low - 1);
		return true;
	}
	return false;
}

/*
 * Narrow the bounds of _bt_binsrch(), keeping the invariant of its loop.  On
 * entry they must span all data items of the page.
 */
void
_bt_narrow_search(Relation rel, BTScanInsert key, Page page,
				  OffsetNumber *low, OffsetNumber *high)
{
	BTPageOpaque opaque = BTPageGetOpaque(page);

	Assert(*low == P_FIRSTDATAKEY(opaque));
	Assert(*high == PageGetMaxOffsetNumber(page) + 1);

	if (!bufscale_prefetch || *high - *low < MIN_TUPLES)
		return;

	/* Internal pages are few, and likely to be in the CPU's cache. */
	if (!_bt_guess(rel, key, page, low, high) && P_ISLEAF(opaque))
		_bt_prefetch_eighths(page, *low, *high);
}

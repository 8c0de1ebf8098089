/*-------------------------------------------------------------------------
 *
 * nbtpeek.c
 *	  Searches a B-tree without being noticed, in order to read ahead.
 *
 * We search private copies of the pages; see readahead/page_copies.c.  So we count
 * no use of a buffer, take no predicate lock, and call comparators with no lock
 * held.
 *
 * ONLY HINTS: what we find decides nothing but which read hints are given.  So we
 * do not move right after a split, and simply give up on a page that is not what
 * its parent led us to expect.
 *
 * What we allocate is left in the current memory context.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/access/nbtree/nbtpeek.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/nbtpeek.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type_d.h"
#include "storage/bufscale_readahead.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

static bool
_bt_may_compare_parts(Oid type)
{
	return _bt_may_compare_early(lookup_type_cache(type, TYPECACHE_CMP_PROC)->cmp_proc, type);
}

/*
 * Can nobody tell if we compare values of a type more often than the scan would?
 * A comparator that is written in a procedural language might count its calls.
 */
bool
_bt_may_compare_early(Oid comparator, Oid type)
{
	HeapTuple	tuple;
	TupleDesc	fields;
	bool		result = true;

	/* These call the comparators of a value's parts. */
	switch (comparator)
	{
		case F_BTARRAYCMP:
			return _bt_may_compare_parts(get_base_element_type(type));
		case F_MULTIRANGE_CMP:
			return _bt_may_compare_parts(get_multirange_range(getBaseType(type)));
		case F_RANGE_CMP:
			type = getBaseType(type);
			return _bt_may_compare_early(lookup_type_cache(type, TYPECACHE_RANGE_INFO)->rng_cmp_proc_finfo.fn_oid,
										 get_range_subtype(type));
		case F_BTRECORDCMP:
			if (type == RECORDOID)
				return false;
			fields = lookup_rowtype_tupdesc(getBaseType(type), -1);
			for (int i = 0; result && i < fields->natts; i++)
				result = TupleDescAttr(fields, i)->attisdropped ||
					_bt_may_compare_parts(TupleDescAttr(fields, i)->atttypid);
			ReleaseTupleDesc(fields);
			return result;
	}

	if (!HeapTupleIsValid(tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(comparator))))
		return false;
	result = ((Form_pg_proc) GETSTRUCT(tuple))->provolatile != PROVOLATILE_VOLATILE &&
		(((Form_pg_proc) GETSTRUCT(tuple))->prolang == INTERNALlanguageId ||
		 ((Form_pg_proc) GETSTRUCT(tuple))->prolang == ClanguageId);
	ReleaseSysCache(tuple);
	return result;
}

/*
 * Copy the keys of a running scan, with each array as its present element.
 */
ScanKey
_bt_current_keys(BTScanOpaque so)
{
	ScanKey		keys = palloc_array(ScanKeyData, so->numberOfKeys);

	Assert(!so->skipScan);

	for (int i = 0; i < so->numberOfKeys; i++)
	{
		keys[i] = so->keyData[i];
		keys[i].sk_flags &= ~SK_SEARCHARRAY;
	}
	return keys;
}

static BTScanInsert
_bt_new_bound(Relation index, bool high)
{
	BTScanInsert bound = palloc0(offsetof(BTScanInsertData, scankeys) + sizeof(ScanKeyData) *
								 IndexRelationGetNumberOfKeyAttributes(index));

	_bt_metaversion(index, &bound->heapkeyspace, &bound->allequalimage);
	bound->nextkey = bound->backward = high;
	return bound;
}

/* Add the next column to a bound, with the value of a key, or else with NULL. */
static bool
_bt_extend_bound(Relation index, BTScanInsert bound, const ScanKeyData *key)
{
	int			column = bound->keysz++;
	ScanKey		entry = &bound->scankeys[column];
	Oid			type = index->rd_opcintype[column];
	Oid			comparator;

	Assert(column < IndexRelationGetNumberOfKeyAttributes(index));

	entry->sk_attno = column + 1;
	entry->sk_flags = index->rd_indoption[column] << SK_BT_INDOPTION_SHIFT;
	if (key == NULL || (key->sk_flags & SK_ISNULL))
	{
		entry->sk_flags |= SK_ISNULL;
		return true;
	}

	comparator = get_opfamily_proc(index->rd_opfamily[column], type,
								   OidIsValid(key->sk_subtype) ? key->sk_subtype : type,
								   BTORDER_PROC);
	if (!_bt_may_compare_early(comparator, TupleDescAttr(RelationGetDescr(index), column)->atttypid))
		return false;
	fmgr_info(comparator, &entry->sk_func);
	entry->sk_collation = key->sk_collation;
	entry->sk_argument = key->sk_argument;
	return true;
}

/* What a key asks for, in the order of the index; InvalidStrategy if unknown */
static StrategyNumber
_bt_key_strategy(Relation index, const ScanKeyData *key)
{
	if (key->sk_flags & (SK_ROW_HEADER | SK_SEARCHARRAY))
		return InvalidStrategy;
	if (key->sk_flags & SK_SEARCHNULL)
		return BTEqualStrategyNumber;

	/* Preprocessing commutes the keys of a descending column, and marks them. */
	if ((index->rd_indoption[key->sk_attno - 1] & INDOPTION_DESC) &&
		!(key->sk_flags & SK_BT_DESC))
		return BTCommuteStrategyNumber(key->sk_strategy);
	return key->sk_strategy;
}

/*
 * Work out the range for some scan keys, whether preprocessed or not.  Returns
 * false if nothing can match, or if we may not compare with them.  The range
 * points to the keys' values.
 */
bool
_bt_make_range(Relation index, const ScanKeyData *keys, int nkeys, BTRange *range)
{
	int			next = 0;
	bool		equal = true;

	/* Nobody has read the metapage, or the index is empty. */
	if (index->rd_amcache == NULL)
		return false;

	range->low = _bt_new_bound(index, false);
	range->high = _bt_new_bound(index, true);
	range->tight = true;

	for (int i = 0; i < nkeys; i++)
	{
		if ((keys[i].sk_flags & (SK_ISNULL | SK_SEARCHNULL | SK_SEARCHNOTNULL)) == SK_ISNULL)
			return false;
	}

	/* Take a column at a time, up to the first that has no equality. */
	for (int attno = 1; equal && next < nkeys && keys[next].sk_attno == attno; attno++)
	{
		bool		nulls_first = index->rd_indoption[attno - 1] & INDOPTION_NULLS_FIRST;
		const ScanKeyData *low = NULL;
		const ScanKeyData *high = NULL;

		for (; next < nkeys && keys[next].sk_attno == attno; next++)
		{
			const ScanKeyData *key = &keys[next];
			StrategyNumber strategy;

			if (key->sk_flags & SK_SEARCHNOTNULL)
				continue;
			strategy = _bt_key_strategy(index, key);
			if (strategy == InvalidStrategy ||
				(strategy >= BTEqualStrategyNumber && low != NULL) ||
				(strategy <= BTEqualStrategyNumber && high != NULL))
			{
				range->tight = false;
				continue;
			}
			if (strategy >= BTEqualStrategyNumber)
			{
				low = key;
				range->low->nextkey = strategy == BTGreaterStrategyNumber;
			}
			if (strategy <= BTEqualStrategyNumber)
			{
				high = key;
				range->high->nextkey = strategy != BTLessStrategyNumber;
			}
		}
		equal = low != NULL && low == high;

		/* On a side that has no key, the range ends at the NULLs, if any. */
		if (low == NULL && nulls_first)
			range->low->nextkey = true;
		if (high == NULL && !nulls_first)
			range->high->nextkey = false;

		if (((low != NULL || nulls_first) && !_bt_extend_bound(index, range->low, low)) ||
			((high != NULL || !nulls_first) && !_bt_extend_bound(index, range->high, high)))
			return false;
	}

	/* With a key on a later column, a scan may skip parts of the range. */
	range->exact = range->tight && next == nkeys;
	range->tight &= next == nkeys || next > 0;
	return true;
}

/*
 * Begin a descent at the root, which any scan of the index will have found.
 */
void
_bt_peek_begin(BTDescent *descent, Relation index)
{
	BTMetaPageData *meta = index->rd_amcache;

	descent->index = index;
	descent->block = meta != NULL ? meta->btm_fastroot : P_NONE;
	descent->level = meta != NULL ? meta->btm_fastlevel : 0;
}

/*
 * Return a copy of the page that a descent has come to, or NULL.  It is good until
 * the next call.  This may wait for the disk.
 */
Page
_bt_peek_page(BTPeek *peek, const BTDescent *descent)
{
	Page		page = peek->page.data;

	if (descent->block == P_NONE)
		return NULL;

	if (peek->index != descent->index || peek->block != descent->block)
	{
		peek->index = NULL;
		if (!ReadAheadCopyPage(descent->index, descent->block, page) ||
			PageGetSpecialSize(page) != MAXALIGN(sizeof(BTPageOpaqueData)))
			return NULL;
		peek->index = descent->index;
		peek->block = descent->block;
	}

	if (P_IGNORE(BTPageGetOpaque(page)) || BTPageGetOpaque(page)->btpo_level != descent->level ||
		PageGetMaxOffsetNumber(page) < P_FIRSTDATAKEY(BTPageGetOpaque(page)))
		return NULL;
	return page;
}

/*
 * Return the first offset of a page that is not before a key.  That may be the
 * one after the last.  On an internal page it is never the first.
 */
OffsetNumber
_bt_peek_search(Relation index, BTScanInsert key, Page page)
{
	OffsetNumber low = P_FIRSTDATAKEY(BTPageGetOpaque(page));
	OffsetNumber high = PageGetMaxOffsetNumber(page) + 1;

	while (low < high)
	{
		OffsetNumber middle = low + (high - low) / 2;

		if (_bt_compare(index, key, page, middle) >= (key->nextkey ? 0 : 1))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/*
 * Take a descent one level down, towards a key.
 */
void
_bt_peek_down(BTPeek *peek, BTDescent *descent, BTScanInsert key)
{
	Page		page = _bt_peek_page(peek, descent);

	Assert(descent->level > 0);

	descent->level--;
	descent->block = page == NULL ? P_NONE :
		BTreeTupleGetDownLink(_bt_peek_tuple(page, _bt_peek_search(descent->index, key, page) - 1));
}

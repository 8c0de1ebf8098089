/*-------------------------------------------------------------------------
 *
 * nbtaheadarrays.c
 *	  Reads ahead for the later keys of a B-tree scan with "= ANY".
 *
 * The scan has sorted its arrays, and goes through all combinations of their
 * elements like an odometer.  We number those "keys" in that order.  When the scan
 * comes to one that we have not looked up, we look up a batch from there on.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/access/nbtree/nbtaheadarrays.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/nbtpeek.h"
#include "access/nbtreadahead.h"
#include "executor/execUpdateAhead.h"
#include "storage/bufscale_readahead.h"
#include "utils/memutils.h"

/* Turn the place of an element in its array into that in the scan, or back. */
static inline int
_bt_in_scan_order(const BTArrayKeyInfo *array, ScanDirection dir, int element)
{
	return ScanDirectionIsForward(dir) ? element : array->num_elems - 1 - element;
}

/* Return the number of keys, and the present one; or 0 if there are too many. */
static int64
_bt_count_keys(BTScanOpaque so, ScanDirection dir, int64 *present)
{
	int64		count = 1;

	*present = 0;
	for (int i = 0; i < so->numArrayKeys; i++)
	{
		BTArrayKeyInfo *array = &so->arrayKeys[i];

		Assert(array->cur_elem >= 0 && array->cur_elem < array->num_elems);
		if ((count *= array->num_elems) > PG_INT32_MAX)
			return 0;
		*present = *present * array->num_elems + _bt_in_scan_order(array, dir, array->cur_elem);
	}
	return count;
}

static void
_bt_set_key(BTScanOpaque so, ScanDirection dir, int64 number, ScanKey keys)
{
	for (int i = so->numArrayKeys - 1; i >= 0; i--)
	{
		BTArrayKeyInfo *array = &so->arrayKeys[i];

		keys[array->scan_key].sk_argument =
			array->elem_values[_bt_in_scan_order(array, dir, number % array->num_elems)];
		number /= array->num_elems;
	}
}

static bool
_bt_selects_one_row(Relation index, const ScanKeyData *keys, int nkeys)
{
	for (int i = 0; i < nkeys; i++)
	{
		if (keys[i].sk_strategy != BTEqualStrategyNumber || (keys[i].sk_flags & SK_ISNULL))
			return false;
	}
	return index->rd_index->indisunique && nkeys == IndexRelationGetNumberOfKeyAttributes(index);
}

/* Look up the keys from the present one on, but no more than so many. */
static void
_bt_look_up_keys(IndexScanDesc scan, BTReadAhead *ahead, ScanDirection dir,
				 int64 keys_left, int depth)
{
	BTScanOpaque so = &ahead->base;
	Relation	index = scan->indexRelation;
	ScanKey		keys = _bt_current_keys(so);
	int64		demand = _bt_read_ahead_demand(scan, ahead);
	int64		count;
	BTLookup	first = {index, scan->heapRelation, scan->xs_want_itup, dir};
	BTLookup   *lookups;
	BTLookupResult result;

	/* Whatever keeps us from looking up this key would stop all the others. */
	ahead->keys_to = PG_INT64_MAX;
	if (!_bt_make_range(index, keys, so->numberOfKeys, &first.range) || !first.range.tight)
		return;

	/* Otherwise an array is only a filter, and its keys are no descents. */
	if (so->keyData[so->arrayKeys[so->numArrayKeys - 1].scan_key].sk_attno >
		Min(first.range.low->keysz, first.range.high->keysz))
		return;

	if (first.heap != NULL && ReadAheadChunk(first.heap) == 0)
		first.heap = NULL;
	first.demand = demand == DEMAND_ALL ? DEMAND_ALL : 1;

	/* Unless the index is unique, one key may have all rows that are wanted. */
	if (demand == DEMAND_ALL || _bt_selects_one_row(index, keys, so->numberOfKeys))
		count = Max(demand, ReadAheadRisk(ahead->missing_for_keys, ahead->first_demand));
	else
		count = 1 + ReadAheadRisk(ahead->missing_for_keys, 0);
	count = Min(count, keys_left);
	count = Min(count, ahead->keys_at_once > 0 ? ahead->keys_at_once : depth);

	lookups = palloc_array(BTLookup, count);
	for (int i = 0; i < count; i++)
	{
		lookups[i] = first;
		_bt_set_key(so, dir, ahead->keys_from + i, keys);
		if (!_bt_make_range(index, keys, so->numberOfKeys, &lookups[i].range))
			return;
	}

	result = _bt_hint_lookups(lookups, count, depth, &ahead->history);
	ExecUpdateAheadOfLookups(lookups, result.done, &ahead->history);
	ahead->keys_to = ahead->keys_from + result.done;
	ahead->keys_at_once = result.next_size;
	ahead->missing_for_keys += result.missing;
}

/*
 * The scan is about to go to another leaf.
 */
void
_bt_hint_array_keys(IndexScanDesc scan, ScanDirection dir)
{
	BTReadAhead *ahead = _bt_read_ahead_state(scan);
	MemoryContext context;
	MemoryContext old_context;
	int64		present = 0;
	int64		count;
	int			chunk;

	count = ahead->base.skipScan ? 0 : _bt_count_keys(&ahead->base, dir, &present);

	if (count - present < 2 || (present >= ahead->keys_from && present < ahead->keys_to) ||
		(chunk = ReadAheadChunk(scan->indexRelation)) == 0)
		return;

	context = AllocSetContextCreate(CurrentMemoryContext, "B-tree read ahead",
									ALLOCSET_DEFAULT_SIZES);
	old_context = MemoryContextSwitchTo(context);
	ahead->keys_from = present;
	_bt_look_up_keys(scan, ahead, dir, count - present, 2 * chunk);
	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(context);
}

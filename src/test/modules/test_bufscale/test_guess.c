/*-------------------------------------------------------------------------
 *
 * test_guess.c
 *	  Checks the guessing search of a B-tree page against a linear search.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/test/modules/test_bufscale/test_guess.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/nbtprefetch.h"
#include "common/pg_prng.h"
#include "executor/executor.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

/* The comparator of the first column, and how often it has been called */
static FmgrInfo first_comparator;
static int	comparisons;

static Datum
counting_comparator(PG_FUNCTION_ARGS)
{
	comparisons++;
	return FunctionCall2Coll(&first_comparator, PG_GET_COLLATION(),
							 PG_GETARG_DATUM(0), PG_GETARG_DATUM(1));
}

/*
 * Make a search key from a row, whose columns may have other types than the
 * index's.  If "pose" is set, the first comparator claims to be btint4cmp.
 */
static BTScanInsert
make_key(Relation index, HeapTupleHeader row, bool pose)
{
	BTScanInsert key = _bt_mkscankey(index, NULL);
	TupleDesc	desc = lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(row),
											  HeapTupleHeaderGetTypMod(row));

	if (desc->natts < 1 || desc->natts > IndexRelationGetNumberOfKeyAttributes(index))
		elog(ERROR, "the key has a wrong number of columns");
	_bt_metaversion(index, &key->heapkeyspace, &key->allequalimage);
	key->keysz = desc->natts;

	for (int i = 0; i < desc->natts; i++)
	{
		ScanKey		scankey = &key->scankeys[i];
		bool		isnull;

		fmgr_info(get_opfamily_proc(index->rd_opfamily[i], index->rd_opcintype[i],
									TupleDescAttr(desc, i)->atttypid, BTORDER_PROC),
				  &scankey->sk_func);
		scankey->sk_argument = GetAttributeByNum(row, i + 1, &isnull);
		if (!isnull)
			scankey->sk_flags &= ~SK_ISNULL;
	}
	ReleaseTupleDesc(desc);

	first_comparator = key->scankeys[0].sk_func;
	key->scankeys[0].sk_func.fn_addr = counting_comparator;
	if (pose)
		key->scankeys[0].sk_func.fn_oid = F_BTINT4CMP;
	return key;
}

/*
 * Check that narrowing keeps the search's result within its bounds, and return
 * how many tuples it leaves to the binary search.
 */
static int
check_page(Relation index, BTScanInsert key, Page page)
{
	OffsetNumber low = P_FIRSTDATAKEY(BTPageGetOpaque(page));
	OffsetNumber high = PageGetMaxOffsetNumber(page) + 1;
	OffsetNumber result = low;

	while (result < high &&
		   _bt_compare(index, key, page, result) >= (key->nextkey ? 0 : 1))
		result++;

	comparisons = 0;
	_bt_narrow_search(index, key, page, &low, &high);

	if (result < low || result > high)
		elog(ERROR, "offset %u is outside the bounds %u and %u", result, low, high);
	if (comparisons > 2)
		elog(ERROR, "narrowing took %d comparisons", comparisons);
	return high - low;
}

/*
 * Search a random page and those on the key's path, in each way that the tree
 * is searched.  Return the most tuples that narrowing left on the key's leaf.
 */
PG_FUNCTION_INFO_V1(test_bufscale_guess);
Datum
test_bufscale_guess(PG_FUNCTION_ARGS)
{
	Relation	index = index_open(PG_GETARG_OID(0), AccessShareLock);
	BTScanInsert key = make_key(index, PG_GETARG_HEAPTUPLEHEADER(1), PG_GETARG_BOOL(3));
	BlockNumber nblocks = RelationGetNumberOfBlocks(index);
	pg_prng_state prng;
	ItemPointerData tid;
	int			most = 0;

	pg_prng_seed(&prng, PG_GETARG_INT32(2));
	ItemPointerSet(&tid, pg_prng_uint64_range(&prng, 0, 30),
				   pg_prng_uint64_range(&prng, 1, 200));

	/* The ways are those of >=, >, < and <=, and that of an insertion. */
	for (int way = 0; way < 5; way++)
	{
		List	   *blocks = NIL;
		BTStack		stack;
		Buffer		buffer;

		key->nextkey = (way & 1) != 0;
		key->backward = (way & 2) != 0;
		if (way == 4 && key->keysz == IndexRelationGetNumberOfKeyAttributes(index))
			key->scantid = &tid;

		stack = _bt_search(index, NULL, key, &buffer, BT_READ);
		if (!BufferIsValid(buffer))
			elog(ERROR, "the index is empty");
		if (key->scantid == NULL)
		{
			int			left = check_page(index, key, BufferGetPage(buffer));

			most = Max(most, left);
		}
		_bt_relbuf(index, buffer);

		for (; stack != NULL; stack = stack->bts_parent)
			blocks = lappend_int(blocks, stack->bts_blkno);
		blocks = lappend_int(blocks, pg_prng_uint64_range(&prng, 1, nblocks - 1));
		foreach_int(block, blocks)
		{
			buffer = _bt_getbuf(index, block, BT_READ);
			if (!P_IGNORE(BTPageGetOpaque(BufferGetPage(buffer))))
				(void) check_page(index, key, BufferGetPage(buffer));
			_bt_relbuf(index, buffer);
		}
	}

	index_close(index, AccessShareLock);
	PG_RETURN_INT32(most);
}

/*-------------------------------------------------------------------------
 *
 * test_page_checksum.c
 *	  Test code for page checksums.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/test/modules/test_page_checksum/test_page_checksum.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "common/pg_prng.h"
#include "funcapi.h"
#include "storage/bufpage.h"
#include "storage/checksum.h"
#include "storage/checksum_fast.h"

PG_MODULE_MAGIC;

/*
 * The seed gives the page's contents, its block number and its alignment,
 * which may be as poor as pg_checksum_page() allows.
 */
PG_FUNCTION_INFO_V1(test_page_checksum);
Datum
test_page_checksum(PG_FUNCTION_ARGS)
{
	uint32		seed = PG_GETARG_INT32(0);
	uint32	   *words = palloc_array(uint32, BLCKSZ / sizeof(uint32) + 8);
	char	   *page = (char *) (words + seed % 8);
	pg_prng_state prng;
	BlockNumber block;
	TupleDesc	tupdesc;
	Datum		values[2];
	const bool	nulls[2] = {0};

	pg_prng_seed(&prng, seed);
	block = pg_prng_uint32(&prng);
	for (Size i = 0; i < BLCKSZ / sizeof(uint32) + 8; i++)
		words[i] = pg_prng_uint32(&prng);
	((PageHeader) page)->pd_upper |= 1; /* not a new page */

	values[0] = Int32GetDatum(pg_checksum_page_fast(page, block));
	values[1] = Int32GetDatum(pg_checksum_page(page, block));

	if (get_call_result_type(fcinfo, NULL, &tupdesc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(tupdesc, values, nulls)));
}

/*-------------------------------------------------------------------------
 *
 * test_prefetch.c
 *	  Shows what scans fetch ahead, and has them do it on random bytes.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/test/modules/test_bufscale/test_prefetch.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifndef WIN32
#include <sys/mman.h>
#endif

#include "access/heapam_prefetch.h"
#include "access/relation.h"
#include "common/pg_prng.h"
#include "funcapi.h"
#include "storage/bufscale_lookup.h"
#include "storage/bufscale_prefetch.h"
#include "storage/bufscale_prefetch_scan.h"
#include "utils/rel.h"

/* More than an offset number or a line pointer can reach */
#define GUARD_SIZE	(1024 * 1024)

/*
 * Return the blocks of a relation that this process has pinned or taken step 2
 * for since the last call.  Two whose buffers collide count as the later one.
 */
PG_FUNCTION_INFO_V1(test_bufscale_recent_blocks);
Datum
test_bufscale_recent_blocks(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;
	Relation	rel = relation_open(PG_GETARG_OID(0), AccessShareLock);

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	for (int i = 0; i < BUFFER_LOOKUP_RECENT; i++)
	{
		BufferTag  *tag = &GetBufferDescriptor(BufferLookupRecent[i])->tag;
		Datum		block = Int64GetDatum(tag->blockNum);
		bool		isnull = false;

		if (BufTagMatchesRelFileLocator(tag, &rel->rd_locator) &&
			BufTagGetForkNum(tag) == MAIN_FORKNUM)
			tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, &block, &isnull);
		BufferLookupRecent[i] = 0;
	}
	relation_close(rel, AccessShareLock);
	return (Datum) 0;
}

/* Read a relation's first page, and say whether that has prepared for a miss. */
PG_FUNCTION_INFO_V1(test_bufscale_prefetches_for_miss);
Datum
test_bufscale_prefetches_for_miss(PG_FUNCTION_ARGS)
{
	Relation	rel = relation_open(PG_GETARG_OID(0), AccessShareLock);

	BufferPrefetchLookupsLeft = 0;
	ReleaseBuffer(ReadBuffer(rel, 0));
	relation_close(rel, AccessShareLock);
	PG_RETURN_BOOL(BufferPrefetchLookupsLeft > 0);
}

#ifndef WIN32

/* Fill a page with random bytes, and fetch random rows of it ahead. */
static void
prefetch_from_noise(Relation rel, PageData *page, pg_prng_state *prng)
{
	ItemPointerData tids[SCAN_PREFETCH_MAX_TIDS];

	for (int i = 0; i < BLCKSZ / sizeof(uint64); i++)
		((uint64 *) page)[i] = pg_prng_uint64(prng);

	/* Let small offset numbers be as common as large ones. */
	for (int i = 0; i < lengthof(tids); i++)
		ItemPointerSet(&tids[i], 0, (uint16) pg_prng_uint32(prng) >> (i % 16));

	ScanPrefetchHints(rel, tids, lengthof(tids));
	ScanPrefetchHeaders(rel, tids, lengthof(tids));
	ScanPrefetchRows(rel, tids, lengthof(tids));
	for (int i = 0; i < lengthof(tids); i++)
		ScanPrefetchRowOfPage(page, ItemPointerGetOffsetNumberNoCheck(&tids[i]));
}
#endif

/*
 * Fetch ahead from so many pages of random bytes, which pose as the relation's
 * first page.  A read outside of one crashes the process.
 */
PG_FUNCTION_INFO_V1(test_bufscale_prefetch_noise);
Datum
test_bufscale_prefetch_noise(PG_FUNCTION_ARGS)
{
#ifndef WIN32
	Relation	rel = relation_open(PG_GETARG_OID(0), AccessShareLock);
	Buffer		buffer = ReadBuffer(rel, 0);
	char	   *pool = BufferBlocks;
	char	   *area;
	pg_prng_state prng;

	area = mmap(NULL, 2 * GUARD_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (area == MAP_FAILED ||
		mprotect(area + GUARD_SIZE, BLCKSZ, PROT_READ | PROT_WRITE) != 0)
		elog(ERROR, "could not map a guarded page: %m");

	/* Move this process's idea of the pool, so that the buffer is our page. */
	BufferBlocks = (char *) ((uintptr_t) area + GUARD_SIZE - (Size) (buffer - 1) * BLCKSZ);
	pg_prng_seed(&prng, PG_GETARG_INT32(1));
	for (int i = 0; i < PG_GETARG_INT32(2); i++)
		prefetch_from_noise(rel, area + GUARD_SIZE, &prng);
	BufferBlocks = pool;

	munmap(area, 2 * GUARD_SIZE);
	ReleaseBuffer(buffer);
	relation_close(rel, AccessShareLock);
#else
	elog(ERROR, "guarded pages are not supported on this platform");
#endif
	PG_RETURN_VOID();
}

/* Return the block whose rows a sequential scan is fetching ahead, if any. */
PG_FUNCTION_INFO_V1(test_bufscale_block_ahead);
Datum
test_bufscale_block_ahead(PG_FUNCTION_ARGS)
{
	if (heap_prefetch_page == NULL)
		PG_RETURN_NULL();
	PG_RETURN_INT64(GetBufferDescriptor((heap_prefetch_page - BufferBlocks) / BLCKSZ)->tag.blockNum);
}

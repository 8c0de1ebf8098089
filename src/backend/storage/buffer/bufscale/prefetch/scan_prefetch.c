/*-------------------------------------------------------------------------
 *
 * scan_prefetch.c
 *	  Fetches the parts of a page that a scan is about to read.
 *
 * bufscale_prefetch_scan.h describes the three steps that a scan takes.
 *
 * We find a page by its hint alone, and neither compare the buffer's tag nor
 * pin it.  The buffer may therefore hold another page, or half of one, and
 * change while we look.  That is harmless because of two rules:
 *
 * ONLY ADDRESSES: what we read from a page decides which cache lines are
 * prefetched, and nothing else.
 *
 * WITHIN THE PAGE: whatever bytes a page holds, every address that we compute
 * from them lies in that page.  address_in_page() computes them all.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/prefetch/scan_prefetch.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/bufscale_lookup.h"
#include "storage/bufscale_prefetch_scan.h"
#include "storage/bufscale_resize.h"
#include "utils/memdebug.h"
#include "utils/rel.h"

/* The cache line of most CPUs.  Where it is longer, we ask for it twice. */
#define LINE_SIZE			64

/*
 * We fetch this much of a row at most.  A query seldom reads all of a wide
 * row, and the CPU fetches ahead by itself for one that does.
 */
#define ROW_PREFIX			(2 * LINE_SIZE)

/* A relation smaller than this is likely to be in the CPU's caches already. */
#define MIN_RELATION_PAGES	(1024 * 1024 / BLCKSZ)

/*
 * So are the rows of a larger one, if scans keep coming back to them.  We remember
 * this many of the pages that scans ask about, by a few bits of their hashes.
 */
#define REMEMBERED_PAGES	2048

/* A relation's score rises by 1 for a page that we remember, else falls by this. */
#define NEW_PAGE_PENALTY	3
#define CACHED_SCORE		8
#define MAX_SCORE			16

static uint16 remembered[REMEMBERED_PAGES];

/* By the relation's OID modulo the size, which suits the tables of one query */
static int8 scores[32];

static pg_always_inline uint32
hash_of_block(Relation rel, BlockNumber block)
{
	BufferTag	tag;

	Assert(!RelationUsesLocalBuffers(rel));
	InitBufferTag(&tag, &rel->rd_locator, MAIN_FORKNUM, block);
	return BufferTagHash(&tag);
}

/* Return the id of the buffer that probably holds a block, or -1. */
static pg_always_inline int
probable_buffer(Relation rel, BlockNumber block)
{
	BufferHintSearch search;

	search = BufferHintsSearch(&BufferLookupHints, hash_of_block(rel, block));
	return BufferHintsNext(&BufferLookupHints, &search);
}

/*
 * Do the same for the block of each TID.  Getting this done first lets the
 * caller issue its prefetches close together.
 */
static pg_always_inline void
probable_buffers(Relation rel, const ItemPointerData *tids, int ntids,
				 int *buf_ids)
{
	BlockNumber previous = InvalidBlockNumber;
	int			buf_id = -1;

	Assert(ntids <= SCAN_PREFETCH_MAX_TIDS);
	for (int i = 0; i < ntids; i++)
	{
		BlockNumber block = ItemPointerGetBlockNumberNoCheck(&tids[i]);

		if (block != previous)
			buf_id = probable_buffer(rel, block);
		buf_ids[i] = buf_id;
		previous = block;
	}
}

static pg_always_inline const PageData *
page_of_buffer(int buf_id)
{
	Assert(buf_id >= 0 && buf_id < NBuffers);
	return BufferBlocks + (Size) buf_id * BLCKSZ;
}

/* WITHIN THE PAGE: a position past the page's end wraps around. */
static pg_always_inline const char *
address_in_page(const PageData *page, Size position)
{
	return page + position % BLCKSZ;
}

/* Any offset number will do.  The result is aligned, so all of it is inside. */
static pg_always_inline const ItemIdData *
line_pointer_address(const PageData *page, OffsetNumber offset)
{
	StaticAssertDecl(SizeOfPageHeaderData % sizeof(ItemIdData) == 0,
					 "line pointers must be aligned on their size");

	return (const ItemIdData *)
		address_in_page(page, SizeOfPageHeaderData + (offset - 1) * sizeof(ItemIdData));
}

/* Read a line pointer.  This is our only read of a page without a pin. */
static pg_always_inline ItemIdData
peek_line_pointer(const PageData *page, OffsetNumber offset)
{
	uint32		word;
	ItemIdData	lp;

	/* The buffer manager tells Valgrind that such a read is a mistake. */
#ifdef USE_VALGRIND
	VALGRIND_DISABLE_ERROR_REPORTING;
#endif
	word = BufferMemoryPeek(line_pointer_address(page, offset));
	memcpy(&lp, &word, sizeof(lp));
#ifdef USE_VALGRIND
	VALGRIND_ENABLE_ERROR_REPORTING;
#endif
	VALGRIND_MAKE_MEM_DEFINED(&lp, sizeof(lp));

	return lp;
}

/*
 * Should a scan of this relation fetch ahead?
 */
bool
ScanPrefetchIsUseful(Relation rel)
{
	if (!bufscale_prefetch || RelationUsesLocalBuffers(rel))
		return false;

	/*
	 * To measure the relation would take a system call, so go by the size
	 * that this process saw last, usually while planning.  If it has seen
	 * none, that is InvalidBlockNumber, which counts as large.
	 */
	return rel->rd_smgr == NULL ||
		rel->rd_smgr->smgr_cached_nblocks[MAIN_FORKNUM] >= MIN_RELATION_PAGES;
}

/*
 * A scan has come to this block.  Are its next rows likely to be in the CPU's
 * caches?  Fetching those ahead saves nothing, and costs as much as reading them.
 */
bool
ScanPrefetchSeemsCached(Relation rel, BlockNumber block)
{
	uint32		hash = murmurhash32(block + (RelationGetRelid(rel) << 20));
	uint16	   *place = &remembered[hash % REMEMBERED_PAGES];
	int8	   *score = &scores[RelationGetRelid(rel) % lengthof(scores)];

	if (*place == hash >> 16)
		*score = Min(*score + 1, MAX_SCORE);
	else
		*score = Max(*score - NEW_PAGE_PENALTY, 0);
	*place = hash >> 16;

	return *score >= CACHED_SCORE;
}

/*
 * Step 1: fetch the buckets of hints for these rows' pages.
 */
void
ScanPrefetchHints(Relation rel, const ItemPointerData *tids, int ntids)
{
	for (int i = 0; i < ntids; i++)
	{
		BlockNumber block = ItemPointerGetBlockNumberNoCheck(&tids[i]);

		pg_prefetch_line(BufferHintsBucket(&BufferLookupHints,
										   hash_of_block(rel, block)));
	}
}

/*
 * Step 2: fetch these rows' buffer descriptors, page headers and line pointers.
 */
void
ScanPrefetchHeaders(Relation rel, const ItemPointerData *tids, int ntids)
{
	int			buf_ids[SCAN_PREFETCH_MAX_TIDS];

	probable_buffers(rel, tids, ntids, buf_ids);
	for (int i = 0; i < ntids; i++)
	{
		OffsetNumber offset = ItemPointerGetOffsetNumberNoCheck(&tids[i]);
		int			buf_id = buf_ids[i];
		const PageData *page;

		if (buf_id < 0)
			continue;
		page = page_of_buffer(buf_id);

		pg_prefetch_line(page);
		pg_prefetch_line(GetBufferDescriptor(buf_id));
		if (offset == InvalidOffsetNumber)
			continue;
		pg_prefetch_line(line_pointer_address(page, offset));

		/* The pin would fetch all line pointers.  Tell it not to bother. */
		BufferLookupRecent[(uint32) buf_id % BUFFER_LOOKUP_RECENT] = buf_id;
	}
}

/*
 * Step 3: fetch these rows.
 */
void
ScanPrefetchRows(Relation rel, const ItemPointerData *tids, int ntids)
{
	int			buf_ids[SCAN_PREFETCH_MAX_TIDS];

	probable_buffers(rel, tids, ntids, buf_ids);
	for (int i = 0; i < ntids; i++)
	{
		OffsetNumber offset = ItemPointerGetOffsetNumberNoCheck(&tids[i]);
		const PageData *page;
		ItemIdData	lp;
		Size		reach;

		if (buf_ids[i] < 0 || offset == InvalidOffsetNumber)
			continue;
		page = page_of_buffer(buf_ids[i]);

		/* A row that was updated within its page is redirected once at most. */
		lp = peek_line_pointer(page, offset);
		if (ItemIdIsRedirected(&lp))
			lp = peek_line_pointer(page, ItemIdGetRedirect(&lp));

		/* To ask for a line twice costs less than a branch on the length. */
		reach = Min(ItemIdGetLength(&lp) - 1U, ROW_PREFIX);
		pg_prefetch_line(address_in_page(page, ItemIdGetOffset(&lp)));
		pg_prefetch_line(address_in_page(page, ItemIdGetOffset(&lp) + reach / 2));
		pg_prefetch_line(address_in_page(page, ItemIdGetOffset(&lp) + reach));
	}
}

/*
 * Return the page that probably is this block, or NULL.  It is not pinned, so
 * the caller may do nothing with it but pass it to ScanPrefetchRowOfPage().
 */
const PageData *
ScanPrefetchFindPage(Relation rel, BlockNumber block)
{
	int			buf_id = probable_buffer(rel, block);

	return buf_id < 0 ? NULL : page_of_buffer(buf_id);
}

/*
 * Fetch the start of one row.  This is called for every row of a sequential
 * scan, so it does less than ScanPrefetchRows().  It can: the row that a
 * redirection leads to has a turn of its own, and what we fetch past the end
 * of a short row is another row that is wanted.
 */
void
ScanPrefetchRowOfPage(const PageData *page, OffsetNumber offset)
{
	ItemIdData	lp = peek_line_pointer(page, offset);

	pg_prefetch_line(address_in_page(page, ItemIdGetOffset(&lp)));
	pg_prefetch_line(address_in_page(page, ItemIdGetOffset(&lp) + LINE_SIZE));
}

/*
 * Fetch a block's buffer descriptor, and the lines at these byte positions of
 * its page.  Any positions will do.
 */
void
ScanPrefetchPositions(Relation rel, BlockNumber block,
					  const int *positions, int npositions)
{
	int			buf_id = probable_buffer(rel, block);

	if (buf_id < 0)
		return;

	pg_prefetch_line(GetBufferDescriptor(buf_id));
	for (int i = 0; i < npositions; i++)
		pg_prefetch_line(address_in_page(page_of_buffer(buf_id), positions[i]));
}

/*-------------------------------------------------------------------------
 *
 * read_hints.c
 *	  Asks the kernel to start reading the pages that a scan will need.
 *
 * The page goes into the kernel's cache, and the scan later reads it from there
 * as it would any other.  So no buffer is taken early, and a hint that turns out
 * to be needless costs the pool nothing.  Under direct I/O there is no such cache,
 * and we do nothing.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/readahead/read_hints.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/visibilitymapdefs.h"
#include "catalog/catalog.h"
#include "miscadmin.h"
#include "storage/bufscale_lookup.h"
#include "storage/bufscale_readahead_internal.h"
#include "storage/bufscale_registry.h"
#include "storage/bufscale_resize.h"
#include "storage/md.h"
#include "utils/memdebug.h"
#include "utils/spccache.h"
#include "utils/wait_event.h"

/*
 * From the second page of an ascending run on, the kernel reads ahead by itself,
 * and hints would only slow its start.  So we hint the rest of a run only once
 * we have seen its end, and only if it has no more pages than this.
 */
#define MAX_HINTED_RUN		4

/* Once it has begun, it also reads on over small gaps, unless we hint in them. */
#define MAX_RUN_STEP(run)	((run) == 0 ? 1 : (run) < 8 ? 2 : 4)

/* The layout of the visibility map, as in visibilitymap.c */
#define HEAP_BLOCKS_PER_MAP_BYTE	(BITS_PER_BYTE / BITS_PER_HEAPBLOCK)
#define HEAP_BLOCKS_PER_MAP_PAGE \
	((BLCKSZ - MAXALIGN(SizeOfPageHeaderData)) * HEAP_BLOCKS_PER_MAP_BYTE)

/*
 * Return how many pages of a relation to hint at a time.  A scan keeps up to two
 * such chunks ahead of itself, so that one is still being read when it has used
 * up the other.  If the result is 0, call nothing else for the relation.
 *
 * This may read the catalogs, so the caller must hold no lock on a buffer.
 */
int
ReadAheadChunk(Relation rel)
{
	int			chunk = 0;

	/* Only in the heap is a TID sure to name a block of the file. */
	if (bufscale_read_ahead && !(io_direct_flags & IO_DIRECT_DATA) &&
		!RelationUsesLocalBuffers(rel) && !IsCatalogRelation(rel) &&
		(rel->rd_tableam == NULL || rel->rd_tableam == GetHeapamTableAmRoutine()))
		chunk = get_tablespace_io_concurrency(rel->rd_rel->reltablespace);

	if (chunk == 0)
		ReadAheadSpend(rel, ReadAheadCredit(rel));
	return Min(chunk, READ_AHEAD_MAX_CHUNK);
}

/*
 * Return the buffer that seems to hold a block.  InvalidBuffer is exact: at some
 * moment of this call, the block was not in the pool.
 */
Buffer
ReadAheadFindBuffer(Relation rel, ForkNumber fork, BlockNumber block)
{
	BufferTag	tag;
	uint32		hash;
	BufferDesc *buf;
	int			buf_id;

	Assert(!RelationUsesLocalBuffers(rel));

	InitBufferTag(&tag, &rel->rd_locator, fork, block);
	hash = BufferTagHash(&tag);
	if ((buf = BufferLookupCandidate(&tag, hash, false)) != NULL)
		return BufferDescriptorGetBuffer(buf);

	LWLockAcquire(BufMappingPartitionLock(hash), LW_SHARED);
	buf_id = BufTableLookup(&tag, hash);
	LWLockRelease(BufMappingPartitionLock(hash));
	return buf_id < 0 ? InvalidBuffer : buf_id + 1;
}

/*
 * Return the file that holds a block of the main fork, or -1.  It stays good
 * until the next check for interrupts.
 */
File
ReadAheadFindFile(Relation rel, BlockNumber block, off_t *offset)
{
	SMgrRelation reln = RelationGetSmgr(rel);
	File		file;

	Assert(!(io_direct_flags & IO_DIRECT_DATA));

	/* As in smgr.c, an interrupt must not close files under md.c. */
	HOLD_INTERRUPTS();
	file = mdfile(reln, MAIN_FORKNUM, block);
	RESUME_INTERRUPTS();

	*offset = (off_t) BLCKSZ * (block % RELSEG_SIZE);
	return file;
}

static void
give_hint(Relation rel, BlockNumber block)
{
	File		file;
	off_t		offset;

	if (ReadAheadCredit(rel) >= 0 && (file = ReadAheadFindFile(rel, block, &offset)) >= 0 &&
		FilePrefetch(file, offset, BLCKSZ, WAIT_EVENT_DATA_FILE_PREFETCH) == 0)
	{
		ReadAheadHintGiven(rel, file, offset);
		elog(DEBUG2, "reading ahead block %u of \"%s\"", block, RelationGetRelationName(rel));
	}
}

static inline ReadAheadMiss *
place_of(ReadAheadHistory *history, RelFileNumber file, BlockNumber block)
{
	return &history->pages[(block + murmurhash32(file)) % lengthof(history->pages)];
}

/* Return the miss that a block would continue the run of, or NULL. */
static const ReadAheadMiss *
run_before(ReadAheadHistory *history, RelFileNumber file, BlockNumber block)
{
	for (int step = 1; step <= MAX_RUN_STEP(PG_UINT32_MAX); step++)
	{
		const ReadAheadMiss *miss = place_of(history, file, block - step);

		if (miss->file == file && miss->block == block - step && step <= MAX_RUN_STEP(miss->run))
			return miss;
	}
	return NULL;
}

/* Hint the pages of a run that has ended, but for its first. */
static void
hint_rest_of_run(ReadAheadHistory *history, Relation rel, ReadAheadMiss last)
{
	const ReadAheadMiss *before;

	if (last.run == 0)
		return;
	if ((before = run_before(history, last.file, last.block)) != NULL && before->run < last.run)
		hint_rest_of_run(history, rel, *before);
	if (!BufferIsValid(ReadAheadFindBuffer(rel, MAIN_FORKNUM, last.block)))
		give_hint(rel, last.block);
}

/*
 * A scan is going to read a page.  Return whether that will be a read of its
 * own: the page is not in the pool, has not been named lately, and does not
 * continue a run.  If so and "hint" is true, start that read, unless the relation
 * has lately been found in the kernel's cache.
 */
bool
ReadAheadPage(ReadAheadHistory *history, Relation rel, BlockNumber block, bool hint)
{
	RelFileNumber file = rel->rd_locator.relNumber;
	ReadAheadMiss *place = place_of(history, file, block);
	ReadAheadMiss miss = {file, block, 0};
	const ReadAheadMiss *before;

	if (place->file == file && place->block == block)
		return false;

	ReadAheadSpend(rel, READ_AHEAD_LOOK_COST);
	if (BufferIsValid(ReadAheadFindBuffer(rel, MAIN_FORKNUM, block)))
		return false;

	if ((before = run_before(history, file, block)) != NULL)
		miss.run = before->run + 1;
	else if (hint)
	{
		if (history->last.file == file && history->last.run < MAX_HINTED_RUN)
			hint_rest_of_run(history, rel, history->last);
		give_hint(rel, block);
	}
	*place = history->last = miss;
	return before == NULL;
}

/*
 * Guess whether an index-only scan can do without a page of the table.  We peek
 * at the visibility map, since a pin would count as a use.  If that page of the
 * map is not in the pool we guess yes: the scan is about to bring it in.
 */
bool
ReadAheadSeemsAllVisible(Relation heap, BlockNumber block)
{
	BlockNumber map_size = RelationGetSmgr(heap)->smgr_cached_nblocks[VISIBILITYMAP_FORKNUM];
	BlockNumber map_block = block / HEAP_BLOCKS_PER_MAP_PAGE;
	uint32		byte = block % HEAP_BLOCKS_PER_MAP_PAGE / HEAP_BLOCKS_PER_MAP_BYTE;
	uint8		bytes[sizeof(uint32)];
	uint32		word;
	Buffer		buffer;

	ReadAheadSpend(heap, READ_AHEAD_LOOK_COST);

	/* An unknown size is InvalidBlockNumber, which counts as large. */
	if (map_block >= map_size)
		return false;
	buffer = ReadAheadFindBuffer(heap, VISIBILITYMAP_FORKNUM, map_block);
	if (!BufferIsValid(buffer))
		return true;

#ifdef USE_VALGRIND
	VALGRIND_DISABLE_ERROR_REPORTING;
#endif
	word = BufferMemoryPeek(PageGetContents(BufferBlockAddress(buffer - 1)) +
							TYPEALIGN_DOWN(sizeof(word), byte));
#ifdef USE_VALGRIND
	VALGRIND_ENABLE_ERROR_REPORTING;
#endif
	VALGRIND_MAKE_MEM_DEFINED(&word, sizeof(word));

	memcpy(bytes, &word, sizeof(word));
	return (bytes[byte % sizeof(word)] >> block % HEAP_BLOCKS_PER_MAP_BYTE * BITS_PER_HEAPBLOCK) &
		VISIBILITYMAP_ALL_VISIBLE;
}

/*-------------------------------------------------------------------------
 *
 * bufscale_advice.h
 *	  Estimating the miss ratio that a pool of another size would have.
 *
 * Processes note their requests for a sample of the pages (sampling.c), and
 * pass them on in batches (sample_queue.c).  The background writer plays them
 * to small models of the pool (models.c), and publishes the outcome (advice.c).
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_advice.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_ADVICE_H
#define BUFSCALE_ADVICE_H

#include "storage/buf_internals.h"

/* ----------------
 * sampling.c explains the bar, and why it rises by this with each request.
 * ----------------
 */

#define BUFFER_SAMPLE_BAR_STEP	(1 << 19)

extern PGDLLIMPORT uint64 BufferSampleBar;

/* This process's misses since its last batch */
extern PGDLLIMPORT uint32 BufferSampleMisses;

extern void BufferSampleRequest(const BufferTag *tag, BufferAccessStrategy strategy);
extern void BufferSampleExtension(const BufferTag *tag, BufferAccessStrategy strategy);
extern void BufferSampleScan(uint32 key, BlockNumber block, BlockNumber nblocks);
extern void BufferSampleDrop(SMgrRelation *rels, int nrels);
extern void BufferSampleFlush(void);

/*
 * A page is in the sample if its key is low enough.  The factors are the
 * fractions of the golden ratio and of the square root of 2.  Unlike a hash,
 * their multiples are spread evenly, so the sample has almost exactly its share
 * of any range of blocks, and of any run of small relations.
 */
static inline uint32
BufferSampleKey(Oid dbOid, RelFileNumber relNumber, BlockNumber block)
{
	return block * 0x9E3779B9U + (relNumber + dbOid) * 0x6A09E667U;
}

static inline uint32
BufferSampleKeyOfTag(const BufferTag *tag)
{
	return BufferSampleKey(tag->dbOid, BufTagGetRelNumber(tag), tag->blockNum);
}

/* Count a request, and note it if the page is in the sample. */
static inline void
BufferAdvicePageWanted(const BufferTag *tag, BufferAccessStrategy strategy)
{
	BufferSampleBar += BUFFER_SAMPLE_BAR_STEP;
	if (unlikely(BufferSampleKeyOfTag(tag) < BufferSampleBar))
		BufferSampleRequest(tag, strategy);
}

/* A page has come into the real pool. */
static inline void
BufferAdvicePageCameIn(const BufferTag *tag, BufferAccessStrategy strategy, bool extending)
{
	if (extending)
		BufferSampleExtension(tag, strategy);
	else
		BufferSampleMisses++;
}

/*
 * A sequential scan of nblocks will soon ask for this block.  It is one that
 * takes a ring if the pool is less than four times as large.
 */
static inline void
BufferAdviceScanWillRead(const RelFileLocator *locator, BlockNumber block,
						 BlockNumber nblocks)
{
	uint32		key = BufferSampleKey(locator->dbOid, locator->relNumber, block);

	if (unlikely(key < BufferSampleBar))
		BufferSampleScan(key, block, nblocks);
}

#endif							/* BUFSCALE_ADVICE_H */

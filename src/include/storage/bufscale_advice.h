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
 * sample_queue.c
 * ----------------
 */

typedef enum BufferSampleKind
{
	BUFFER_SAMPLE_REQUEST,		/* the page is wanted */
	BUFFER_SAMPLE_EXTENSION,	/* the page is new, and needs no read */
	BUFFER_SAMPLE_DROP,			/* all pages of the relation are gone */
} BufferSampleKind;

/* Whether a scan has a ring depends on its length.  This unit measures that. */
#define BUFFER_SCAN_UNITS_PER_POOL	1024

/* The length given to work that has a ring in a pool of any size */
#define BUFFER_SCAN_ENDLESS			PG_UINT16_MAX

/* The batches of a sequential scan cover about so many requests. */
#define BUFFER_SCAN_BATCH_REQUESTS	16

typedef struct BufferSample
{
	uint32		page;			/* the hash of its tag */
	uint32		relation;		/* a hash of its file's locator */
	uint16		scan_length;	/* zero if the request is not a scan's */
	uint8		kind;			/* a BufferSampleKind */
	uint8		repeats;		/* further requests that came soon after */
} BufferSample;

#define BUFFER_BATCH_MAX_SAMPLES	128

/* What one process did in a short while */
typedef struct BufferSampleBatch
{
	uint32		pool_size;		/* for which the sample was drawn */
	uint32		requests;		/* for all pages, sampled or not */
	uint32		misses;			/* of those, in the real pool */
	int			nsamples;
	BufferSample samples[BUFFER_BATCH_MAX_SAMPLES];
} BufferSampleBatch;

extern Size BufferSampleQueueShmemSize(void);
extern void BufferSampleQueueShmemInit(void);

/* For any process */
extern int	BufferSampleQueueWants(void);
extern void BufferSampleQueuePut(const BufferSampleBatch *batch);
extern int	BufferSampleQueueBacklog(void);

/* For the background writer */
extern bool BufferSampleQueueGet(BufferSampleBatch *batch, bool *after_gap);
extern void BufferSampleQueueOpen(int pool_size);
extern void BufferSampleQueueRequestWakeup(void);

/* ----------------
 * sampling.c
 * ----------------
 */

/* sampling.c explains the bar, and why it rises by this with each request. */
#define BUFFER_SAMPLE_BAR_STEP	(1 << 19)

extern PGDLLIMPORT uint64 BufferSampleBar;

/* This process's misses since its last batch */
extern PGDLLIMPORT uint32 BufferSampleMisses;

extern double BufferSampleRate(int pool_size);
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

/* ----------------
 * advice.c
 * ----------------
 */

/* The advice covers so many sizes, and one of them is the present one. */
#define BUFFER_ADVICE_SIZES		11
#define BUFFER_ADVICE_PRESENT	5

typedef struct BufferAdvice
{
	int64		buffers[BUFFER_ADVICE_SIZES];	/* ascending */
	double		miss_ratios[BUFFER_ADVICE_SIZES];	/* negative if unknown */
	int64		requests;		/* the latest so many are behind the ratios */
} BufferAdvice;

extern PGDLLIMPORT bool bufscale_advice;

extern Size BufferAdviceShmemSize(void);
extern void BufferAdviceShmemInit(void);
extern void BufferAdviceUpdate(void);
extern void BufferAdviceRead(BufferAdvice *advice);

#endif							/* BUFSCALE_ADVICE_H */

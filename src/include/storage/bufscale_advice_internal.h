/*-------------------------------------------------------------------------
 *
 * bufscale_advice_internal.h
 *	  For the files in advice/, and for the settings, the views and the tests.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_advice_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_ADVICE_INTERNAL_H
#define BUFSCALE_ADVICE_INTERNAL_H

#include "storage/bufscale_advice.h"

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

/* For any process */
extern int	BufferSampleQueueWants(void);
extern void BufferSampleQueuePut(const BufferSampleBatch *batch);
extern int	BufferSampleQueueBacklog(void);

/* For the background writer */
extern bool BufferSampleQueueGet(BufferSampleBatch *batch, bool *after_gap);
extern void BufferSampleQueueOpen(int pool_size);
extern void BufferSampleQueueRequestWakeup(void);

/* ----------------
 * sampling.c explains the bar, and why it rises by this with each request.
 * ----------------
 */

extern double BufferSampleRate(int pool_size);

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

extern void BufferAdviceRead(BufferAdvice *advice);

#endif							/* BUFSCALE_ADVICE_INTERNAL_H */

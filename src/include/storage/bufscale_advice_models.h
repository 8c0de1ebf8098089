/*-------------------------------------------------------------------------
 *
 * bufscale_advice_models.h
 *	  The models of the pool, which are private to the background writer.
 *
 * A "model" is a pool in miniature.  It sees only the sampled pages, and is
 * smaller than the pool that it stands for in the same proportion, so it misses
 * about as large a part of its requests.  Its buffers are called "frames".
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_advice_models.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_ADVICE_MODELS_H
#define BUFSCALE_ADVICE_MODELS_H

#include "storage/bufscale_advice_internal.h"

typedef struct BufferModelFrame
{
	struct BufferModelPage *page;	/* NULL if the frame is free */
	uint8		usage;			/* as a buffer's usage count */
	bool		in_ring;		/* has nothing but a ring asked for the page? */
} BufferModelFrame;

/* A model's ring has so many frames at most. */
#define BUFFER_MODEL_MAX_RING	160

typedef struct BufferModel
{
	int64		buffers;		/* of the pool that it stands for */
	int			nframes;
	BufferModelFrame *frames;
	int			hand;			/* the next frame that the clock looks at */
	int		   *free_frames;	/* a stack */
	int			nfree;

	/* One ring stands for those of all processes; see take_ring_frame(). */
	int			ring[BUFFER_MODEL_MAX_RING];
	int			ring_length;
	int			ring_next;
	double		ring_buffers;	/* the size of a real one */
	double		ring_growth;	/* frames that it may yet take from the pool */

	/* These count from the model's creation. */
	int64		misses;
	int64		counted_misses; /* see BufferModelsPlay() */
	bool		has_evicted;

	struct BufferModelHotCold *hotcold;
} BufferModel;

/* models.c */
extern PGDLLIMPORT BufferModel BufferModels[BUFFER_ADVICE_SIZES];

extern int64 BufferModelBuffers(int model, int pool_size);
extern void BufferModelsCreate(int pool_size);
extern void BufferModelsPlay(const BufferSampleBatch *batch, bool counted);

/* model_hotcold.c; a page is given by the hash of its tag */
extern void BufferModelHotColdCreate(BufferModel *model);
extern int	BufferModelHotColdFindVictim(BufferModel *model);
extern void BufferModelHotColdEvicted(BufferModel *model, int frame, uint32 page);
extern void BufferModelHotColdCameIn(BufferModel *model, int frame, uint32 page,
									 bool extending, double requests);

#endif							/* BUFSCALE_ADVICE_MODELS_H */

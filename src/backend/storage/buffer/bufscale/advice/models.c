/*-------------------------------------------------------------------------
 *
 * models.c
 *	  Pools in miniature, one for each size that the advice covers.
 *
 * The models follow the real pool in its usage counts, its clock and its rings,
 * and in freeing the buffers of a dropped relation.  They know nothing of pins,
 * dirty pages, partitions or kept relations.
 *
 * One table holds the pages that are in any model, so a sample needs a single
 * lookup.  Two pages with the same hash count as one, which is too rare among
 * some tens of thousands to matter.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/advice/models.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/bufscale_advice_internal.h"
#include "storage/bufscale_advice_models.h"
#include "storage/bufscale_policy.h"
#include "storage/proc.h"
#include "utils/hsearch.h"

#define NO_FRAME			PG_UINT16_MAX
#define RELATION_LISTS		1024

typedef struct BufferModelPage
{
	uint32		hash;			/* of its tag; the key of the table */
	uint32		relation;
	dlist_node	link;			/* in the list for its relation */
	uint16		nmodels;		/* that hold it */
	uint16		frames[BUFFER_ADVICE_SIZES];	/* in each, or NO_FRAME */
} BufferModelPage;

/* The sizes, in eighths of the present one */
static const int eighths[BUFFER_ADVICE_SIZES] = {1, 2, 3, 4, 6, 8, 10, 12, 16, 24, 32};

BufferModel BufferModels[BUFFER_ADVICE_SIZES];

static HTAB *pages;
static dlist_head *relation_lists;
static double sample_rate;

/* The sample's share of all requests so far, going by their true count */
static double requests;

/* Are the misses of the present batch counted? */
static bool counting;

int64
BufferModelBuffers(int model, int pool_size)
{
	Assert(eighths[BUFFER_ADVICE_PRESENT] == 8);
	return (int64) pool_size * eighths[model] / 8;
}

/* The size of a scan's ring in a pool of this size, by GetAccessStrategy() */
static double
ring_buffers(int64 buffers)
{
	int			least = 256 * 1024 / BLCKSZ;
	int64		pin_limit = buffers / (MaxBackends + NUM_AUXILIARY_PROCS);
	int64		wanted = least + io_combine_limit * effective_io_concurrency;

	return Min(Min(wanted, Max(pin_limit, least)), buffers / 8);
}

/*
 * A scan that follows another hits in that one's ring.  In a model it may lag by
 * a batch more, so the ring is longer by that much.
 */
static int
ring_length(const BufferModel *model)
{
	int			length = (int) ((model->ring_buffers + BUFFER_SCAN_BATCH_REQUESTS) * sample_rate) + 2;

	return Min(length, Min(model->nframes / 8 + 1, BUFFER_MODEL_MAX_RING));
}

/*
 * Make empty models in the current memory context.  The caller frees any earlier
 * ones.
 */
void
BufferModelsCreate(int pool_size)
{
	HASHCTL		control = {
		.keysize = sizeof(uint32),
		.entrysize = sizeof(BufferModelPage),
		.hcxt = CurrentMemoryContext
	};

	sample_rate = BufferSampleRate(pool_size);
	requests = 0;
	pages = hash_create("Buffer Model Pages", (long) (8 * sample_rate * pool_size), &control,
						HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	relation_lists = palloc0_array(dlist_head, RELATION_LISTS);

	for (int i = 0; i < BUFFER_ADVICE_SIZES; i++)
	{
		BufferModel *model = &BufferModels[i];

		memset(model, 0, sizeof(*model));
		model->buffers = BufferModelBuffers(i, pool_size);
		model->nframes = Max((int) (model->buffers * sample_rate + 0.5), 1);
		Assert(model->nframes < NO_FRAME);
		model->frames = palloc0_array(BufferModelFrame, model->nframes);
		model->free_frames = palloc_array(int, model->nframes);
		for (int frame = model->nframes - 1; frame >= 0; frame--)
			model->free_frames[model->nfree++] = frame;

		model->ring_buffers = ring_buffers(model->buffers);
		model->ring_length = ring_length(model);
		BufferModelHotColdCreate(model);
	}
}

/* Take a page out of one model, and forget it if that was the last. */
static void
remove_page(BufferModelPage *page, int index)
{
	BufferModelFrame *frame = &BufferModels[index].frames[page->frames[index]];

	Assert(frame->page == page && page->nmodels > 0);
	*frame = (BufferModelFrame)
	{
		0
	};
	page->frames[index] = NO_FRAME;
	if (--page->nmodels == 0)
	{
		dlist_delete(&page->link);
		hash_search_with_hash_value(pages, &page->hash, page->hash, HASH_REMOVE, NULL);
	}
}

static int
run_clock(BufferModel *model)
{
	for (;;)
	{
		int			frame = model->hand;

		model->hand = frame + 1 < model->nframes ? frame + 1 : 0;
		if (model->frames[frame].usage == 0)
			return frame;
		model->frames[frame].usage--;
	}
}

/* Returns a free frame, or else that of a victim. */
static int
take_frame(BufferModel *model)
{
	if (model->nfree > 0)
		return model->free_frames[--model->nfree];

	model->has_evicted = true;
	if (bufscale_replacement == BUFSCALE_REPLACEMENT_HOTCOLD)
		return BufferModelHotColdFindVictim(model);
	return run_clock(model);
}

/*
 * Returns a frame for a page that a ring misses.
 *
 * A real scan starts a ring, fills it from the pool, and leaves its last pages
 * there, so a table that is scanned again and again comes in by a ringful each
 * time.  A model has one lasting ring instead.  That takes new frames, and
 * leaves old ones behind, at the same pace: see ring_growth in play_to_model().
 */
static int
take_ring_frame(BufferModel *model)
{
	int		   *place = &model->ring[model->ring_next];

	model->ring_next = (model->ring_next + 1) % model->ring_length;
	if (model->ring_growth >= 1)
		model->ring_growth--;
	else if (model->frames[*place].in_ring)
		return *place;
	return *place = take_frame(model);
}

static inline void
hit(BufferModelFrame *frame, int times)
{
	frame->usage = Min(frame->usage + times, BM_MAX_USAGE_COUNT);
	frame->in_ring &= times == 0;
}

static void
bring_in(BufferModelPage *page, int index, bool for_ring, bool extending)
{
	BufferModel *model = &BufferModels[index];
	int			frame = for_ring ? take_ring_frame(model) : take_frame(model);
	BufferModelPage *victim = model->frames[frame].page;

	if (victim != NULL)
	{
		BufferModelHotColdEvicted(model, frame, victim->hash);
		remove_page(victim, index);
	}
	model->frames[frame] = (BufferModelFrame)
	{
		.page = page,.usage = 1,.in_ring = for_ring
	};
	page->frames[index] = frame;
	page->nmodels++;
	model->misses += !extending;
	model->counted_misses += !extending && counting;

	BufferModelHotColdCameIn(model, frame, page->hash, extending, requests);
}

static inline void
play_to_model(BufferModelPage *page, int index, const BufferSample *sample)
{
	BufferModel *model = &BufferModels[index];

	/* A scan takes a ring if it is longer than a quarter of the pool. */
	bool		for_ring = sample->scan_length > eighths[index] * (BUFFER_SCAN_UNITS_PER_POOL / 32);

	/* Over a whole scan, this adds up to the sample's share of a ring. */
	if (for_ring && sample->scan_length != BUFFER_SCAN_ENDLESS)
	{
		double		nblocks = (double) sample->scan_length / BUFFER_SCAN_UNITS_PER_POOL *
			BufferModels[BUFFER_ADVICE_PRESENT].buffers;

		model->ring_growth = Min(model->ring_growth + model->ring_buffers / nblocks,
								 model->ring_buffers * sample_rate + 1);
	}

	if (page->frames[index] == NO_FRAME)
		bring_in(page, index, for_ring, sample->kind == BUFFER_SAMPLE_EXTENSION);
	else if (for_ring)
		model->frames[page->frames[index]].usage = Max(model->frames[page->frames[index]].usage, 1);
	else
		hit(&model->frames[page->frames[index]], 1);

	if (sample->repeats > 0)
		hit(&model->frames[page->frames[index]], sample->repeats);
}

static void
play_sample(const BufferSample *sample)
{
	bool		found;
	BufferModelPage *page = hash_search_with_hash_value(pages, &sample->page, sample->page,
														HASH_ENTER, &found);

	if (!found)
	{
		page->relation = sample->relation;
		dlist_push_head(&relation_lists[page->relation % RELATION_LISTS], &page->link);
		page->nmodels = 0;
		for (int i = 0; i < BUFFER_ADVICE_SIZES; i++)
			page->frames[i] = NO_FRAME;
	}
	for (int i = 0; i < BUFFER_ADVICE_SIZES; i++)
		play_to_model(page, i, sample);
	Assert(page->nmodels == BUFFER_ADVICE_SIZES);
}

static void
drop_relation(uint32 relation)
{
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &relation_lists[relation % RELATION_LISTS])
	{
		/* cppcheck-suppress nullPointer ; the macro only checks a type */
		BufferModelPage *page = dlist_container(BufferModelPage, link, iter.cur);
		int			left = page->relation == relation ? page->nmodels : 0;

		/* The last removal frees the page. */
		for (int i = 0; left > 0; i++)
		{
			BufferModel *model = &BufferModels[i];

			if (page->frames[i] == NO_FRAME)
				continue;
			Assert(model->nfree < model->nframes);
			model->free_frames[model->nfree++] = page->frames[i];
			remove_page(page, i);
			left--;
		}
	}
}

/*
 * Let all models see a batch, whose misses may or may not be counted for the
 * advice.  If this runs out of memory, they have seen a part of it and are
 * intact.
 */
void
BufferModelsPlay(const BufferSampleBatch *batch, bool counted)
{
	double		requests_per_step = batch->requests * sample_rate / (batch->nsamples + 1);

	Assert(batch->pool_size == BufferModels[BUFFER_ADVICE_PRESENT].buffers);

	counting = counted;
	requests += requests_per_step;
	for (int i = 0; i < batch->nsamples; i++)
	{
		requests += requests_per_step;
		if (batch->samples[i].kind == BUFFER_SAMPLE_DROP)
			drop_relation(batch->samples[i].relation);
		else
			play_sample(&batch->samples[i]);
	}
}

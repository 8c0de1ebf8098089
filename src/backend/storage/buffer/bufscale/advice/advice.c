/*-------------------------------------------------------------------------
 *
 * advice.c
 *	  From the models' misses to the published miss ratios.
 *
 * The background writer keeps a history of the misses of each model and of the
 * real pool.  It is divided into "periods", each of about as many requests as
 * the pool has buffers.  Time is thus counted in requests: a pool needs about as
 * many of them to adapt to a load, however fast they come.
 *
 * THE WINDOW: the ratios are taken over the latest periods.  A long window is
 * steadier, and a short one follows a change sooner.  So we start with a short
 * one, and double it for as long as the older half agrees with the newer.  A
 * real load goes up and down all the time, and the operator needs its average,
 * so the halves disagree only if they differ by much more than is usual.
 *
 * CALIBRATION: for the present size we know the true ratio, and publish that.
 * If it lies between the ratios of the neighbouring sizes, its model may merely
 * be on the wrong side of a steep drop, which says little about the others.  They
 * are corrected slightly at most, and the less the further off they are.  Any
 * error beyond that comes from something that all models ignore, and is
 * corrected in all.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/advice/advice.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "storage/bufscale_advice_internal.h"
#include "storage/bufscale_advice_models.h"
#include "storage/bufscale_duties.h"
#include "storage/bufscale_modules.h"
#include "storage/bufscale_registry.h"
#include "storage/shmem.h"
#include "utils/memutils.h"

/* In a tiny pool, a poolful of requests would be too few to go by. */
#define MIN_PERIOD_REQUESTS	4096

/*
 * These count periods.  The window leaves out the warm-up, but no more than the
 * first half of the models' life.  At first it is shorter than SHORTEST_WINDOW.
 */
#define FIRST_WINDOW		4
#define SHORTEST_WINDOW		16
#define LONGEST_WINDOW		1024

/*
 * A "swing" is the difference between a model's ratios in two successive runs of
 * so many periods.  Two halves of a window may differ by a little, and by so many
 * median swings more.
 */
#define SWING_PERIODS		8
#define SLIGHT_DIFFERENCE	0.02
#define TOLERATED_SWINGS	5

/*
 * A model that is still filling misses more than it will.  Its ratio counts all
 * the same if it is negligible, by itself or beside that of the smallest model.
 * It also counts if the model has had its chance to fill: the smallest has missed
 * so many times its size.  The "warm-up" lasts until that is so for all.
 */
#define NEGLIGIBLE_RATIO	0.0005
#define NEGLIGIBLE_SHARE	0.05
#define CHANCES_TO_FILL		2

/* A ratio is published as a whole number of these parts, plus one. */
#define RATIO_PARTS			1e9

/* Counts since the models were made.  Theirs are scaled up to all pages. */
typedef struct BufferAdviceCounts
{
	double		requests;
	double		true_misses;
	double		misses[BUFFER_ADVICE_SIZES];
	bool		full[BUFFER_ADVICE_SIZES];
} BufferAdviceCounts;

/* Only the background writer writes this, and readers take no lock. */
typedef struct BufferAdviceShared
{
	pg_atomic_uint32 pool_size; /* that the rest is about, or zero */
	pg_atomic_uint32 ratios[BUFFER_ADVICE_SIZES];	/* zero if unknown */
	pg_atomic_uint64 requests;
} BufferAdviceShared;

bool		bufscale_advice = true;

static BufferAdviceShared *shared = NULL;

/* The rest is the background writer's. */
static MemoryContext context = NULL;
static int	modelled_size = -1; /* positive while there are models */
static BufferAdviceCounts totals;
static int64 periods;
static int64 warm_up_periods;

/* The totals at the end of each of the latest periods; see counts_before(). */
static BufferAdviceCounts *history;

Size
BufferAdviceShmemSize(void)
{
	return CACHELINEALIGN(sizeof(BufferAdviceShared));
}

void
BufferAdviceShmemInit(void)
{
	bool		found;

	shared = ShmemInitStruct("Buffer Advice", sizeof(BufferAdviceShared), &found);
	if (!found)
		pg_atomic_init_u64(&shared->requests, 0);
}

/* Forget everything, and make models for this size unless it is zero. */
static void
start_afresh(int pool_size)
{
	modelled_size = -1;
	for (int i = 0; i < BUFFER_ADVICE_SIZES; i++)
		pg_atomic_write_u32(&shared->ratios[i], 0);

	/* This pairs with the barrier in BufferAdviceRead(). */
	pg_write_barrier();
	pg_atomic_write_u32(&shared->pool_size, pool_size);

	if (context == NULL)
		context = AllocSetContextCreate(TopMemoryContext, "Buffer Advice", ALLOCSET_DEFAULT_SIZES);
	MemoryContextReset(context);
	if (pool_size > 0)
	{
		MemoryContext outer = MemoryContextSwitchTo(context);

		history = palloc0_array(BufferAdviceCounts, LONGEST_WINDOW + 1);
		BufferModelsCreate(pool_size);
		MemoryContextSwitchTo(outer);
	}

	memset(&totals, 0, sizeof(totals));
	periods = warm_up_periods = 0;
	modelled_size = pool_size;
}

/* The totals as they stood so many periods before the last one ended */
static BufferAdviceCounts *
counts_before(int age)
{
	Assert(age <= LONGEST_WINDOW && age <= periods);
	return &history[(periods - age) % (LONGEST_WINDOW + 1)];
}

static inline bool
could_have_filled(int model, const BufferAdviceCounts *counts)
{
	return counts->misses[0] >= CHANCES_TO_FILL * BufferModels[model].buffers;
}

static void
count_batch(const BufferSampleBatch *batch)
{
	totals.requests += batch->requests;
	totals.true_misses += batch->misses;
	if (totals.requests - counts_before(0)->requests < Max(modelled_size, MIN_PERIOD_REQUESTS))
		return;

	for (int i = 0; i < BUFFER_ADVICE_SIZES; i++)
	{
		totals.misses[i] = BufferModels[i].counted_misses / BufferSampleRate(modelled_size);
		totals.full[i] = BufferModels[i].has_evicted;
	}
	warm_up_periods += !could_have_filled(BUFFER_ADVICE_SIZES - 1, counts_before(0));
	periods++;
	*counts_before(0) = totals;
}

/* A model's miss ratio between two ages */
static double
model_ratio(int model, int older, int newer)
{
	const BufferAdviceCounts *from = counts_before(older);
	const BufferAdviceCounts *to = counts_before(newer);

	return Min((to->misses[model] - from->misses[model]) / (to->requests - from->requests), 1);
}

/*
 * Do a model's ratios in the two parts of a window differ by more than chance and
 * its usual swings explain?  Between low ratios, less than SLIGHT_DIFFERENCE can
 * mean several times the reads.
 */
static bool
is_change(int model, int window, int newer_part)
{
	double		older = model_ratio(model, window, newer_part);
	double		newer = model_ratio(model, newer_part, 0);
	double		higher = Max(older, newer);
	double		samples = BufferSampleRate(modelled_size) *
		(counts_before(newer_part)->requests - counts_before(window)->requests);
	double		slight = Min(SLIGHT_DIFFERENCE, higher / 4 + 3 * sqrt(higher / samples));
	double		swing = (fabs(older - newer) - slight) / TOLERATED_SWINGS;
	int			oldest = (int) Min(periods, LONGEST_WINDOW);
	int			votes = 0;

	if (swing <= 0)
		return false;

	/* The median swing is the smaller one if at least half of all are. */
	for (int age = SWING_PERIODS; age + SWING_PERIODS <= oldest; age += SWING_PERIODS)
		votes += fabs(model_ratio(model, age + SWING_PERIODS, age) -
					  model_ratio(model, age, age - SWING_PERIODS)) < swing ? 1 : -1;
	return votes >= 0;
}

/* See THE WINDOW. */
static int
choose_window(void)
{
	int			longest = (int) Min(periods - Min(warm_up_periods, periods / 2), LONGEST_WINDOW);
	int			window = Min(SHORTEST_WINDOW, longest);

	while (window < longest)
	{
		int			doubled = Min(2 * window, longest);

		for (int i = 0; i < BUFFER_ADVICE_SIZES; i++)
		{
			if (is_change(i, doubled, window))
				return window;
		}
		window = doubled;
	}
	return window;
}

static inline double
clamp(double value, double low, double high)
{
	return Max(Min(value, high), low);
}

/* Correct the models' ratios by the true one; see CALIBRATION. */
static void
calibrate(double *ratios, double actual)
{
	double		modelled = ratios[BUFFER_ADVICE_PRESENT];
	double		explained = clamp(actual,
								  Min(ratios[BUFFER_ADVICE_PRESENT + 1], modelled),
								  Max(ratios[BUFFER_ADVICE_PRESENT - 1], modelled));
	double		noise = clamp(explained - modelled, -SLIGHT_DIFFERENCE, SLIGHT_DIFFERENCE);

	for (int i = 0; i < BUFFER_ADVICE_SIZES; i++)
	{
		double		factor = (double) BufferModels[i].buffers / modelled_size;
		double		error = actual - explained + noise * Min(factor, 1 / factor);

		/* A model that misses less is taken to be wrong by as much less. */
		if (ratios[i] < explained)
			error *= ratios[i] / explained;
		ratios[i] = clamp(ratios[i] + error, 0, 1);
	}
	ratios[BUFFER_ADVICE_PRESENT] = Min(actual, 1);
}

static void
publish(void)
{
	int			window = choose_window();
	const BufferAdviceCounts *from = counts_before(window);
	const BufferAdviceCounts *to = counts_before(0);
	double		requests = to->requests - from->requests;
	double		ratios[BUFFER_ADVICE_SIZES];
	bool		known[BUFFER_ADVICE_SIZES];

	for (int i = 0; i < BUFFER_ADVICE_SIZES; i++)
	{
		ratios[i] = model_ratio(i, window, 0);
		known[i] = from->full[i] || could_have_filled(i, from) || window == LONGEST_WINDOW ||
			ratios[i] <= Max(NEGLIGIBLE_RATIO, NEGLIGIBLE_SHARE * ratios[0]);
	}
	calibrate(ratios, (to->true_misses - from->true_misses) / requests);

	pg_atomic_write_u64(&shared->requests, (uint64) requests);
	for (int i = 0; i < BUFFER_ADVICE_SIZES; i++)
	{
		/* Without the model of the present size there is no calibration. */
		pg_atomic_write_u32(&shared->ratios[i], known[i] && known[BUFFER_ADVICE_PRESENT] ?
							1 + (uint32) rint(ratios[i] * RATIO_PARTS) : 0);
	}
}

/*
 * The duty of bringing the advice up to date with the samples that have come.
 */
long
BufferAdviceStep(WritebackContext *wb_context)
{
	int			pool_size = bufscale_advice ? BufferPoolActiveSize() : 0;
	int64		earlier_periods;
	BufferSampleBatch batch;
	bool		after_gap;

	Assert(AmBackgroundWriterProcess());

	if (pool_size != modelled_size)
		start_afresh(pool_size);

	earlier_periods = periods;
	while (BufferSampleQueueGet(&batch, &after_gap))
	{
		/* A process learns of a new size only when it begins a batch. */
		if (batch.pool_size != pool_size)
			continue;
		BufferModelsPlay(&batch, !after_gap);
		if (!after_gap)
			count_batch(&batch);
	}
	if (periods > earlier_periods && periods >= 2 * FIRST_WINDOW)
		publish();

	BufferSampleQueueOpen(pool_size);
	return DUTY_NEXT_CYCLE;
}

/*
 * Read the advice for the pool as it is now.  The ratios may be from two
 * successive updates.
 */
void
BufferAdviceRead(BufferAdvice *advice)
{
	int			pool_size = BufferPoolActiveSize();
	bool		current = pg_atomic_read_u32(&shared->pool_size) == pool_size;

	/* With the barrier in start_afresh(), this keeps out an earlier size's. */
	pg_read_barrier();
	for (int i = 0; i < BUFFER_ADVICE_SIZES; i++)
	{
		uint32		parts = current ? pg_atomic_read_u32(&shared->ratios[i]) : 0;

		advice->buffers[i] = BufferModelBuffers(i, pool_size);
		advice->miss_ratios[i] = (parts - 1.0) / RATIO_PARTS;
	}
	advice->requests = pg_atomic_read_u64(&shared->requests);
}

/*-------------------------------------------------------------------------
 *
 * model_hotcold.c
 *	  The policy of hot and cold pages, for a model of the pool.
 *
 * The policy can miss far less than the clock, on a loop half as often, so the
 * models have to follow it.  Its own code is bound to descriptors, locks and
 * partitions.  This is the same policy for a single process and one hand of
 * each kind.  The terms, the rules and the numbers are those of
 * policy/hotcold.c, hotcold_balance.c and hotcold_ghosts.c, where they are
 * explained, and functions have the names of their counterparts.  The test
 * 072_advice_hotcold.pl fails if the two drift apart.
 *
 * A model does not know which pages are dirty, so any page can fail its trial.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/advice/model_hotcold.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog.h"
#include "storage/bufscale_advice_models.h"
#include "storage/bufscale_policy.h"
#include "storage/bufscale_policy_hotcold.h"

typedef struct BufferModelGhost
{
	uint32		page;
	uint32		time;			/* the count of evictions when it was left */
} BufferModelGhost;

typedef struct BufferModelHotCold
{
	/* Each of these arrays has as many elements as there are frames. */
	BufferRecord *records;
	int		   *trials;
	BufferModelGhost *ghosts[NUM_BUFFER_GHOST_KINDS];

	int			aging_hand;
	int			trial_hand;
	int			candidate_place;	/* of the last trial that ended, or -1 */
	int			taken_early;	/* a frame, or -1 */
	int			owed;
	int			overdue;
	int			ring_credit;
	uint32		evictions[NUM_BUFFER_GHOST_KINDS];	/* early ones, and all */

	/* The balance; its counts are of the present batch of changes */
	int			batch_size;
	int			changes;
	int			arrivals;
	int			gains;
	int			losses;
	int			early;
	int			early_limit;
	double		earlier_hits;	/* all before this batch */
	double		allowance;
	double		account;
	double		recent_hits;
	double		usual_hits;
	double		usual_gains;
} BufferModelHotCold;

static inline double
clamp(double value, double low, double high)
{
	return Max(Min(value, high), low);
}

void
BufferModelHotColdCreate(BufferModel *model)
{
	BufferModelHotCold *state = palloc0_object(BufferModelHotCold);
	double		real_batch = clamp(model->buffers / 128, 16, 128);

	Assert(model->nframes <= BUFFER_TICKET_MASK);
	state->records = palloc0_array(BufferRecord, model->nframes);
	state->trials = palloc0_array(int, model->nframes);
	for (int kind = 0; kind < NUM_BUFFER_GHOST_KINDS; kind++)
		state->ghosts[kind] = palloc0_array(BufferModelGhost, model->nframes);
	state->candidate_place = state->taken_early = -1;
	state->batch_size = Max((int) (real_batch * model->nframes / model->buffers), 4);
	state->account = model->nframes / 32.0;
	model->hotcold = state;
}

static inline void
owe(BufferModelHotCold *state, int frames)
{
	state->owed = Max(Min(state->owed + frames, 64), -64);
}

static inline void
set_class(BufferModelHotCold *state, BufferRecord *record, BufferClass bufclass)
{
	state->overdue += (bufclass == BUFFER_OVERDUE) - (record->bufclass == BUFFER_OVERDUE);
	record->bufclass = bufclass;
}

static inline bool
was_hit(BufferModel *model, int frame)
{
	int			usage = model->frames[frame].usage;

	return usage > model->hotcold->records[frame].seen || usage == BM_MAX_USAGE_COUNT;
}

static inline BufferRecord *
notice_hits(BufferModel *model, int frame)
{
	BufferModelHotCold *state = model->hotcold;
	BufferRecord *record = &state->records[frame];

	if (record->bufclass != BUFFER_NEW && was_hit(model, frame))
	{
		if (record->bufclass == BUFFER_OVERDUE)
		{
			state->gains++;
			owe(state, 1);
			record->waits = true;
		}
		record->lives = Min(record->lives + 1, 7);
		set_class(state, record, BUFFER_PLAIN);
	}
	record->seen = model->frames[frame].usage;
	return record;
}

static inline int
tick(BufferModel *model, int *hand)
{
	int			frame = *hand;

	*hand = frame + 1 < model->nframes ? frame + 1 : 0;
	return frame;
}

/* This and the next functions return a frame, or -1. */
static int
run_main_hand(BufferModel *model, bool spare_hot)
{
	BufferModelHotCold *state = model->hotcold;

	while (!spare_hot || state->owed > 0)
	{
		int			frame = tick(model, &model->hand);
		BufferRecord *record = notice_hits(model, frame);

		if (model->frames[frame].usage == 0)
		{
			owe(state, -1);
			if (!spare_hot || record->lives == 0)
				return frame;
			set_class(state, record, BUFFER_OVERDUE);
		}
		else if (record->waits)
			record->waits = false;
		else
		{
			record->seen = --model->frames[frame].usage;
			if (record->bufclass == BUFFER_NEW)
				record->bufclass = BUFFER_TRIAL;
		}
	}
	return -1;
}

static int
run_aging_hand(BufferModel *model)
{
	BufferModelHotCold *state = model->hotcold;

	for (int i = 0; i < 2048; i++)
	{
		int			frame = tick(model, &state->aging_hand);
		BufferRecord *record = &state->records[frame];

		if (record->bufclass != BUFFER_OVERDUE ||
			notice_hits(model, frame)->bufclass != BUFFER_OVERDUE)
			continue;
		if (record->lives == 1)
			return frame;
		record->lives--;
	}
	return -1;
}

/* Returns the frame that was entered at this place, if it is in this class. */
static inline int
ticket_holder(BufferModelHotCold *state, int place, BufferClass bufclass)
{
	int			frame = state->trials[place];

	return state->records[frame].bufclass == bufclass &&
		state->records[frame].ticket == place ? frame : -1;
}

static inline int
failed_candidate(BufferModel *model)
{
	BufferModelHotCold *state = model->hotcold;
	int			frame;

	if (state->candidate_place < 0 || state->early >= state->early_limit)
		return -1;
	frame = ticket_holder(state, state->candidate_place, BUFFER_TRIAL);
	return frame >= 0 && !was_hit(model, frame) ? frame : -1;
}

static inline bool
overdue_are_scarce(BufferModel *model)
{
	return model->hotcold->overdue <= model->nframes / 256;
}

int
BufferModelHotColdFindVictim(BufferModel *model)
{
	BufferModelHotCold *state = model->hotcold;
	int			frame = -1;

	Assert(model->nfree == 0);
	owe(state, 1);
	if (failed_candidate(model) >= 0 || !overdue_are_scarce(model))
	{
		frame = run_main_hand(model, true);
		if (frame < 0 && state->overdue < model->nframes / 5)
			frame = state->taken_early = failed_candidate(model);
		if (frame < 0 && !overdue_are_scarce(model))
			frame = run_aging_hand(model);
	}
	state->candidate_place = -1;
	return frame >= 0 ? frame : run_main_hand(model, false);
}

static inline BufferModelGhost *
ghost_place(BufferModel *model, uint32 page, BufferGhostKind kind)
{
	return &model->hotcold->ghosts[kind][((uint64) page * model->nframes) >> 32];
}

static inline bool
take_ghost(BufferModel *model, uint32 page, BufferGhostKind kind, uint32 max_age)
{
	BufferModelGhost *ghost = ghost_place(model, page, kind);

	if (ghost->page != page)
		return false;
	ghost->page = ~page;
	return model->hotcold->evictions[kind] - ghost->time <= max_age;
}

/*
 * The page in this frame is about to be evicted.
 */
void
BufferModelHotColdEvicted(BufferModel *model, int frame, uint32 page)
{
	BufferModelHotCold *state = model->hotcold;
	bool		early = frame == state->taken_early;
	BufferGhostKind kind = early ? BUFFER_GHOST_EARLY : BUFFER_GHOST_ORDINARY;

	state->taken_early = -1;
	if (state->records[frame].bufclass == BUFFER_RING)
		return;

	ghost_place(model, page, kind)->page = page;
	ghost_place(model, page, kind)->time = state->evictions[kind];
	state->evictions[BUFFER_GHOST_ORDINARY]++;
	state->evictions[BUFFER_GHOST_EARLY] += early;
	state->early += early;
	state->changes++;
}

static void
judge_batch(BufferModel *model, double hits)
{
	BufferModelHotCold *state = model->hotcold;
	double		size = model->nframes;
	double		usual_window = Max(size * 2.5, state->arrivals);
	double		allowance = state->allowance + 6 * state->gains - state->early +
		Min(0.01 + 5 * state->usual_gains, 0.22) * state->arrivals;

	state->allowance = clamp(allowance - 5 * state->losses, Min(allowance, 0), size / 32);
	state->usual_gains += (state->gains - state->usual_gains * state->arrivals) / usual_window;
	state->account = clamp(state->account + state->gains - state->losses + 0.005 * state->arrivals,
						   -size / 4, size / 8);

	/* The sample may have more misses than its share of the requests. */
	if (state->arrivals > 0)
	{
		double		sample = Min((hits - state->earlier_hits) / state->arrivals, 32);

		state->recent_hits += (sample - state->recent_hits) * Min(state->arrivals * 12 / size, 1);
		state->usual_hits += (sample - state->usual_hits) * state->arrivals / usual_window;
	}

	if (state->account >= 0 && state->recent_hits >= 0.4 * state->usual_hits + 0.05)
		state->early_limit = (int) state->allowance;
	else
		state->early_limit = 0;
	state->changes = state->arrivals = state->gains = state->losses = state->early = 0;
	state->earlier_hits = hits;
}

static inline int
place_behind(BufferModel *model, int place, int length)
{
	place -= model->nframes * length / 32;
	return place < 0 ? place + model->nframes : place;
}

static void
enter_for_trial(BufferModel *model, int frame, bool extending)
{
	BufferModelHotCold *state = model->hotcold;
	BufferRecord *record = &state->records[frame];
	int			place = tick(model, &state->trial_hand);
	int			beginner = ticket_holder(state, place_behind(model, place, 3), BUFFER_NEW);

	if (beginner >= 0)
		notice_hits(model, beginner)->bufclass = BUFFER_TRIAL;
	state->candidate_place = place_behind(model, place, 6);

	if (record->lives == 0 && !extending)
	{
		record->bufclass = BUFFER_NEW;
		record->ticket = place;
		state->trials[place] = frame;
	}
}

static bool
ring_page_should_stay(BufferModel *model, bool lost)
{
	BufferModelHotCold *state = model->hotcold;

	if (lost)
		state->ring_credit = Min(state->ring_credit + 2, model->nframes / 16);
	else if (state->ring_credit == 0 || overdue_are_scarce(model))
		return false;
	else
		state->ring_credit--;
	return true;
}

/*
 * A page has come into this frame, after so many requests to the model in all.
 * Returns whether the caller is to take it out of its ring.
 */
bool
BufferModelHotColdCameIn(BufferModel *model, int frame, uint32 page, bool extending,
						 double requests)
{
	BufferModelHotCold *state = model->hotcold;
	BufferRecord *record = &state->records[frame];
	int			size = model->nframes;
	bool		for_ring = model->frames[frame].in_ring;
	bool		stays = false;
	bool		lost;

	set_class(state, record, BUFFER_PLAIN);
	*record = (BufferRecord)
	{
		.bufclass = for_ring ? BUFFER_RING : BUFFER_PLAIN,.seen = 1
	};
	if (bufscale_replacement != BUFSCALE_REPLACEMENT_HOTCOLD)
	{
		state->changes = 0;
		return false;
	}

	lost = !extending && take_ghost(model, page, BUFFER_GHOST_EARLY,
									2 * Min(state->overdue, size / 2) + size / 32);
	state->losses += lost;
	owe(state, -lost);

	if (!for_ring)
	{
		int			ahead = frame - model->hand;

		record->waits = model->has_evicted && (ahead < 0 ? ahead + size : ahead) < size * 3 / 4;
		record->lives = lost ||
			(!extending && take_ghost(model, page, BUFFER_GHOST_ORDINARY, size + size / 2));
		state->arrivals++;
		if (state->account >= 0 && !RecoveryInProgress())
			enter_for_trial(model, frame, extending);
	}
	else if (!extending && ring_page_should_stay(model, lost))
	{
		*record = (BufferRecord)
		{
			.bufclass = BUFFER_PLAIN,.seen = 2
		};
		stays = true;
	}

	state->changes += lost || !for_ring;
	if (state->changes >= state->batch_size)
		judge_batch(model, requests - model->misses);
	return stays;
}

/*-------------------------------------------------------------------------
 *
 * model_hotcold.c
 *	  Runs the rules of policy/hotcold_rules.c on a model of the pool.
 *
 * The policy can miss far less than the clock, so the models have to follow it.
 * To the rules, a model is a pool with one process and one partition, in which no
 * page is ever dirty or pinned.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/advice/model_hotcold.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "../policy/hotcold_rules.c"
#include "storage/bufscale_advice_models.h"
#include "storage/bufscale_policy.h"
#include "storage/bufscale_policy_hotcold.h"
#include "storage/bufscale_pool.h"

typedef struct BufferModelHotCold
{
	BufferHotCold policy;		/* must be first */
	BufferBalanceControl balance;
	BufferClaim hands[NUM_BUFFER_HANDS];
	BufferModelFrame *frames;
	int64		hits;
} BufferModelHotCold;

void
BufferModelHotColdCreate(BufferModel *model)
{
	BufferModelHotCold *state = palloc0_object(BufferModelHotCold);
	BufferHotCold *policy = &state->policy;

	BufferHotColdInit(policy);
	policy->balance = &state->balance;
	policy->records = palloc0_array(BufferRecord, model->nframes);
	policy->ghosts = palloc0_array(BufferGhostPlace, model->nframes);
	policy->trials = palloc0_array(pg_atomic_uint32, model->nframes);
	policy->hits = &state->hits;
	BufferBalanceSetSize(policy, model->nframes, model->buffers);
	policy->batch_size = Min(policy->batch_size, policy->batch_limit);
	BufferBalanceInit(policy);

	for (int hand = 0; hand < NUM_BUFFER_HANDS; hand++)
		state->hands[hand].end = model->nframes;
	state->frames = model->frames;
	model->hotcold = state;
}

static inline int
tick(BufferHotCold *policy, int hand)
{
	BufferClaim *claim = &((BufferModelHotCold *) policy)->hands[hand];
	int			frame = claim->next;

	claim->next = frame + 1 < claim->end ? frame + 1 : 0;
	claim->total = claim->end;
	return frame;
}

static inline const BufferClaim *
claim_of(BufferHotCold *policy, int hand)
{
	return &((BufferModelHotCold *) policy)->hands[hand];
}

static inline double
position_in_lap(BufferHotCold *policy, int buf_id)
{
	return (double) buf_id / policy->size;
}

static inline void
prefetch_buffer(BufferHotCold *policy, int buf_id)
{
}

/* Nobody else has the frames, so they count as locked at all times. */
static inline uint32
peek_state(BufferHotCold *policy, int buf_id)
{
	return BM_LOCKED | ((BufferModelHotCold *) policy)->frames[buf_id].usage * BUF_USAGECOUNT_ONE;
}

static inline uint32
lock_state(BufferHotCold *policy, int buf_id)
{
	return peek_state(policy, buf_id);
}

static inline void
unlock_state(BufferHotCold *policy, int buf_id, uint32 state)
{
	((BufferModelHotCold *) policy)->frames[buf_id].usage = BUF_STATE_GET_USAGECOUNT(state);
}

static inline bool
search_lock(BufferHotCold *policy, BufferSearch *search, int buf_id)
{
	search->state = peek_state(policy, buf_id);
	return true;
}

static inline bool
search_may_take(BufferHotCold *policy, BufferSearch *search, int buf_id)
{
	return true;
}

static inline void
search_pass(BufferHotCold *policy, BufferSearch *search, int buf_id, uint32 usage)
{
	unlock_state(policy, buf_id, usage * BUF_USAGECOUNT_ONE);
}

/* Returns the frame of a victim.  The search has no limit, so it finds one. */
int
BufferModelHotColdFindVictim(BufferModel *model)
{
	BufferSearch search = {0};
	BufferClaim *main_hand = &model->hotcold->hands[BUFFER_MAIN_HAND];
	int			frame;

	/* As in the pool, all policies share the main hand. */
	main_hand->next = model->hand;
	frame = find_victim(&model->hotcold->policy, &search);
	model->hand = main_hand->next;

	Assert(model->nfree == 0 && frame >= 0);
	return frame;
}

/*
 * The page in this frame is about to be evicted.
 */
void
BufferModelHotColdEvicted(BufferModel *model, int frame, uint32 page)
{
	page_evicted(&model->hotcold->policy, frame, page);
}

/*
 * A page has come into this frame, after so many requests to the model in all.
 */
void
BufferModelHotColdCameIn(BufferModel *model, int frame, uint32 page, bool extending,
						 double requests)
{
	BufferModelFrame *entry = &model->frames[frame];

	/* This can fall, as the sample may have more than its share of misses. */
	model->hotcold->hits = (int64) requests - model->misses;
	page_came_in(&model->hotcold->policy, frame, page, entry->in_ring, extending);
	entry->in_ring &= entry->usage == 1;
}

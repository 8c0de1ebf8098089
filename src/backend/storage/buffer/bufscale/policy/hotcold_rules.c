/*-------------------------------------------------------------------------
 *
 * hotcold_rules.c
 *	  Replacement that lets hot pages outstay the clock.
 *
 * A clock gives a page that is read once nearly as long as one that is wanted
 * every so often.  This policy runs the clock, with the same usage counts and
 * at about the same pace, and departs from it by one kind of trade.  Where the
 * clock would evict a hot page, that may stay as "overdue", and a cold page
 * that has failed its "trial" is evicted "early" in its place.
 *
 *	                           not hit, and a trade is allowed
 *	miss --> NEW --> TRIAL ----------------------------------------> evicted
 *	                   |                                              ^   ^
 *	                   | hit              main hand, at usage 0: cold |   |
 *	                   v                                              |   |
 *	                 PLAIN -------------------------------------------+   |
 *	                  ^  | main hand, at usage 0: hot                     |
 *	              hit |  v                          aging hand, last life |
 *	                OVERDUE ----------------------------------------------+
 *
 * A page gains a "life" whenever a hand finds that it has been hit, and it is
 * hot while it has any.  Only an overdue page loses them.
 * A page that was evicted lately, as hotcold_ghosts.c can tell, comes in as
 * PLAIN and with one life.
 *
 * A trial runs over a fixed number of later misses.  Hits in its first half do
 * not count: one query often uses a page several times, which says nothing
 * about the next.  There is no trial for a page that a ring reads or that
 * extends its relation, and a dirty page never fails one, so those stay as
 * long as under the clock, and the background writer finds them ahead of the
 * main hand.
 *
 * So early evictions are the only way to lose to the clock, and
 * hotcold_balance.c rations them.  Without them the overdue pages drain away,
 * and the clock is what remains.
 *
 * THE PACE: the clock frees one buffer for each of its misses, so that is what
 * we owe the main hand.  A hit on an overdue page is a miss of the clock's,
 * and a miss of a page that the clock would still have is not.  Each overdue
 * page takes the room of one that was evicted early, and which the clock would
 * get rid of in about a lap.  So passing an overdue page pays like freeing a
 * buffer.
 *
 * WHO OWNS THE RECORD: while a buffer is unpinned, the holder of its header
 * lock.  While it is pinned, the process that has just emptied it or given it
 * a page; no other can do either until that pin is gone.  The header lock and
 * the atomic operations of pinning and unpinning order the owners.  A hit only
 * raises the usage count.
 *
 * Records are kept up under bufscale.replacement = clock as well, so processes
 * need not agree on the setting.
 *
 * These rules do not know how a pool keeps its buffers and moves its hands.  To
 * run them on the shared pool, hotcold.c includes this file and defines the
 * functions under THE POOL'S PART.  So a miss pays for no indirect call.
 * advice/model_hotcold.c does the same for a model.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/policy/hotcold_rules.c
 *
 *-------------------------------------------------------------------------
 */
#include "access/xlog.h"
#include "storage/bufscale_policy.h"
#include "storage/bufscale_policy_hotcold.h"
#include "storage/bufscale_pool.h"

/* This is as many as BufferRecord has room for. */
#define MAX_LIVES			7

/* A trial lasts for this many 32nds of a poolful of misses. */
#define TRIAL_LENGTH		6
#define TRIAL_HALF			(TRIAL_LENGTH / 2)

/* A page is hot if it comes back within this many evictions. */
#define GHOST_LIFE(size)		((size) + (size) / 2)

/* See ring_page_should_stay(). */
#define RING_CREDIT_PER_LOSS	2
#define MAX_RING_CREDIT(size)	((size) / 16)

/* What we owe the main hand, or it owes us, is forgotten beyond this. */
#define MAX_OWED			64

/* Keeping the pace leaves this much of a search for the other hands. */
#define PACE_LIMIT			(BUFFER_SEARCH_LIMIT * 3 / 4)

/*
 * The aging hand skips all but overdue buffers without a lock.  It moves at
 * most so far in one search, and not at all if under one buffer in so many is
 * overdue.
 */
#define MAX_AGING_TICKS		2048
#define SCARCE_DIVISOR		256

/*
 * THE POOL'S PART.  A "state" is laid out like that of a buffer's header.  The
 * last three functions mean what BufferSearchLock(), BufferSearchMayTake() and
 * BufferSearchPass() do.
 */
static inline int tick(BufferHotCold *policy, int hand);
static inline const BufferClaim *claim_of(BufferHotCold *policy, int hand);
static inline double position_in_lap(BufferHotCold *policy, int buf_id);
static inline void prefetch_buffer(BufferHotCold *policy, int buf_id);
static inline uint32 peek_state(BufferHotCold *policy, int buf_id);
static inline uint32 lock_state(BufferHotCold *policy, int buf_id);
static inline void unlock_state(BufferHotCold *policy, int buf_id, uint32 state);
static inline bool search_lock(BufferHotCold *policy, BufferSearch *search, int buf_id);
static inline bool search_may_take(BufferHotCold *policy, BufferSearch *search, int buf_id);
static inline void search_pass(BufferHotCold *policy, BufferSearch *search, int buf_id,
							   uint32 usage);

static inline bool
is_in_force(void)
{
	return bufscale_replacement == BUFSCALE_REPLACEMENT_HOTCOLD;
}

static inline void
owe(BufferHotCold *policy, int buffers)
{
	policy->owed = Max(Min(policy->owed + buffers, MAX_OWED), -MAX_OWED);
}

/* Every change of a record is made here; see WHO OWNS THE RECORD. */
static inline void
set_record(BufferHotCold *policy, int buf_id, BufferRecord record)
{
	BufferRecord old = policy->records[buf_id];

	Assert(peek_state(policy, buf_id) & (BM_LOCKED | BUF_REFCOUNT_MASK));
	Assert(record.bufclass != BUFFER_OVERDUE || (record.lives > 0 && record.seen == 0));

	BufferBalanceAdd(policy, BUFFER_HOT_BUFFERS, (record.lives > 0) - (old.lives > 0));
	BufferBalanceAdd(policy, BUFFER_OVERDUE_BUFFERS, (record.bufclass == BUFFER_OVERDUE) -
					 (old.bufclass == BUFFER_OVERDUE));
	policy->records[buf_id] = record;
}

/* Hits leave no trace in a count that is at its maximum, so assume them. */
static inline bool
was_hit(BufferRecord record, uint32 usage)
{
	return usage > record.seen || usage == BM_MAX_USAGE_COUNT;
}

/*
 * Returns the record of a locked, unpinned buffer, brought up to date with its
 * usage count.  The caller must store it.
 */
static inline BufferRecord
notice_hits(BufferHotCold *policy, int buf_id, uint32 usage)
{
	BufferRecord record = policy->records[buf_id];

	if (record.bufclass != BUFFER_NEW && was_hit(record, usage))
	{
		if (record.bufclass == BUFFER_OVERDUE)
		{
			/* The clock would have read it, and put it behind the hand. */
			BufferBalanceAdd(policy, BUFFER_GAINS, 1);
			owe(policy, 1);
			record.waits = true;
		}
		BufferBalanceAdd(policy, BUFFER_PROMOTIONS, record.lives == 0);
		record.lives = Min(record.lives + 1, MAX_LIVES);
		record.bufclass = BUFFER_PLAIN;
	}
	record.seen = usage;
	return record;
}

/*
 * Move the main hand until it comes to a victim.  With spare_hot, make hot
 * pages overdue instead of taking them, and stop when nothing is owed.
 */
static int
run_main_hand(BufferHotCold *policy, BufferSearch *search, bool spare_hot)
{
	while (spare_hot ? policy->owed > 0 && search->passed < PACE_LIMIT :
		   search->passed < BUFFER_SEARCH_LIMIT)
	{
		int			buf_id = tick(policy, BUFFER_MAIN_HAND);
		bool		unpinned = search_lock(policy, search, buf_id);
		uint32		usage = BufferSearchUsage(search);
		BufferRecord record;

		if (!unpinned)
		{
			search_pass(policy, search, buf_id, usage);
			continue;
		}

		record = notice_hits(policy, buf_id, usage);
		if (record.waits && usage > 0)
			record.waits = false;
		else if (usage > 0)
		{
			record.seen = --usage;

			/* Nobody may have come to begin its trial. */
			if (record.bufclass == BUFFER_NEW)
				record.bufclass = BUFFER_TRIAL;
		}
		else if (!search_may_take(policy, search, buf_id))
			record.bufclass = BUFFER_PLAIN;
		else
		{
			owe(policy, -1);
			if (!spare_hot || record.lives == 0)
				return buf_id;
			record.bufclass = BUFFER_OVERDUE;
		}
		set_record(policy, buf_id, record);
		search_pass(policy, search, buf_id, usage);
	}
	return -1;
}

/* Move the aging hand until it comes to an overdue page with one life left. */
static int
run_aging_hand(BufferHotCold *policy, BufferSearch *search)
{
	for (int i = 0; i < MAX_AGING_TICKS && search->passed < BUFFER_SEARCH_LIMIT; i++)
	{
		int			buf_id = tick(policy, BUFFER_AGING_HAND);

		if (policy->records[buf_id].bufclass != BUFFER_OVERDUE)
			continue;

		if (search_lock(policy, search, buf_id))
		{
			BufferRecord record = notice_hits(policy, buf_id, BufferSearchUsage(search));

			if (record.bufclass == BUFFER_OVERDUE && record.lives > 1)
				record.lives--;
			else if (record.bufclass == BUFFER_OVERDUE && search_may_take(policy, search, buf_id))
			{
				BufferBalanceAdd(policy, BUFFER_DEMOTIONS, 1);
				return buf_id;
			}
			set_record(policy, buf_id, record);
		}
		search_pass(policy, search, buf_id, BufferSearchUsage(search));
	}
	return -1;
}

/* Is the buffer in this class, and was it entered at this place? */
static inline bool
has_ticket(BufferHotCold *policy, int buf_id, BufferClass bufclass, int place)
{
	BufferRecord record = policy->records[buf_id];

	return record.bufclass == bufclass && record.ticket == (place & BUFFER_TICKET_MASK);
}

/* Has the candidate failed its trial?  This is exact under the header lock. */
static inline bool
candidate_has_failed(BufferHotCold *policy, uint32 state)
{
	return has_ticket(policy, policy->candidate, BUFFER_TRIAL, policy->candidate_place) &&
		!was_hit(policy->records[policy->candidate], BUF_STATE_GET_USAGECOUNT(state)) &&
		(state & (BM_DIRTY | BUF_REFCOUNT_MASK)) == 0;
}

/* Is it worth looking for a hot page to spare? */
static inline bool
can_trade(BufferHotCold *policy)
{
	if (policy->candidate >= 0 && !BufferBalanceAllowsEarly(policy))
		return false;
	return policy->candidate >= 0 &&
		candidate_has_failed(policy, peek_state(policy, policy->candidate));
}

static int
take_candidate(BufferHotCold *policy, BufferSearch *search)
{
	int			buf_id = policy->candidate;

	(void) search_lock(policy, search, buf_id);
	if (candidate_has_failed(policy, search->state) && search_may_take(policy, search, buf_id))
		return policy->taken_early = buf_id;
	unlock_state(policy, buf_id, search->state);
	return -1;
}

static inline bool
overdue_are_scarce(BufferHotCold *policy)
{
	return BufferBalanceOverdue(policy) <= policy->size / SCARCE_DIVISOR;
}

/*
 * The victim is the first of these: a cold page that the clock would evict
 * now, a page that has failed its trial, an overdue page, and whatever the
 * clock would evict next.  Returns it locked, or -1.
 */
static int
find_victim(BufferHotCold *policy, BufferSearch *search)
{
	bool		trade = can_trade(policy);
	int			buf_id = -1;

	policy->taken_early = -1;
	owe(policy, 1);

	if (trade || !overdue_are_scarce(policy))
	{
		buf_id = run_main_hand(policy, search, true);
		if (buf_id < 0 && trade && BufferBalanceOverdue(policy) < BufferBalanceOverdueLimit(policy))
			buf_id = take_candidate(policy, search);
		if (buf_id < 0 && !overdue_are_scarce(policy))
			buf_id = run_aging_hand(policy, search);
	}
	if (buf_id < 0)
		buf_id = run_main_hand(policy, search, false);

	policy->candidate = -1;
	return buf_id;
}

/*
 * The caller has pinned a buffer and taken its page away.
 */
static void
page_evicted(BufferHotCold *policy, int buf_id, uint32 hashcode)
{
	const BufferRecord no_page = {0};
	BufferRecord record = policy->records[buf_id];
	bool		early = buf_id == policy->taken_early;

	policy->taken_early = -1;

	/* A ring going round displaces nothing, and writes nothing here. */
	if (record.bufclass == BUFFER_RING)
		return;

	set_record(policy, buf_id, no_page);
	if (is_in_force())
	{
		BufferGhostLeave(policy, hashcode, early ? BUFFER_GHOST_EARLY : BUFFER_GHOST_ORDINARY);
		BufferBalanceAdd(policy,
						 record.lives > 0 ? BUFFER_HOT_EVICTIONS : BUFFER_COLD_EVICTIONS, 1);
		BufferBalanceAdd(policy, BUFFER_EARLY_EVICTIONS, early);
	}
	if (is_in_force() || record.lives > 0)
		BufferBalanceChanged(policy);
}

/*
 * Would the clock have had this page, which we have just missed?  If so, count
 * the loss.
 *
 * The clock holds as many of the pages that we evicted early as we hold
 * overdue ones, mostly the latest.  We allow twice as many and some more,
 * since it is safer to count too many losses than too few.
 */
static bool
notice_loss(BufferHotCold *policy, uint32 hashcode)
{
	int			size = policy->size;

	if (!BufferGhostTake(policy, hashcode, BUFFER_GHOST_EARLY,
						 2 * Min(BufferBalanceOverdue(policy), size / 2) + size / 32))
		return false;

	BufferBalanceAdd(policy, BUFFER_LOSSES, 1);
	owe(policy, -1);
	return true;
}

/*
 * The clock puts a new page just behind its hand.  Is this buffer so far from
 * there that its page would lose much of a lap?  The hands are level, so our
 * own claim shows where that of any partition stands.
 */
static bool
is_ahead_of_hand(BufferHotCold *policy, int buf_id)
{
	const BufferClaim *claim = claim_of(policy, BUFFER_MAIN_HAND);
	double		laps;

	if (claim->total == 0 || buf_id == claim->next - 1)
		return false;

	laps = position_in_lap(policy, buf_id) -
		(double) (claim->next - claim->first) / (claim->end - claim->first);
	return (laps < 0 ? laps + 1 : laps) < 0.75;
}

/* Returns the place that lies so many 32nds of a lap behind another. */
static inline int
place_behind(BufferHotCold *policy, int place, int length)
{
	const BufferClaim *claim = claim_of(policy, BUFFER_TRIAL_HAND);
	int			size = claim->end - claim->first;

	Assert(place >= claim->first && place < claim->end);
	place -= (int) ((int64) size * length / 32);
	return place < claim->first ? place + size : place;
}

static inline int
buffer_at(BufferHotCold *policy, int place)
{
	return (int) pg_atomic_read_u32(&policy->trials[place]);
}

/* From now on, hits on the page that was entered at this place count. */
static void
begin_trial(BufferHotCold *policy, int place)
{
	int			buf_id = buffer_at(policy, place);
	uint32		state;

	if (!has_ticket(policy, buf_id, BUFFER_NEW, place))
		return;

	state = lock_state(policy, buf_id);
	if (BUF_STATE_GET_REFCOUNT(state) == 0 && has_ticket(policy, buf_id, BUFFER_NEW, place))
	{
		BufferRecord record = notice_hits(policy, buf_id, BUF_STATE_GET_USAGECOUNT(state));

		record.bufclass = BUFFER_TRIAL;
		set_record(policy, buf_id, record);
	}
	unlock_state(policy, buf_id, state);
}

/* Move the trial hand by one tick, and return the place for a new entry. */
static int
run_trial_hand(BufferHotCold *policy)
{
	int			place = tick(policy, BUFFER_TRIAL_HAND);
	int			next = claim_of(policy, BUFFER_TRIAL_HAND)->next;

	begin_trial(policy, place_behind(policy, place, TRIAL_HALF));
	policy->candidate_place = place_behind(policy, place, TRIAL_LENGTH);
	policy->candidate = buffer_at(policy, policy->candidate_place);

	prefetch_buffer(policy, buffer_at(policy, place_behind(policy, next, TRIAL_HALF)));
	prefetch_buffer(policy, buffer_at(policy, place_behind(policy, next, TRIAL_LENGTH)));
	return place;
}

/* Move the trial hand, and make a page that has come in NEW if it is cold. */
static inline void
enter_for_trial(BufferHotCold *policy, int buf_id, BufferRecord *record, bool extending)
{
	int			place;

	/* In debt there will be no trades for long, so spare the work. */
	if (BufferBalanceInDebt(policy))
		return;

	/*
	 * Replay hits pages that the clock would not read either, since the WAL
	 * has their images.  Those would count as gains, so in recovery we make
	 * no bets.
	 */
	if (RecoveryInProgress())
		return;

	place = run_trial_hand(policy);
	if (record->lives == 0 && !extending)
	{
		record->bufclass = BUFFER_NEW;
		record->ticket = place & BUFFER_TICKET_MASK;
		pg_atomic_write_u32(&policy->trials[place], buf_id);
	}
}

/*
 * Should a page that a ring has read stay in the pool?  One that the clock would
 * still have had must, or it would be lost again at every scan.  Some of those
 * have no ghost any more, so after each that has, we let a few others stay too.
 * They take the room of overdue pages, which the clock would not have.
 */
static inline bool
ring_page_should_stay(BufferHotCold *policy, bool lost)
{
	if (lost)
	{
		policy->ring_credit = Min(policy->ring_credit + RING_CREDIT_PER_LOSS,
								  MAX_RING_CREDIT(policy->size));
		return true;
	}
	if (likely(policy->ring_credit == 0) || overdue_are_scarce(policy))
		return false;
	policy->ring_credit--;
	return true;
}

/* A ring gives up a buffer whose usage count is above 1. */
static void
take_out_of_ring(BufferHotCold *policy, int buf_id, BufferRecord *record)
{
	uint32		state = lock_state(policy, buf_id);

	record->bufclass = BUFFER_PLAIN;
	record->seen = Max(BUF_STATE_GET_USAGECOUNT(state), 2);
	unlock_state(policy, buf_id,
				 (state & ~BUF_USAGECOUNT_MASK) | record->seen * BUF_USAGECOUNT_ONE);
}

/*
 * The caller has pinned a buffer and given it a page, which with extending has
 * not existed before.
 */
static void
page_came_in(BufferHotCold *policy, int buf_id, uint32 hashcode, bool for_ring, bool extending)
{
	BufferRecord old = policy->records[buf_id];
	BufferRecord record = {.bufclass = for_ring ? BUFFER_RING : BUFFER_PLAIN,.seen = 1};
	bool		lost = is_in_force() && !extending && notice_loss(policy, hashcode);

	if (is_in_force() && !for_ring)
	{
		record.waits = is_ahead_of_hand(policy, buf_id);
		BufferBalanceAdd(policy, BUFFER_ARRIVALS, 1);

		if (lost ||
			(!extending &&
			 BufferGhostTake(policy, hashcode, BUFFER_GHOST_ORDINARY, GHOST_LIFE(policy->size))))
		{
			BufferBalanceAdd(policy, BUFFER_GHOST_HITS, 1);
			record.lives = 1;
		}
		enter_for_trial(policy, buf_id, &record, extending);
	}
	else if (is_in_force() && !extending && ring_page_should_stay(policy, lost))
		take_out_of_ring(policy, buf_id, &record);

	if (record.bufclass != BUFFER_RING || old.bufclass != BUFFER_RING || old.seen != 1)
		set_record(policy, buf_id, record);

	/* The record of a page that was dropped has lasted until now. */
	if (lost || old.lives > 0 || (is_in_force() && !for_ring))
		BufferBalanceChanged(policy);
}

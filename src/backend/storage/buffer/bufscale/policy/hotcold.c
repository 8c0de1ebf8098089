/*-------------------------------------------------------------------------
 *
 * hotcold.c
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
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/policy/hotcold.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "port/pg_prefetch.h"
#include "storage/bufscale_modules.h"
#include "storage/bufscale_numa.h"
#include "storage/bufscale_policy.h"
#include "storage/bufscale_policy_hotcold.h"
#include "storage/bufscale_pool.h"
#include "storage/bufscale_registry.h"
#include "utils/memutils.h"

/* This is as many as BufferRecord has room for. */
#define MAX_LIVES			7

/* A trial lasts for this many 32nds of a poolful of misses. */
#define TRIAL_LENGTH		6
#define TRIAL_HALF			(TRIAL_LENGTH / 2)

/* A page is hot if it comes back within this many evictions. */
#define GHOST_LIFE			(BufferPoolActiveSize() + BufferPoolActiveSize() / 2)

/* See ring_page_should_stay(). */
#define RING_CREDIT_PER_LOSS	2
#define MAX_RING_CREDIT			(BufferPoolActiveSize() / 16)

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

BufferRecord *BufferRecords = NULL;

/*
 * The pages on trial, in the order in which they came.  This array has a place
 * for each buffer and a hand of its own, but the places are unrelated to the
 * buffers of the same number.  A miss enters its buffer under the hand, and
 * attends to the entries that lie half a trial and a whole trial behind.
 *
 * An entry is a hint, and is never removed.  It is out of date unless the
 * buffer's ticket names its place.
 */
static pg_atomic_uint32 *trials = NULL;

/* The place of the last trial that we saw end, and its buffer or -1 */
static int	candidate_place;
static int	candidate = -1;

/* The buffer that our last search took early, or -1 */
static int	taken_early = -1;

/* See THE PACE. */
static int	owed = 0;

Size
BufferHotColdShmemSize(void)
{
	return add_size(CACHELINEALIGN(mul_size(NBuffers, sizeof(BufferRecord))),
					CACHELINEALIGN(mul_size(NBuffers, sizeof(pg_atomic_uint32))));
}

void
BufferHotColdShmemInit(void)
{
	bool		found;

	BufferRecords = ShmemInitStruct("Buffer Classes",
									NBuffers * sizeof(BufferRecord), &found);
	BufferNumaPlaceArray(BufferRecords, sizeof(BufferRecord));
	trials = ShmemInitStruct("Buffer Trials", NBuffers * sizeof(*trials), &found);
	BufferNumaPlaceArray(trials, sizeof(*trials));

	/* New shared memory is zero, so start-up need not touch the arrays. */
	StaticAssertStmt(BUFFER_PLAIN == 0, "an unused buffer must have class zero");
	Assert(found || pg_memory_is_all_zeros(BufferRecords, NBuffers * sizeof(BufferRecord)));
}

static inline bool
is_in_force(void)
{
	return bufscale_replacement == BUFSCALE_REPLACEMENT_HOTCOLD;
}

static inline void
owe(int buffers)
{
	owed = Max(Min(owed + buffers, MAX_OWED), -MAX_OWED);
}

/* Every change of a record is made here; see WHO OWNS THE RECORD. */
static inline void
set_record(int buf_id, BufferRecord record)
{
	BufferRecord old = BufferRecords[buf_id];

	Assert(pg_atomic_read_u32(&GetBufferDescriptor(buf_id)->state) &
		   (BM_LOCKED | BUF_REFCOUNT_MASK));
	Assert(record.bufclass != BUFFER_OVERDUE || (record.lives > 0 && record.seen == 0));

	BufferBalanceAdd(BUFFER_HOT_BUFFERS, (record.lives > 0) - (old.lives > 0));
	BufferBalanceAdd(BUFFER_OVERDUE_BUFFERS, (record.bufclass == BUFFER_OVERDUE) -
					 (old.bufclass == BUFFER_OVERDUE));
	BufferRecords[buf_id] = record;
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
notice_hits(int buf_id, uint32 usage)
{
	BufferRecord record = BufferRecords[buf_id];

	if (record.bufclass != BUFFER_NEW && was_hit(record, usage))
	{
		if (record.bufclass == BUFFER_OVERDUE)
		{
			/* The clock would have read it, and put it behind the hand. */
			BufferBalanceAdd(BUFFER_GAINS, 1);
			owe(1);
			record.waits = true;
		}
		BufferBalanceAdd(BUFFER_PROMOTIONS, record.lives == 0);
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
static BufferDesc *
run_main_hand(BufferSearch *search, bool spare_hot)
{
	while (spare_hot ? owed > 0 && search->passed < PACE_LIMIT :
		   search->passed < BUFFER_SEARCH_LIMIT)
	{
		int			buf_id = BufferHandTick(BUFFER_MAIN_HAND);
		BufferDesc *buf = GetBufferDescriptor(buf_id);
		bool		unpinned = BufferSearchLock(search, buf);
		uint32		usage = BufferSearchUsage(search);
		BufferRecord record;

		if (!unpinned)
		{
			BufferSearchPass(search, buf, usage);
			continue;
		}

		record = notice_hits(buf_id, usage);
		if (record.waits && usage > 0)
			record.waits = false;
		else if (usage > 0)
		{
			record.seen = --usage;

			/* Nobody may have come to begin its trial. */
			if (record.bufclass == BUFFER_NEW)
				record.bufclass = BUFFER_TRIAL;
		}
		else if (!BufferSearchMayTake(search, buf))
			record.bufclass = BUFFER_PLAIN;
		else
		{
			owe(-1);
			if (!spare_hot || record.lives == 0)
				return buf;
			record.bufclass = BUFFER_OVERDUE;
		}
		set_record(buf_id, record);
		BufferSearchPass(search, buf, usage);
	}
	return NULL;
}

/* Move the aging hand until it comes to an overdue page with one life left. */
static BufferDesc *
run_aging_hand(BufferSearch *search)
{
	for (int i = 0; i < MAX_AGING_TICKS && search->passed < BUFFER_SEARCH_LIMIT; i++)
	{
		int			buf_id = BufferHandTick(BUFFER_AGING_HAND);
		BufferDesc *buf = GetBufferDescriptor(buf_id);

		if (BufferRecords[buf_id].bufclass != BUFFER_OVERDUE)
			continue;

		if (BufferSearchLock(search, buf))
		{
			BufferRecord record = notice_hits(buf_id, BufferSearchUsage(search));

			if (record.bufclass == BUFFER_OVERDUE && record.lives > 1)
				record.lives--;
			else if (record.bufclass == BUFFER_OVERDUE && BufferSearchMayTake(search, buf))
			{
				BufferBalanceAdd(BUFFER_DEMOTIONS, 1);
				return buf;
			}
			set_record(buf_id, record);
		}
		BufferSearchPass(search, buf, BufferSearchUsage(search));
	}
	return NULL;
}

/* Is the buffer in this class, and was it entered at this place? */
static inline bool
has_ticket(int buf_id, BufferClass bufclass, int place)
{
	BufferRecord record = BufferRecords[buf_id];

	return record.bufclass == bufclass && record.ticket == (place & BUFFER_TICKET_MASK);
}

/* Has the candidate failed its trial?  This is exact under the header lock. */
static inline bool
candidate_has_failed(uint32 state)
{
	return has_ticket(candidate, BUFFER_TRIAL, candidate_place) &&
		!was_hit(BufferRecords[candidate], BUF_STATE_GET_USAGECOUNT(state)) &&
		(state & (BM_DIRTY | BUF_REFCOUNT_MASK)) == 0;
}

/* Is it worth looking for a hot page to spare? */
static inline bool
can_trade(void)
{
	if (candidate >= 0 && !BufferBalanceAllowsEarly())
		return false;
	return candidate >= 0 &&
		candidate_has_failed(pg_atomic_read_u32(&GetBufferDescriptor(candidate)->state));
}

static BufferDesc *
take_candidate(BufferSearch *search)
{
	BufferDesc *buf = GetBufferDescriptor(candidate);

	(void) BufferSearchLock(search, buf);
	if (candidate_has_failed(search->state) && BufferSearchMayTake(search, buf))
	{
		taken_early = candidate;
		return buf;
	}
	UnlockBufHdr(buf, search->state);
	return NULL;
}

static inline bool
overdue_are_scarce(void)
{
	return BufferBalanceOverdue() <= BufferPoolActiveSize() / SCARCE_DIVISOR;
}

/*
 * The victim is the first of these: a cold page that the clock would evict
 * now, a page that has failed its trial, an overdue page, and whatever the
 * clock would evict next.
 */
BufferDesc *
BufferHotColdFindVictim(BufferSearch *search)
{
	bool		trade = can_trade();
	BufferDesc *buf = NULL;

	taken_early = -1;
	owe(1);

	if (trade || !overdue_are_scarce())
	{
		buf = run_main_hand(search, true);
		if (buf == NULL && trade && BufferBalanceOverdue() < BufferBalanceOverdueLimit())
			buf = take_candidate(search);
		if (buf == NULL && !overdue_are_scarce())
			buf = run_aging_hand(search);
	}
	if (buf == NULL)
		buf = run_main_hand(search, false);

	candidate = -1;
	return buf;
}

int
BufferHotColdGuessVictim(void)
{
	int			buf_id = BufferClockGuessVictim();

	if ((buf_id < 0 || BufferRecords[buf_id].lives > 0) && can_trade())
		return candidate;
	return buf_id;
}

/*
 * The caller has pinned a buffer and taken its page away.
 */
void
BufferHotColdPageEvicted(int buf_id, uint32 hashcode)
{
	const BufferRecord no_page = {0};
	BufferRecord record = BufferRecords[buf_id];
	bool		early = buf_id == taken_early;

	taken_early = -1;

	/* A ring going round displaces nothing, and writes nothing here. */
	if (record.bufclass == BUFFER_RING)
		return;

	set_record(buf_id, no_page);
	if (is_in_force())
	{
		BufferGhostLeave(hashcode, early ? BUFFER_GHOST_EARLY : BUFFER_GHOST_ORDINARY);
		BufferBalanceAdd(record.lives > 0 ? BUFFER_HOT_EVICTIONS : BUFFER_COLD_EVICTIONS, 1);
		BufferBalanceAdd(BUFFER_EARLY_EVICTIONS, early);
	}
	if (is_in_force() || record.lives > 0)
		BufferBalanceChanged();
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
notice_loss(uint32 hashcode)
{
	int			size = BufferPoolActiveSize();

	if (!BufferGhostTake(hashcode, BUFFER_GHOST_EARLY,
						 2 * Min(BufferBalanceOverdue(), size / 2) + size / 32))
		return false;

	BufferBalanceAdd(BUFFER_LOSSES, 1);
	owe(-1);
	return true;
}

/*
 * The clock puts a new page just behind its hand.  Is this buffer so far from
 * there that its page would lose much of a lap?  The hands are level, so our
 * own claim shows where that of any partition stands.
 */
static bool
is_ahead_of_hand(int buf_id)
{
	const BufferClaim *claim = &BufferClaims[BUFFER_MAIN_HAND];
	const BufferPartition *part;
	double		laps;

	if (claim->total == 0 || buf_id == claim->next - 1)
		return false;

	part = GetBufferPartition(BufferPartitionOf(buf_id));
	laps = (double) (buf_id - part->first) / part->active -
		(double) (claim->next - claim->first) / (claim->end - claim->first);
	return (laps < 0 ? laps + 1 : laps) < 0.75;
}

/* Returns the place that lies so many 32nds of a lap behind another. */
static inline int
place_behind(int place, int length)
{
	const BufferClaim *claim = &BufferClaims[BUFFER_TRIAL_HAND];
	int			size = claim->end - claim->first;

	Assert(place >= claim->first && place < claim->end);
	place -= (int) ((int64) size * length / 32);
	return place < claim->first ? place + size : place;
}

static inline int
buffer_at(int place)
{
	return (int) pg_atomic_read_u32(&trials[place]);
}

/* From now on, hits on the page that was entered at this place count. */
static void
begin_trial(int place)
{
	int			buf_id = buffer_at(place);
	BufferDesc *buf = GetBufferDescriptor(buf_id);
	uint32		state;

	if (!has_ticket(buf_id, BUFFER_NEW, place))
		return;

	state = LockBufHdr(buf);
	if (BUF_STATE_GET_REFCOUNT(state) == 0 && has_ticket(buf_id, BUFFER_NEW, place))
	{
		BufferRecord record = notice_hits(buf_id, BUF_STATE_GET_USAGECOUNT(state));

		record.bufclass = BUFFER_TRIAL;
		set_record(buf_id, record);
	}
	UnlockBufHdr(buf, state);
}

static inline void
prefetch_buffer_at(int place)
{
	int			buf_id = buffer_at(place);

	pg_prefetch_line(&BufferRecords[buf_id]);
	pg_prefetch_line(GetBufferDescriptor(buf_id));
}

/* Move the trial hand by one tick, and return the place for a new entry. */
static int
run_trial_hand(void)
{
	int			place = BufferHandTick(BUFFER_TRIAL_HAND);
	int			next = BufferClaims[BUFFER_TRIAL_HAND].next;

	begin_trial(place_behind(place, TRIAL_HALF));
	candidate_place = place_behind(place, TRIAL_LENGTH);
	candidate = buffer_at(candidate_place);

	prefetch_buffer_at(place_behind(next, TRIAL_HALF));
	prefetch_buffer_at(place_behind(next, TRIAL_LENGTH));
	return place;
}

/* Move the trial hand, and make a page that has come in NEW if it is cold. */
static inline void
enter_for_trial(int buf_id, BufferRecord *record, bool extending)
{
	int			place;

	/* In debt there will be no trades for long, so spare the work. */
	if (BufferBalanceInDebt())
		return;

	/*
	 * Replay hits pages that the clock would not read either, since the WAL
	 * has their images.  Those would count as gains, so in recovery we make
	 * no bets.
	 */
	if (RecoveryInProgress())
		return;

	place = run_trial_hand();
	if (record->lives == 0 && !extending)
	{
		record->bufclass = BUFFER_NEW;
		record->ticket = place & BUFFER_TICKET_MASK;
		pg_atomic_write_u32(&trials[place], buf_id);
	}
}

/*
 * Should a page that a ring has read stay in the pool?  One that the clock would
 * still have had must, or it would be lost again at every scan.  Some of those
 * have no ghost any more, so after each that has, we let a few others stay too.
 * They take the room of overdue pages, which the clock would not have.
 */
static inline bool
ring_page_should_stay(bool lost)
{
	static int	credit = 0;

	if (lost)
	{
		credit = Min(credit + RING_CREDIT_PER_LOSS, MAX_RING_CREDIT);
		return true;
	}
	if (likely(credit == 0) || overdue_are_scarce())
		return false;
	credit--;
	return true;
}

/* A ring gives up a buffer whose usage count is above 1. */
static void
take_out_of_ring(int buf_id, BufferRecord *record)
{
	BufferDesc *buf = GetBufferDescriptor(buf_id);
	uint32		state = LockBufHdr(buf);

	record->bufclass = BUFFER_PLAIN;
	record->seen = Max(BUF_STATE_GET_USAGECOUNT(state), 2);
	UnlockBufHdr(buf, (state & ~BUF_USAGECOUNT_MASK) | record->seen * BUF_USAGECOUNT_ONE);
}

/*
 * The caller has pinned a buffer and given it a page, which with extending has
 * not existed before.
 */
void
BufferHotColdPageCameIn(int buf_id, uint32 hashcode, bool for_ring, bool extending)
{
	BufferRecord old = BufferRecords[buf_id];
	BufferRecord record = {.bufclass = for_ring ? BUFFER_RING : BUFFER_PLAIN,.seen = 1};
	bool		lost = is_in_force() && !extending && notice_loss(hashcode);

	if (is_in_force() && !for_ring)
	{
		record.waits = is_ahead_of_hand(buf_id);
		BufferBalanceAdd(BUFFER_ARRIVALS, 1);

		if (lost ||
			(!extending && BufferGhostTake(hashcode, BUFFER_GHOST_ORDINARY, GHOST_LIFE)))
		{
			BufferBalanceAdd(BUFFER_GHOST_HITS, 1);
			record.lives = 1;
		}
		enter_for_trial(buf_id, &record, extending);
	}
	else if (is_in_force() && !extending && ring_page_should_stay(lost))
		take_out_of_ring(buf_id, &record);

	if (record.bufclass != BUFFER_RING || old.bufclass != BUFFER_RING || old.seen != 1)
		set_record(buf_id, record);

	/* The record of a page that was dropped has lasted until now. */
	if (lost || old.lives > 0 || (is_in_force() && !for_ring))
		BufferBalanceChanged();
}

/*
 * The caller has pinned two buffers, and moved a page between them.  A trial
 * does not follow the page, which then goes by the clock's rule.
 */
void
BufferHotColdPageMoved(int from_id, int to_id)
{
	const BufferRecord no_page = {0};

	set_record(to_id, BufferRecords[from_id]);
	set_record(from_id, no_page);
}

/* The record of a page that was dropped would otherwise be counted for ever. */
void
BufferHotColdBufferRetired(int buf_id)
{
	const BufferRecord no_page = {0};

	set_record(buf_id, no_page);
}

bool
BufferHotColdPageIsHot(int buf_id)
{
	return BufferRecords[buf_id].lives > 0;
}

/*-------------------------------------------------------------------------
 *
 * hotcold.c
 *	  Replacement that tells hot pages from cold ones.
 *
 * A clock gives a page that is read once nearly as long as one that is read
 * all the time.  Here a page has to earn its stay.  It starts cold, and
 * victims are taken from the cold pages in the order in which they came:
 *
 *	            trailing hand      main hand, if hit
 *	miss --> NEW ------> TRIAL ---------------------------> HOT <-- miss, with
 *	                       |                                |  ^    a ghost
 *	                       |          aging hand, if unused |  | main hand,
 *	            main hand, |                                v  | if hit
 *	            if not hit +--> evicted <----------------- DEMOTED
 *
 * There are no queues, and so no locks for them.  The main hand of hands.c
 * passes over hot buffers without touching them, and leaves each new page just
 * behind itself, so its lap is the queue of cold pages.  A trailing hand
 * follows it at a fixed distance and forgets the hits that a new page has had
 * so far: one query often uses a page several times, which says nothing about
 * the next.  The aging hand is a clock over the hot pages.  It moves while
 * fewer are cold than hotcold_balance.c wants.
 *
 * An evicted page leaves a ghost in hotcold_ghosts.c.  If it comes back soon
 * it is hot at once, and if very soon, the side that it was evicted from gets
 * more room.  If it comes back later, but a clock might still have had it, the
 * aging hand moves a little.  Otherwise hot pages that nobody wants any more
 * could keep out for ever a loop that is too long for the cold part of the
 * pool.
 *
 * A page that extends its relation is hot from the start.  The newest rows
 * tend to be read most, and a trial would give such a page no longer than an
 * old one that some query has read back.
 *
 * A ring's pages are PLAIN.  The main hand treats them as the clock would, so
 * that it does not take a buffer from a ring that is still going round.
 *
 * A kept page becomes hot when it would be evicted, and stays so.
 *
 * WHO OWNS THE CLASS: while a buffer is unpinned, the holder of its header
 * lock.  While it is pinned, the process that has just emptied it or given it
 * a page; no other can do either until that pin is gone.  The header lock and
 * the atomic operations of pinning and unpinning order the owners.  A hit only
 * raises the usage count.
 *
 * Classes are kept up under bufscale.replacement = clock as well, so processes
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

#include "miscadmin.h"
#include "port/pg_prefetch.h"
#include "storage/bufscale_policy_hotcold.h"
#include "storage/bufscale_pool.h"
#include "utils/memutils.h"

/* The constants below were chosen on the loads of the replacement benchmark. */

/* A page that passes its trial outlasts this many laps of the aging hand. */
#define PROMOTED_USAGE		4

/* A ghost up to this old, in epochs, makes its page hot ... */
#define GHOST_LIFE			12

/* ... and up to this old, moves the cold target by so many buffers. */
#define GHOST_NEAR_MISS		1
#define TARGET_STEP			16

/* An older one, of up to a poolful of evictions, is worth this many ticks. */
#define OLD_GHOST_TICKS		8

/*
 * If more than a third of a process's recent misses are of pages that were hot,
 * it is looping over more than fits.  Making each hot again would push out the
 * one that it wants next, so they start cold, and the others get to stay.  The
 * share is a moving average over about this many misses, out of its square.
 */
#define THRASH_WINDOW		32
#define THRASH_LIMIT		(THRASH_WINDOW * THRASH_WINDOW / 3)

/*
 * With less than this part of the target cold, the main hand's laps would be so
 * short that no new page could pass its trial.  It rests, and the search
 * settles for a hot page.
 */
#define STARVED_DIVISOR		4

/* The aging hand may use up this much of a search's limit. */
#define AGING_LIMIT			(BUFFER_SEARCH_LIMIT / 2)

/*
 * A hand moves at most this far in one search.  Buffers that it skips without a
 * lock, and those that the trailing hand locks, do not count towards the search's limit.
 */
#define MAX_TICKS			2048

/* Hot buffers are not inspected.  A guess looks past this many ticks' worth. */
#define GUESS_TICKS			32

uint8	   *BufferClasses = NULL;

Size
BufferHotColdShmemSize(void)
{
	return CACHELINEALIGN(NBuffers);
}

void
BufferHotColdShmemInit(void)
{
	bool		found;

	BufferClasses = ShmemInitStruct("Buffer Classes", NBuffers, &found);
	BufferNumaPlaceArray(BufferClasses, sizeof(uint8));

	/* New shared memory is zero, so start-up need not touch the array. */
	StaticAssertStmt(BUFFER_PLAIN == 0, "an unused buffer must have class zero");
	Assert(found || pg_memory_is_all_zeros(BufferClasses, NBuffers));
}

static inline bool
is_in_force(void)
{
	return bufscale_replacement == BUFSCALE_REPLACEMENT_HOTCOLD;
}

/* Has anybody had to search for a victim yet? */
static inline bool
pool_has_filled(void)
{
	return pg_atomic_read_u32(&BufferBalance->pool_filled) != 0;
}

/* Returns where the trailing hand is, when the main hand is at buf_id. */
static inline int
trailing_hand_position(int buf_id)
{
	const BufferClaim *claim = &BufferClaims[BUFFER_MAIN_HAND];
	int			size = claim->end - claim->first;
	int			position = buf_id - (int) ((int64) size * BUFFER_TRAIL_SIXTEENTHS / 16);

	Assert(buf_id >= claim->first && buf_id < claim->end);
	return position < claim->first ? position + size : position;
}

/* Does the main hand take an unpinned buffer with this class and usage count? */
static inline bool
is_victim(BufferClass bufclass, uint32 usage)
{
	if (bufclass == BUFFER_TRIAL)
		return usage <= 1;
	return usage == 0 && bufclass != BUFFER_NEW && bufclass != BUFFER_HOT;
}

/* Every change of class is made here; see WHO OWNS THE CLASS. */
static inline void
set_class(int buf_id, BufferClass bufclass)
{
	Assert(pg_atomic_read_u32(&GetBufferDescriptor(buf_id)->state) &
		   (BM_LOCKED | BUF_REFCOUNT_MASK));

	BufferBalanceAdd(BUFFER_HOT_BUFFERS,
					 (bufclass == BUFFER_HOT) - (BufferClasses[buf_id] == BUFFER_HOT));
	BufferClasses[buf_id] = bufclass;
}

/* Move the aging hand by one tick.  Returns whether it demoted a page. */
static inline bool
age_one(BufferSearch *search)
{
	int			buf_id = BufferHandTick(BUFFER_AGING_HAND, 1);
	BufferDesc *buf = GetBufferDescriptor(buf_id);
	bool		demoted = false;
	bool		unpinned;
	uint32		usage;

	if (BufferClasses[buf_id] != BUFFER_HOT)
		return false;
	if (BufferIsKept(buf_id))
		return false;

	unpinned = BufferSearchLock(search, buf);
	usage = BufferSearchUsage(search);
	if (unpinned && BufferClasses[buf_id] == BUFFER_HOT)
	{
		if (usage > 0)
			usage--;
		else
		{
			set_class(buf_id, BUFFER_DEMOTED);
			BufferBalanceAdd(BUFFER_DEMOTIONS, 1);
			demoted = true;
		}
	}
	BufferSearchPass(search, buf, usage);
	return demoted;
}

/* Run the aging hand until enough pages are cold.  Returns how many are. */
static int
age(BufferSearch *search, int target)
{
	int			cold = BufferBalanceCold();

	for (int i = 0; cold < target && i < MAX_TICKS && search->passed < AGING_LIMIT; i++)
		cold += age_one(search);
	return cold;
}

/* This is the trailing hand's work.  A pinned page is left for the main hand. */
static inline void
begin_trial(BufferSearch *search, int buf_id)
{
	BufferDesc *buf = GetBufferDescriptor(buf_id);

	if (BufferSearchLock(search, buf) && BufferClasses[buf_id] == BUFFER_NEW)
	{
		set_class(buf_id, BUFFER_TRIAL);
		if (BufferSearchUsage(search) > 1)
			search->state = (search->state & ~BUF_USAGECOUNT_MASK) | BUF_USAGECOUNT_ONE;
	}
	UnlockBufHdr(buf, search->state);
}

/* The main hand spares a locked, unpinned buffer.  Returns its new count. */
static uint32
spare(int buf_id, uint32 usage)
{
	BufferClass bufclass = BufferClasses[buf_id];

	if (bufclass == BUFFER_HOT)
		return usage;
	if (bufclass == BUFFER_NEW)
	{
		set_class(buf_id, BUFFER_TRIAL);
		return Min(usage, 1);
	}

	/* A ring raises the count no higher than 1. */
	if (bufclass == BUFFER_PLAIN && usage == 1)
		return 0;

	set_class(buf_id, BUFFER_HOT);
	BufferBalanceAdd(BUFFER_PROMOTIONS, 1);
	return bufclass == BUFFER_TRIAL ? PROMOTED_USAGE : usage;
}

/*
 * Look for a victim, which is returned locked, until the search reaches its
 * limit.
 */
BufferDesc *
BufferHotColdFindVictim(BufferSearch *search)
{
	int			target = BufferBalanceTarget();

	if (unlikely(!pool_has_filled()))
		pg_atomic_write_u32(&BufferBalance->pool_filled, 1);

	if (age(search, target) < target / STARVED_DIVISOR)
		return NULL;

	for (int i = 0; i < MAX_TICKS && search->passed < BUFFER_SEARCH_LIMIT; i++)
	{
		int			buf_id = BufferHandTick(BUFFER_MAIN_HAND, BUFFER_HAND_MAX_SPEED);
		int			trailing = trailing_hand_position(buf_id);
		BufferDesc *buf = GetBufferDescriptor(buf_id);
		bool		unpinned;
		uint32		usage;

		if (BufferClasses[trailing] == BUFFER_NEW && trailing != buf_id)
			begin_trial(search, trailing);
		if (BufferClasses[buf_id] == BUFFER_HOT)
			continue;

		unpinned = BufferSearchLock(search, buf);
		usage = BufferSearchUsage(search);
		if (unpinned && is_victim(BufferClasses[buf_id], usage))
		{
			if (BufferSearchMayTake(search, buf))
				return buf;
			set_class(buf_id, BUFFER_HOT);
		}
		BufferSearchPass(search, buf, unpinned ? spare(buf_id, usage) : usage);
	}
	return NULL;
}

/*
 * Until the pool has filled, the hand may never come, and writing out the pages
 * that are on trial would be wasted.
 */
bool
BufferHotColdWouldEvict(int buf_id, uint32 usage)
{
	return pool_has_filled() ? is_victim(BufferClasses[buf_id], usage) : usage == 0;
}

int
BufferHotColdGuessVictim(void)
{
	int			count;
	int			first = BufferHandUpcoming(&count);
	int			end = first + Min(count, GUESS_TICKS);
	int			seen = 0;
	int			victim = -1;

	for (int buf_id = first; buf_id < end && seen < 2 * BUFFER_GUESS_HORIZON; buf_id++)
	{
		BufferDesc *buf = GetBufferDescriptor(buf_id);
		int			trailing = trailing_hand_position(buf_id);
		uint32		state;

		if (victim < 0 && BufferClasses[trailing] == BUFFER_NEW)
			pg_prefetch_line(GetBufferDescriptor(trailing));
		if (BufferClasses[buf_id] == BUFFER_HOT)
			continue;

		if (seen++ >= BUFFER_GUESS_HORIZON || victim >= 0)
		{
			pg_prefetch_line(buf);
			continue;
		}
		state = pg_atomic_read_u32(&buf->state);
		if (is_victim(BufferClasses[buf_id], BUF_STATE_GET_USAGECOUNT(state)) &&
			BufferIsEvictable(buf_id, state))
			victim = buf_id;
	}
	return victim;
}

/*
 * The caller has pinned a buffer and taken its page away.
 */
void
BufferHotColdPageEvicted(int buf_id, uint32 hashcode)
{
	BufferClass bufclass = BufferClasses[buf_id];
	bool		was_hot = bufclass == BUFFER_HOT || bufclass == BUFFER_DEMOTED;

	if (bufclass == BUFFER_PLAIN)
		return;

	set_class(buf_id, BUFFER_PLAIN);
	if (is_in_force())
	{
		BufferGhostLeave(hashcode, was_hot ? BUFFER_GHOST_HOT : BUFFER_GHOST_COLD);
		BufferBalanceAdd(was_hot ? BUFFER_HOT_EVICTIONS : BUFFER_COLD_EVICTIONS, 1);
	}
	BufferBalanceChanged();
}

/* Learn from a page's ghosts.  Returns whether it is to be hot. */
static bool
was_evicted_too_soon(uint32 hashcode)
{
	static int	thrashing = 0;

	thrashing -= thrashing / THRASH_WINDOW;

	for (int kind = 0; kind < NUM_BUFFER_GHOST_KINDS; kind++)
	{
		int			epochs = BufferGhostTake(hashcode, kind);

		if (epochs < 0 || epochs >= BUFFER_GHOST_EPOCHS_PER_POOL)
			continue;

		if (epochs > GHOST_LIFE)
		{
			BufferSearch search = {0};

			for (int i = 0; i < OLD_GHOST_TICKS; i++)
				(void) age_one(&search);
			continue;
		}

		if (epochs <= GHOST_NEAR_MISS)
			BufferBalanceMoveTarget(kind == BUFFER_GHOST_COLD ? TARGET_STEP : -TARGET_STEP);
		if (kind == BUFFER_GHOST_HOT && (thrashing += THRASH_WINDOW) > THRASH_LIMIT)
			break;

		BufferBalanceAdd(BUFFER_GHOST_HITS, 1);
		return true;
	}
	return false;
}

/*
 * The caller has pinned a buffer and given it a page, which with extending has
 * not existed before.
 */
void
BufferHotColdPageCameIn(int buf_id, uint32 hashcode, bool for_ring, bool extending)
{
	BufferClass bufclass = BUFFER_NEW;

	if (for_ring)
		bufclass = BUFFER_PLAIN;
	else if (!is_in_force() || !pool_has_filled())
		bufclass = BUFFER_TRIAL;	/* the trailing hand stands still */
	else if (extending || was_evicted_too_soon(hashcode))
		bufclass = BUFFER_HOT;

	/* A ring going round writes nothing here. */
	if (BufferClasses[buf_id] != bufclass)
		set_class(buf_id, bufclass);
	BufferBalanceChanged();
}

/*-------------------------------------------------------------------------
 *
 * draining.c
 *	  The background writer retires the buffers that a smaller pool has no use for.
 *
 * The "tail" of a partition is what lies beyond its new length.  To "drain" the
 * tails is to empty and retire their buffers, and release their memory.  The hands
 * have left the tails already, so few new pages come in there.
 *
 * Where a page lies says nothing about its value, so we keep the best pages of the
 * whole pool.  A survey finds the least "worth" that a page needs to be among
 * those.  A page in a tail that has it moves to an active buffer, in place of the
 * page of least worth there.  The others are evicted.  Worth is read with no lock,
 * and decides nothing but which pages stay.
 *
 * NEVER WAIT FOR A PIN: a buffer that is in use is left for the next "round" over
 * the tails, and we go on with the rest.  Rounds go on for as long as it takes.
 * A page that is still there after the first is in demand, and so it moves.
 *
 * All state here is private to the background writer, and is only a plan; see
 * resize.c.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/bgwriter/draining.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "storage/bufscale_bgwriter.h"
#include "storage/bufscale_hotpage.h"
#include "storage/bufscale_lookup.h"
#include "storage/bufscale_policy.h"
#include "storage/bufscale_pool_size.h"
#include "utils/injection_point.h"

/* An empty buffer is worth 0.  Being hot counts for half a use. */
#define WORTH(usage, hot)	(1 + 2 * (usage) + (hot))
#define TOP_WORTH			(WORTH(BM_MAX_USAGE_COUNT, true) + 1)

/* A step deals with so many buffers, each of which may need a write. */
#define STEP_BUFFERS		16

/* See BufferDrainIsInSample(). */
#define SAMPLE_PAGES		512

/* Memory goes back in aligned pieces, so as to split few huge pages. */
#define RELEASE_SIZE		Max(2 * 1024 * 1024, BufferMemoryPageSize())

/*
 * A busy page is free of pins only for moments.  We look so many times for one,
 * and try so many of those before we leave the page for the next round.
 */
#define IDLE_LOOKS			100
#define IDLE_ATTEMPTS		10

/* We sleep while passes keep pages from moving, but in the end evict instead. */
#define PASS_WAIT_US		1000
#define MAX_PASS_WAITS		60000

/* See age_partition().  We allow a modest load one hit for each buffer. */
#define HITS_PER_MS			10
#define MAX_WATCH_MS		5000

/* Each phase goes over all partitions, and they come in this order. */
typedef enum DrainPhase
{
	DRAIN_RELIST,
	DRAIN_SURVEY,
	DRAIN_AGE,					/* only if the survey cannot tell pages apart */
	DRAIN_SURVEY_AGAIN,			/* likewise */
	DRAIN_FIRST_ROUND,
	DRAIN_LATER_ROUND,
} DrainPhase;

static const int *lengths;		/* where the tails begin */
static DrainPhase phase;
static int	partno;				/* the partition that the phase has come to */
static int64 not_before;		/* the phase must wait until then */
static int64 grace_ends;
static bool peeks_are_over;
static int	pass_waits;

static int	census[TOP_WORTH + 1];	/* buffers in service, by worth */
static int	least_worth;

/* A round goes down each tail. */
static int	position;			/* the last buffer seen, or -1 at first */
static char *released_from;		/* the first round has released all above this */
static int	left_over;			/* buffers that this round could not retire */
static int	in_service_before;	/* as of the start of this round */

/* The search for room takes active buffers up to one worth in each lap. */
static int	room_worth;
static int	room_offset;
static int	room_partno;

static int
worth_of(int buf_id)
{
	uint32		state = pg_atomic_read_u32(&GetBufferDescriptor(buf_id)->state);
	uint32		usage = BUF_STATE_GET_USAGECOUNT(state);
	const BufferPolicy *policy = BufferPolicyInForce();

	if (!(state & BM_TAG_VALID))
		return 0;
	if (BufferIsKept(buf_id))
		return TOP_WORTH;

	/* A hot page goes before one that was read once, whatever its count. */
	if (policy->page_is_hot != NULL && policy->page_is_hot(buf_id))
		return WORTH(Max(usage, 1), true);
	return WORTH(usage, false);
}

static void
survey_partition(void)
{
	int			first = GetBufferPartition(partno)->first;

	for (int id = first; id < first + BufferSizes->extents[partno]; id++)
	{
		if (!BufferIsRetired(id))
			census[worth_of(id)]++;
	}
}

/* Returns the greatest worth whose pages do not all fit, after the better ones. */
static int
find_least_worth(void)
{
	int			room = BufferPoolActiveSize();
	int			worth = TOP_WORTH;

	while (worth > 0 && (room -= census[worth]) >= 0)
		worth--;
	return worth;
}

/*
 * In a pool that was larger than it needed to be, no hand has moved, and most
 * usage counts are at their maximum.  To see which pages are still in use, we
 * lower those counts by one and let the load run for a while.
 */
static void
age_partition(void)
{
	int			first = GetBufferPartition(partno)->first;

	for (int id = first; id < first + BufferSizes->extents[partno]; id++)
	{
		BufferDesc *buf = GetBufferDescriptor(id);
		uint32		state = LockBufHdr(buf);

		if (BUF_STATE_GET_USAGECOUNT(state) == BM_MAX_USAGE_COUNT &&
			BUF_STATE_GET_REFCOUNT(state) == 0)
			state -= BUF_USAGECOUNT_ONE;
		UnlockBufHdr(buf, state);
	}
}

/* Pin a buffer and evict its page, if any, unless it is in use. */
static bool
take(BufferDesc *buf, WritebackContext *wb_context)
{
	if (!BgPinIdleBuffer(buf, BM_DIRTY, wb_context))
		return false;
	if (BgEmptyBuffer(buf))
		return true;
	ReleaseBuffer(BufferDescriptorGetBuffer(buf));
	return false;
}

/*
 * Returns an active buffer, empty and pinned, for a page of some worth.  Returns
 * NULL if all that we could have are worth as much.
 */
static BufferDesc *
find_room(int worth, WritebackContext *wb_context)
{
	BufferDesc *buf;
	uint32		state;

	while ((buf = BufferFreeListGet(&state)) != NULL)
	{
		UnlockBufHdr(buf, state);
		if (!(state & BM_TAG_VALID) && BufferIsActive(buf->buf_id) && take(buf, wb_context))
			return buf;
	}

	/* Partitions take turns, so that each node gets some of the best pages. */
	for (int ended = 0; room_worth < worth;)
	{
		const BufferPartition *part = GetBufferPartition(room_partno);
		int			buf_id = room_offset < part->active ? part->first + room_offset : -1;

		if (++room_partno == BufferPartitions->count)
		{
			room_partno = 0;
			room_offset++;
		}

		ended = buf_id < 0 ? ended + 1 : 0;
		if (ended == BufferPartitions->count)
		{
			ended = room_offset = room_partno = 0;
			room_worth++;
		}
		else if (buf_id >= 0 && worth_of(buf_id) <= room_worth &&
				 take(GetBufferDescriptor(buf_id), wb_context))
			return GetBufferDescriptor(buf_id);
	}
	return NULL;
}

/* We want a buffer of a tail.  Do we see it without a pin, within a moment? */
static bool
becomes_idle(BufferDesc *buf)
{
	(void) HotPageRevoke(buf);

	for (int i = 0; i < IDLE_LOOKS; i++)
	{
		if (BUF_STATE_GET_REFCOUNT(pg_atomic_read_u32(&buf->state)) == 0)
			return true;
		pg_spin_delay();
	}
	return false;
}

/* Returns the worth of a page of a tail if that lets it stay, and else 0. */
static int
worth_to_move(int buf_id)
{
	int			worth = worth_of(buf_id);

	if (!(pg_atomic_read_u32(&GetBufferDescriptor(buf_id)->state) & BM_VALID))
		return 0;
	if (phase == DRAIN_LATER_ROUND)
		return TOP_WORTH;
	return worth >= least_worth ? worth : 0;
}

/*
 * Should we write a buffer's page, only to see that it can be written?  To write
 * them all would make each small shrink as dear as a checkpoint.  We draw
 * SAMPLE_PAGES for each new poolful of dirty pages.  If unwritable ones would take
 * 3% of the new size, the chance of missing them all is below one in a million.
 * A page whose last write failed is always drawn.
 */
bool
BufferDrainIsInSample(BufferDesc *buf)
{
	uint32		state = pg_atomic_read_u32(&buf->state);

	return (state & BM_DIRTY) &&
		((state & BM_IO_ERROR) ||
		 pg_prng_uint64_range(&pg_global_prng_state, 1, BufferSizes->target) <= SAMPLE_PAGES);
}

/* Try to retire a buffer of a tail, and say if we did. */
static bool
try_to_retire(BufferDesc *buf, int worth, WritebackContext *wb_context)
{
	BufferDesc *room;
	uint32		write_flags;
	bool		emptied = false;

	if (!becomes_idle(buf))
		return false;
	room = worth > 0 ? find_room(worth, wb_context) : NULL;

	INJECTION_POINT("buffer-drain-before-pin", NULL);

	/*
	 * A page may move while it is dirty, unless a checkpoint has marked it.
	 * But writes may have begun to fail since the pool was probed.
	 */
	write_flags = room != NULL && !BufferDrainIsInSample(buf) ? BM_CHECKPOINT_NEEDED : BM_DIRTY;

	for (int i = 0; i < IDLE_ATTEMPTS && !emptied && becomes_idle(buf); i++)
	{
		/* One write is enough: a page that is dirty again is in demand. */
		if (!BgPinIdleBuffer(buf, i == 0 ? write_flags : 0, wb_context))
			continue;

		emptied = room != NULL ? BufferPoliciesMovePage(buf, room) : BgEmptyBuffer(buf);
		if (emptied)
		{
			BufferPoliciesBufferRetired(buf->buf_id);
			BufferSizeRetire(buf);
		}
		ReleaseBuffer(BufferDescriptorGetBuffer(buf));
	}

	if (room != NULL)
	{
		ReleaseBuffer(BufferDescriptorGetBuffer(room));
		if (!emptied)
			BufferFreeListPut(room);
	}
	return emptied;
}

/* Go some way down the current tail.  Returns whether that was the last of it. */
static bool
drain_tail(WritebackContext *wb_context)
{
	int			first = GetBufferPartition(partno)->first;
	int			bottom = first + lengths[partno];
	int			end = first + BufferSizes->extents[partno];
	char	   *passed;

	if (position < 0)
	{
		position = Max(end, bottom);
		released_from = BufferSizeBlock(position);
	}

	for (int done = 0; done < STEP_BUFFERS && position > bottom;)
	{
		bool		retired = BufferIsRetired(--position);
		int			worth;

		/* The first round has to release the retired ones too. */
		if (!retired || phase == DRAIN_FIRST_ROUND)
			done++;
		if (retired)
			continue;

		/* Pages that were left behind because of a pass would all seem busy. */
		worth = worth_to_move(position);
		if (worth > 0 && BufferMovesAreForbidden())
		{
			if (pass_waits < MAX_PASS_WAITS &&
				!IS_INJECTION_POINT_ATTACHED("buffer-drain-no-patience"))
			{
				pass_waits++;
				position++;
				pg_usleep(PASS_WAIT_US);
				break;
			}
			worth = 0;
		}

		if (!try_to_retire(GetBufferDescriptor(position), worth, wb_context))
			left_over++;
		else if (phase == DRAIN_LATER_ROUND)
			BufferMemoryRelease(BufferSizeBlock(position), BufferSizeBlock(position + 1));
	}

	passed = BufferSizeBlock(position);
	if (position > bottom)
		passed = (char *) TYPEALIGN(RELEASE_SIZE, passed);
	if (phase == DRAIN_FIRST_ROUND && passed < released_from)
	{
		BufferMemoryRelease(passed, released_from);
		released_from = passed;
	}
	if (position > bottom)
		return false;

	while (end > bottom && BufferIsRetired(end - 1))
		end--;
	BufferSizes->extents[partno] = end - first;
	position = -1;
	return true;
}

static void
begin_phase(DrainPhase next, int64 when)
{
	phase = next;
	not_before = when;
	partno = 0;
	memset(census, 0, sizeof(census));
	position = -1;
	left_over = 0;
	in_service_before = BufferSizes->in_service;
	room_worth = room_offset = room_partno = 0;
}

/*
 * Begin to drain all beyond these lengths, which the active ones do not exceed.
 * The array must stay as it is until we are done, or begin again.
 */
void
BufferDrainBegin(const int *new_lengths)
{
	lengths = new_lengths;
	pass_waits = 0;
	peeks_are_over = BufferPeekSlots == NULL;
	grace_ends = BufferResizeClock() + (peeks_are_over ? 0 : BUFFER_PEEK_GRACE_MS);
	begin_phase(DRAIN_RELIST, 0);
}

/* A phase has been over all partitions. */
static BufferResizeProgress
end_phase(void)
{
	bool		stuck = BufferSizes->in_service == in_service_before;

	switch (phase)
	{
		case DRAIN_RELIST:
			begin_phase(DRAIN_SURVEY, 0);
			break;
		case DRAIN_SURVEY:
		case DRAIN_SURVEY_AGAIN:
			least_worth = find_least_worth();
			if (phase == DRAIN_SURVEY && least_worth >= WORTH(BM_MAX_USAGE_COUNT, false))
				begin_phase(DRAIN_AGE, 0);
			else
				begin_phase(DRAIN_FIRST_ROUND, grace_ends);
			break;
		case DRAIN_AGE:
			begin_phase(DRAIN_SURVEY_AGAIN,
						BufferResizeClock() + Min(BufferPoolActiveSize() / HITS_PER_MS, MAX_WATCH_MS));
			break;
		case DRAIN_FIRST_ROUND:
		case DRAIN_LATER_ROUND:
			BufferSizes->pinned = left_over;
			if (left_over == 0)
				return BUFFER_RESIZE_DONE;
			begin_phase(DRAIN_LATER_ROUND, 0);
			if (stuck)
			{
				BufferSizes->state = BUFFER_SIZE_WAITING;
				return BUFFER_RESIZE_LATER;
			}
			break;
	}
	return BUFFER_RESIZE_MORE;
}

/*
 * Do a short piece of the work.
 */
BufferResizeProgress
BufferDrainStep(WritebackContext *wb_context)
{
	if (BufferResizeClock() < not_before)
		return BUFFER_RESIZE_LATER;

	switch (phase)
	{
		case DRAIN_RELIST:
			BufferFreeListRebuild(partno, lengths[partno]);
			break;
		case DRAIN_SURVEY:
		case DRAIN_SURVEY_AGAIN:
			survey_partition();
			break;
		case DRAIN_AGE:
			age_partition();
			break;
		case DRAIN_FIRST_ROUND:
		case DRAIN_LATER_ROUND:
			/* See PEEKS ARE ANNOUNCED. */
			if (!peeks_are_over && !(peeks_are_over = BufferMemoryPeeksAreOver()))
				return BUFFER_RESIZE_LATER;
			if (!drain_tail(wb_context))
				return BUFFER_RESIZE_MORE;
			break;
	}
	return ++partno < BufferPartitions->count ? BUFFER_RESIZE_MORE : end_phase();
}

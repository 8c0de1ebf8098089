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
 * NEVER WAIT FOR A PIN: a buffer that is in use is left for the next "sweep" over
 * the tails, and we go on with the rest.  Sweeps go on for as long as it takes.
 * A page that is still there after the first is in demand, and so it moves.
 *
 * All state here is private to the background writer, and is only a plan; see
 * resize.c.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/resize/draining.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "postmaster/bgwriter.h"
#include "storage/bufscale_duties.h"
#include "storage/bufscale_hotpage.h"
#include "storage/bufscale_lookup.h"
#include "storage/bufscale_policy.h"
#include "storage/bufscale_pool.h"
#include "storage/bufscale_registry.h"
#include "storage/bufscale_resize_internal.h"
#include "utils/injection_point.h"

/* A step deals with so many buffers, each of which may need a write. */
#define STEP_BUFFERS		16

/* See BufferDrainShouldProbe(). */
#define PROBED_PAGES		512

/* Memory goes back in aligned pieces, so as to split few huge pages. */
#define RELEASE_SIZE		Max(2 * 1024 * 1024, BufferMemoryPageSize())

/*
 * A busy page is free of pins only for moments.  We look so many times for one,
 * and try so many of those before we leave the page for the next sweep.
 */
#define IDLE_LOOKS			100
#define IDLE_ATTEMPTS		10

/* We wait while passes keep pages from moving, but in the end evict instead. */
#define PASS_WAIT_MS		1
#define MAX_PASS_WAITS		60000

/* See age_partition().  We allow a modest load one hit for each buffer. */
#define HITS_PER_MS			10
#define MAX_WATCH_MS		5000

/* Each phase goes over all partitions, and they come in this order. */
typedef enum DrainPhase
{
	DRAIN_RELIST,				/* take the tails off the freelists */
	DRAIN_SURVEY,				/* count the pages of each worth */
	DRAIN_AGE,					/* only if the survey cannot tell pages apart */
	DRAIN_SURVEY_AGAIN,			/* likewise */
	DRAIN_FIRST_SWEEP,			/* retire what is not pinned */
	DRAIN_LATER_SWEEP,			/* come back for the rest */
} DrainPhase;

/* What holds from BufferDrainBegin() to the end */
static struct
{
	const int  *lengths;		/* where the tails begin */
	int			size;			/* their sum */
	bool		hurry;			/* wait neither for the load nor for passes */
	int			least_worth;	/* that lets a page stay, by the last survey */
	int64		grace_ends;		/* step b of PEEKS ARE ANNOUNCED */
	bool		peeks_are_over; /* its step c */
	int			pass_waits;
	int			pinned;			/* what the last whole sweep left over */
}			plan;

/* What each phase begins anew */
static struct
{
	DrainPhase	kind;
	int64		not_before;		/* it must wait until then */
	int			partno;			/* the partition that it has come to */

	/* A survey counts the buffers in service by worth. */
	int			census[BUFFER_TOP_WORTH + 1];

	/* A sweep goes down each tail. */
	int			position;		/* the last buffer seen, or -1 at first */
	char	   *released_from;	/* the first has released all above this */
	int			left_over;		/* buffers that it could not retire */
	int			in_service_before;

	/* A page may displace one of this worth, which rises after each lap. */
	int			dest_worth;
	int			dest_offset;
	int			dest_partno;
}			phase;

static void
survey_partition(void)
{
	int			first = GetBufferPartition(phase.partno)->first;

	for (int id = first; id < first + BufferPartitions->extents[phase.partno]; id++)
	{
		if (!BufferIsRetired(id))
			phase.census[BufferWorth(id)]++;
	}
}

/*
 * Fill the smaller pool on paper, with the best pages first.  Returns the worth
 * at which it overflows, or 0 if all pages fit.
 */
static int
find_least_worth(void)
{
	int			left = BufferPoolActiveSize();
	int			worth = BUFFER_TOP_WORTH;

	while (worth > 0 && (left -= phase.census[worth]) >= 0)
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
	int			first = GetBufferPartition(phase.partno)->first;

	for (int id = first; id < first + BufferPartitions->extents[phase.partno]; id++)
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
find_destination(int worth, WritebackContext *wb_context)
{
	BufferDesc *buf;
	uint32		state;

	Assert(worth > 0 && worth <= BUFFER_TOP_WORTH);

	while ((buf = BufferFreeListGet(&state)) != NULL)
	{
		UnlockBufHdr(buf, state);
		if (!(state & BM_TAG_VALID) && BufferIsActive(buf->buf_id) && take(buf, wb_context))
			return buf;
	}

	/* Partitions take turns, so that each node gets some of the best pages. */
	for (int ended = 0; phase.dest_worth < worth;)
	{
		const BufferPartition *part = GetBufferPartition(phase.dest_partno);
		int			buf_id = phase.dest_offset < part->active ? part->first + phase.dest_offset : -1;

		if (++phase.dest_partno == BufferPartitions->count)
		{
			phase.dest_partno = 0;
			phase.dest_offset++;
		}

		ended = buf_id < 0 ? ended + 1 : 0;
		if (ended == BufferPartitions->count)
		{
			ended = phase.dest_offset = phase.dest_partno = 0;
			phase.dest_worth++;
		}
		else if (buf_id >= 0 && BufferWorth(buf_id) <= phase.dest_worth &&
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
	int			worth = BufferWorth(buf_id);

	if (!(pg_atomic_read_u32(&GetBufferDescriptor(buf_id)->state) & BM_VALID))
		return 0;
	if (phase.kind == DRAIN_LATER_SWEEP)
		return BUFFER_TOP_WORTH;
	return worth >= plan.least_worth ? worth : 0;
}

/*
 * Should we write a buffer's page, only to see that it can be written?  To write
 * them all would make each small shrink as dear as a checkpoint.  We draw
 * PROBED_PAGES for each new poolful of dirty pages.  If unwritable ones would take
 * 3% of the new size, the chance of missing them all is below one in a million.
 * A page whose last write failed is always drawn.
 */
bool
BufferDrainShouldProbe(BufferDesc *buf, int new_size)
{
	uint32		state = pg_atomic_read_u32(&buf->state);

	return (state & BM_DIRTY) &&
		((state & BM_IO_ERROR) ||
		 pg_prng_uint64_range(&pg_global_prng_state, 1, new_size) <= PROBED_PAGES);
}

/* Try to retire a buffer of a tail, and say if we did. */
static bool
try_to_retire(BufferDesc *buf, int worth, WritebackContext *wb_context)
{
	BufferDesc *dest;
	uint32		write_flags;
	bool		emptied = false;

	/* Only the tails are drained, and only when nobody peeks at them. */
	Assert(!BufferIsActive(buf->buf_id) && !BufferIsRetired(buf->buf_id));
	Assert(plan.peeks_are_over);

	if (!becomes_idle(buf))
		return false;
	dest = worth > 0 ? find_destination(worth, wb_context) : NULL;
	Assert(dest == NULL || (BufferIsActive(dest->buf_id) && BufferWorth(dest->buf_id) == 0));

	INJECTION_POINT("buffer-drain-before-pin", NULL);

	/*
	 * A page may move while it is dirty, unless a checkpoint has yet to write
	 * it. But writes may have begun to fail since the pool was probed.
	 */
	write_flags = dest != NULL && !BufferDrainShouldProbe(buf, plan.size) ? BM_CHECKPOINT_NEEDED : BM_DIRTY;

	for (int i = 0; i < IDLE_ATTEMPTS && !emptied && becomes_idle(buf); i++)
	{
		/* One write is enough: a page that is dirty again is in demand. */
		if (!BgPinIdleBuffer(buf, i == 0 ? write_flags : 0, wb_context))
			continue;

		emptied = dest != NULL ? BufferMovePage(buf, dest) : BgEmptyBuffer(buf);
		if (emptied)
		{
			BufferPoliciesBufferRetired(buf->buf_id);
			BufferSizeRetire(buf);
		}
		ReleaseBuffer(BufferDescriptorGetBuffer(buf));
	}

	if (dest != NULL)
	{
		ReleaseBuffer(BufferDescriptorGetBuffer(dest));
		if (!emptied)
			BufferFreeListPut(dest);
	}
	return emptied;
}

static bool
pass_is_under_way(void)
{
	if (!BufferPassesTryExclude())
		return true;
	BufferPassesAdmit();
	return false;
}

/* Go some way down the current tail.  Returns whether that was the last of it. */
static bool
drain_tail(WritebackContext *wb_context)
{
	int			first = GetBufferPartition(phase.partno)->first;
	int			bottom = first + plan.lengths[phase.partno];
	int			end = first + BufferPartitions->extents[phase.partno];
	char	   *passed;

	if (phase.position < 0)
	{
		phase.position = Max(end, bottom);
		phase.released_from = BufferBlockAddress(phase.position);
	}
	Assert(phase.position >= bottom && phase.position <= Max(end, bottom));

	for (int done = 0; done < STEP_BUFFERS && phase.position > bottom;)
	{
		bool		retired = BufferIsRetired(--phase.position);
		int			worth;

		/* The first sweep has to release the retired ones too. */
		if (!retired || phase.kind == DRAIN_FIRST_SWEEP)
			done++;
		if (retired)
			continue;

		/*
		 * No page can move during a pass.  If we skipped such pages, the next
		 * sweep would take them all for busy ones.  So we wait.
		 */
		worth = worth_to_move(phase.position);
		if (worth > 0 && pass_is_under_way())
		{
			if (plan.pass_waits < MAX_PASS_WAITS && !plan.hurry &&
				!IS_INJECTION_POINT_ATTACHED("buffer-drain-no-patience"))
			{
				plan.pass_waits++;
				phase.position++;
				phase.not_before = DutyClock() + PASS_WAIT_MS;
				break;
			}
			worth = 0;
		}

		if (!try_to_retire(GetBufferDescriptor(phase.position), worth, wb_context))
			phase.left_over++;
		else if (phase.kind == DRAIN_LATER_SWEEP)
			BufferMemoryRelease(BufferBlockAddress(phase.position), BufferBlockAddress(phase.position + 1));
	}

	passed = BufferBlockAddress(phase.position);
	if (phase.position > bottom)
		passed = (char *) TYPEALIGN(RELEASE_SIZE, passed);
	if (phase.kind == DRAIN_FIRST_SWEEP && passed < phase.released_from)
	{
		BufferMemoryRelease(passed, phase.released_from);
		phase.released_from = passed;
	}
	if (phase.position > bottom)
		return false;

	while (end > bottom && BufferIsRetired(end - 1))
		end--;
	Assert(end <= bottom || phase.left_over > 0);
	BufferPartitionSetExtent(phase.partno, end - first);
	phase.position = -1;
	return true;
}

static void
begin_phase(DrainPhase next, int64 when)
{
	/* Phases come in order, and only the last is repeated. */
	Assert(next == DRAIN_RELIST || next > phase.kind || next == DRAIN_LATER_SWEEP);

	memset(&phase, 0, sizeof(phase));
	phase.kind = next;
	phase.not_before = when;
	phase.position = -1;
	phase.in_service_before = BufferSizes->in_service;
}

/*
 * Begin to drain all beyond these lengths, which the active ones do not exceed.
 * The array must stay as it is until we are done, or begin again.
 */
void
BufferDrainBegin(const int *lengths, int size, bool hurry)
{
	for (int i = 0; i < BufferPartitions->count; i++)
		Assert(GetBufferPartition(i)->active <= lengths[i]);

	memset(&plan, 0, sizeof(plan));
	plan.lengths = lengths;
	plan.size = size;
	plan.hurry = hurry;
	plan.peeks_are_over = BufferPeekSlots == NULL;
	plan.grace_ends = DutyClock() + (plan.peeks_are_over ? 0 : BUFFER_PEEK_GRACE_MS);
	begin_phase(DRAIN_RELIST, 0);
}

/* A phase has been over all partitions. */
static void
end_phase(BufferDrainReport *report)
{
	switch (phase.kind)
	{
		case DRAIN_RELIST:
			begin_phase(DRAIN_SURVEY, 0);
			break;
		case DRAIN_SURVEY:
		case DRAIN_SURVEY_AGAIN:
			plan.least_worth = find_least_worth();
			if (phase.kind == DRAIN_SURVEY && !plan.hurry &&
				plan.least_worth >= BUFFER_WORTH(BM_MAX_USAGE_COUNT, false))
				begin_phase(DRAIN_AGE, 0);
			else
				begin_phase(DRAIN_FIRST_SWEEP, plan.grace_ends);
			break;
		case DRAIN_AGE:
			begin_phase(DRAIN_SURVEY_AGAIN,
						DutyClock() + Min(BufferPoolActiveSize() / HITS_PER_MS, MAX_WATCH_MS));
			break;
		case DRAIN_FIRST_SWEEP:
		case DRAIN_LATER_SWEEP:
			/* Nobody else retires or restores a buffer meanwhile. */
			Assert(BufferSizes->in_service <= Min(phase.in_service_before, plan.size + phase.left_over));

			plan.pinned = phase.left_over;
			report->done = plan.pinned == 0;
			report->stuck = !report->done && BufferSizes->in_service == phase.in_service_before;
			begin_phase(DRAIN_LATER_SWEEP, report->stuck ? DutyClock() + BgWriterDelay : 0);
			break;
	}
}

/* Returns whether the phase is through with its current partition. */
static bool
work_on_partition(WritebackContext *wb_context)
{
	Assert(phase.partno < BufferPartitions->count);

	switch (phase.kind)
	{
		case DRAIN_RELIST:
			BufferFreeListRebuild(phase.partno, plan.lengths[phase.partno]);
			break;
		case DRAIN_SURVEY:
		case DRAIN_SURVEY_AGAIN:
			survey_partition();
			break;
		case DRAIN_AGE:
			age_partition();
			break;
		case DRAIN_FIRST_SWEEP:
		case DRAIN_LATER_SWEEP:
			Assert(DutyClock() >= plan.grace_ends);
			if (plan.peeks_are_over || (plan.peeks_are_over = BufferMemoryPeeksAreOver()))
				return drain_tail(wb_context);
			phase.not_before = DutyClock() + BUFFER_PEEK_GRACE_MS;
			return false;
	}
	return true;
}

/*
 * Do a short piece of the work.
 */
BufferDrainReport
BufferDrainStep(WritebackContext *wb_context)
{
	BufferDrainReport report = {0};
	int64		delay;

	Assert(AmBackgroundWriterProcess() && plan.lengths != NULL);

	if (DutyClock() >= phase.not_before && work_on_partition(wb_context) &&
		++phase.partno == BufferPartitions->count)
		end_phase(&report);

	delay = phase.not_before - DutyClock();
	report.delay = Max(delay, 0);
	report.pinned = plan.pinned;
	return report;
}

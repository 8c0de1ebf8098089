/*-------------------------------------------------------------------------
 *
 * resize.c
 *	  The background writer changes the size of the pool.
 *
 * We bring the pool from whatever state it is in to the size that
 * bufscale.pool_size asks for; pool/sizes.c explains the terms.  Each partition
 * has a wanted length, and we
 *
 * 1. "probe" the pool if it is to shrink, by writing a sample of its dirty pages;
 * 2. cut the active lengths that are longer than wanted;
 * 3. restore the retired buffers within those, committing their memory first;
 * 4. extend the active lengths over them;
 * 5. retire the buffers beyond, which draining.c does.
 *
 * No other process takes part.  They only ever see buffers that are pinned, or
 * are not.
 *
 * NO SHRINKING WHILE WRITES FAIL: a page that cannot be written cannot be evicted.
 * If such pages filled the active buffers, every miss would fail, and so would
 * every login.  Step 1 finds them before anything changes.  If a write fails then
 * or later, we pause: the active lengths are extended as far as no buffer is
 * retired, and after a while we begin again.
 *
 * EVERY STATE WILL DO: what matters in shared memory is which buffers are retired,
 * and the active lengths.  A buffer is retired or restored at one stroke, under
 * its header lock, and no active buffer is ever retired.  So the pool works at
 * every moment, for as long as it has to, and there is nothing to undo.  All else
 * is a plan that is private to this process.  When the setting changes again, or
 * a new background writer takes over, we make a new plan from what we find.  After
 * a crash, shared memory is set up anew with the size that is configured; nothing
 * here is logged or stored, which is also why a standby has a size of its own.
 *
 * DUTIES FIRST: we work in short steps, for the time that the writer would sleep,
 * and look at its latch after each.  While we only wait, it sleeps as usual.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/bgwriter/resize.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/bgwriter.h"
#include "storage/bufscale_bgwriter.h"
#include "storage/bufscale_policy.h"
#include "storage/bufscale_pool_size.h"
#include "storage/procsignal.h"
#include "utils/injection_point.h"

/* A step of growing commits this many buffers. */
#define GROW_BUFFERS		(2 * 1024 * 1024 / BLCKSZ)

/* A step of probing looks at this many buffers, or writes one. */
#define PROBE_BUFFERS		4096

/* After a shortage of memory or a failed write, we try again this often. */
#define RETRY_INTERVAL_MS	10000

typedef enum ResizeStage
{
	RESIZE_IDLE,
	RESIZE_PROBE,				/* step 1 */
	RESIZE_GROW,				/* steps 3 and 4 */
	RESIZE_DRAIN,				/* step 5 */
} ResizeStage;

static ResizeStage stage = RESIZE_IDLE;
static int	planned_size = 0;	/* 0 before the first plan */
static int	wanted[MAX_BUFFER_POOL_PARTITIONS];
static int	reached[MAX_BUFFER_POOL_PARTITIONS];	/* none is retired within */
static int	next_partno;
static int	next_probed;
static bool working = false;	/* stays set if a step raises an error */

/* Times are by BufferResizeClock(). */
static int64 began_at;
static int64 retry_at;

/* What the log has been told about this size */
static bool logged_start;
static bool logged_shortage;
static bool logged_pause;

/* Make the lengths that have been reached the active ones. */
static void
activate(void)
{
	bool		changed = false;

	for (int i = 0; i < BufferPartitions->count; i++)
		changed |= reached[i] != GetBufferPartition(i)->active;
	if (!changed)
		return;

	BufferHandsResize(reached);
	BufferCollapseFollowSize();
	BufferKeepApplyLimit();
	(void) EmitProcSignalBarrier(PROCSIGNAL_BARRIER_POOL_SIZE);
}

/* Step 2 */
static void
cut(void)
{
	for (int i = 0; i < BufferPartitions->count; i++)
		reached[i] = Min(GetBufferPartition(i)->active, wanted[i]);
	next_partno = 0;
	stage = RESIZE_GROW;
	activate();
}

static void
plan(int size)
{
	int			nfree = 0;

	/*
	 * The buffers that were active from the start take their memory only as
	 * they come into use, and growing must leave enough for them.  They are
	 * the last on their freelists.
	 */
	for (int i = 0; i < BufferPartitions->count; i++)
		nfree += *(volatile int *) &GetBufferFreeList(i)->nfree;
	BufferSizes->untouched = Min(BufferSizes->untouched, nfree);

	BufferSizeShares(size, wanted);
	planned_size = size;
	next_probed = 0;
	if (size < BufferPoolActiveSize())
		stage = RESIZE_PROBE;
	else
		cut();
}

/* Do a piece of step 1.  Returns false if there was none left. */
static bool
probe(WritebackContext *wb_context)
{
	for (int i = 0; i < PROBE_BUFFERS && next_probed < NBuffers; i++)
	{
		BufferDesc *buf = GetBufferDescriptor(next_probed);

		next_probed += Max(BufferSizeRetiredRun(next_probed), 1);
		if (BUF_STATE_GET_REFCOUNT(pg_atomic_read_u32(&buf->state)) == 0 &&
			BufferDrainIsInSample(buf))
		{
			if (BgPinIdleBuffer(buf, BM_DIRTY, wb_context))
				ReleaseBuffer(BufferDescriptorGetBuffer(buf));
			break;
		}
	}
	return next_probed < NBuffers;
}

/* See NO SHRINKING WHILE WRITES FAIL.  The error itself has been logged. */
static void
pause_shrinking(void)
{
	for (int i = 0; i < BufferPartitions->count; i++)
	{
		const BufferPartition *part = GetBufferPartition(i);

		reached[i] = part->active;
		while (reached[i] < part->nbuffers && !BufferIsRetired(part->first + reached[i]))
			reached[i]++;
		if (reached[i] > part->active)
			BufferFreeListRebuild(i, reached[i]);
	}
	activate();

	if (!logged_pause)
		ereport(WARNING,
				errcode(ERRCODE_IO_ERROR),
				errmsg("could not shrink the buffer pool from %d to %d buffers",
					   BufferSizes->in_service, planned_size),
				errdetail("A dirty page could not be written."),
				errhint("The pool will shrink when the cause of the preceding error is removed."));
	logged_pause = true;

	stage = RESIZE_IDLE;
	retry_at = BufferResizeClock() + RETRY_INTERVAL_MS;
	BufferSizes->pinned = 0;
	BufferSizes->state = BUFFER_SIZE_UNWRITABLE;
}

/* The setting is new to this process. */
static void
begin_change(int size)
{
	bool		settled = size == BufferSizes->target && BufferSizes->state == BUFFER_SIZE_STEADY;

	began_at = BufferResizeClock();
	logged_start = !settled;
	logged_shortage = logged_pause = false;

	/* Reserved huge pages that start-up left unused can go back too. */
	if (!BufferSizes->adopted && BufferMemoryIsReserved())
	{
		for (int i = 0; i < BufferPartitions->count; i++)
			BufferSizes->extents[i] = GetBufferPartition(i)->nbuffers;
	}
	BufferSizes->adopted = true;

	if (!settled)
	{
		ereport(LOG, errmsg_internal("bufscale: resizing the pool from %d to %d buffers%s",
									 BufferSizes->in_service, size,
									 size == NBuffers ? ", which is all of shared_buffers" : ""));
		BufferSizes->state = size > BufferSizes->in_service ?
			BUFFER_SIZE_GROWING : BUFFER_SIZE_SHRINKING;
		BufferSizes->pinned = 0;
		pg_write_barrier();		/* pairs with bufscale_pool_rows() */
		BufferSizes->target = size;
	}
	plan(size);
}

static void
end_change(void)
{
	stage = RESIZE_IDLE;
	if (BufferPoolActiveSize() < planned_size)
	{
		BufferSizes->state = BUFFER_SIZE_SHORT;
		retry_at = BufferResizeClock() + RETRY_INTERVAL_MS;
		return;
	}

	Assert(BufferSizes->in_service == planned_size);
	if (logged_start)
		ereport(LOG, errmsg_internal("bufscale: resized the pool to %d buffers in %.1f s",
									 planned_size, (BufferResizeClock() - began_at) / 1000.0));
	BufferSizes->state = BUFFER_SIZE_STEADY;
}

/* Do step 3 for a few buffers of a partition.  Returns false for a shortage. */
static bool
grow_partition(int partno)
{
	int			from = GetBufferPartition(partno)->first + reached[partno];
	int			to = from + Min(wanted[partno] - reached[partno], GROW_BUFFERS);
	int64		missing = Max(planned_size - BufferSizes->in_service, to - from);
	bool		any_retired = false;
	const char *problem = NULL;

	/* If we have overtaken a shrinking, the buffers may not have gone yet. */
	for (int id = from; id < to; id++)
		any_retired |= BufferIsRetired(id);
	if (any_retired)
		problem = BufferMemoryCommit(BufferSizeBlock(from), BufferSizeBlock(to),
									 (missing + BufferSizes->untouched) * BLCKSZ);

	if (problem != NULL)
	{
		if (!logged_shortage)
			ereport(WARNING,
					errcode(ERRCODE_OUT_OF_MEMORY),
					errmsg("not enough memory to grow the buffer pool from %d to %d buffers",
						   BufferSizes->in_service, planned_size),
					errdetail_internal("%s", problem),
					errhint("The pool will grow when there is enough. Free some, or lower \"%s\".",
							"bufscale.pool_size"));
		logged_shortage = true;
		return false;
	}

	BufferSizes->state = BUFFER_SIZE_GROWING;
	for (int id = to - 1; id >= from; id--)
	{
		BufferDesc *buf = GetBufferDescriptor(id);

		if (BufferIsRetired(id))
			BufferSizeRestore(buf);
		if (!(pg_atomic_read_u32(&buf->state) & BM_TAG_VALID))
			BufferFreeListPut(buf);
	}
	reached[partno] += to - from;
	return true;
}

/*
 * Let the next partition in turn grow, so that all have their share if memory
 * runs out.  Returns false if none does.
 */
static bool
grow(void)
{
	for (int i = 0; i < BufferPartitions->count; i++)
	{
		int			partno = next_partno;

		next_partno = (next_partno + 1) % BufferPartitions->count;
		if (reached[partno] < wanted[partno])
			return grow_partition(partno);
	}
	return false;
}

static bool
has_tails(void)
{
	for (int i = 0; i < BufferPartitions->count; i++)
	{
		if (BufferSizes->extents[i] > wanted[i])
			return true;
	}
	return false;
}

static BufferResizeProgress
step(WritebackContext *wb_context)
{
	INJECTION_POINT("buffer-resize-step", NULL);

	if (stage == RESIZE_DRAIN)
		return BufferDrainStep(wb_context);
	if (stage == RESIZE_PROBE)
	{
		if (!probe(wb_context))
			cut();
		return BUFFER_RESIZE_MORE;
	}
	if (grow())
		return BUFFER_RESIZE_MORE;

	activate();
	if (!has_tails())
		return BUFFER_RESIZE_DONE;

	if (logged_start)
		BufferSizes->state = BUFFER_SIZE_SHRINKING;
	BufferDrainBegin(wanted);
	stage = RESIZE_DRAIN;
	return BUFFER_RESIZE_MORE;
}

/*
 * The background writer calls this in each cycle, before anything that may raise
 * an error in every cycle.  BUFFER_RESIZE_MORE means that we have used up its time
 * for sleep, or that the latch is set.
 */
BufferResizeProgress
BufferResizeWork(WritebackContext *wb_context)
{
	BufferResizeProgress progress;
	int64		deadline;

	Assert(AmBackgroundWriterProcess());

	/* In these stages, nothing but a write raises an error. */
	if (working && (stage == RESIZE_PROBE || stage == RESIZE_DRAIN))
		pause_shrinking();
	working = false;

	if (BufferSizeConfigured() != planned_size)
		begin_change(BufferSizeConfigured());
	else if (stage == RESIZE_IDLE && BufferSizes->state != BUFFER_SIZE_STEADY &&
			 (BufferResizeClock() >= retry_at || IS_INJECTION_POINT_ATTACHED("buffer-resize-retry")))
		plan(planned_size);
	if (stage == RESIZE_IDLE)
		return BUFFER_RESIZE_DONE;

	working = true;
	deadline = BufferResizeClock() + BgWriterDelay;
	while ((progress = step(wb_context)) == BUFFER_RESIZE_MORE)
	{
		if (WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, 0, 0) != WL_TIMEOUT ||
			BufferResizeClock() >= deadline)
			break;
	}
	working = false;
	BufferPoliciesFlush();

	if (progress == BUFFER_RESIZE_DONE)
		end_change();
	return progress;
}

/*-------------------------------------------------------------------------
 *
 * resize.c
 *	  The background writer changes the size of the pool.
 *
 * We bring the pool from whatever state it is in to the size that
 * bufscale.pool_size asks for; sizes.c explains the terms.  Each partition
 * has a wanted length, and we
 *
 * 1. "probe" the pool if it is to shrink, by writing a few of its dirty pages;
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
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/resize/resize.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/bufscale_duties.h"
#include "storage/bufscale_huge.h"
#include "storage/bufscale_keep.h"
#include "storage/bufscale_modules.h"
#include "storage/bufscale_policy.h"
#include "storage/bufscale_pool.h"
#include "storage/bufscale_registry.h"
#include "storage/bufscale_resize_internal.h"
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

BufferResizeStatus *BufferResize = NULL;

static ResizeStage stage = RESIZE_IDLE;
static int	asked_size = 0;		/* by the setting; 0 before the first plan */
static int	planned_size;		/* what may_have() made of that */
static int	wanted[MAX_BUFFER_POOL_PARTITIONS];
static int	reached[MAX_BUFFER_POOL_PARTITIONS];	/* none is retired within */
static int	next_partno;
static int	next_probed;
static bool working = false;	/* stays set if a step raises an error */
static bool by_guard;			/* is the change the guard's, and not the
								 * user's? */

/* Times are by DutyClock(). */
static int64 began_at;
static int64 retry_at;

/* What the log has been told about this size */
static bool logged_start;
static bool logged_shortage;
static bool logged_pause;

Size
BufferResizeShmemSize(void)
{
	return CACHELINEALIGN(sizeof(BufferResizeStatus));
}

void
BufferResizeShmemInit(void)
{
	bool		found;

	BufferResize = ShmemInitStruct("Buffer Pool Resize", sizeof(BufferResizeStatus), &found);
	if (found)
		return;
	BufferResize->target = BufferSizeConfigured();
	if (BufferSizes->in_service < BufferResize->target)
		BufferResize->state = BUFFER_SIZE_SHORT;
}

/* Returns how much of a size that is asked for the pool may have. */
static int
may_have(int size)
{
	size = Min(size, BufferGuard->allowed);
	return size;
}

/* Is the pool shrinking because memory is running out? */
static inline bool
in_a_hurry(void)
{
	return planned_size < asked_size;
}

/* Make the lengths that have been reached the active ones. */
static void
activate(void)
{
	bool		grown = false;
	bool		changed = false;

	for (int i = 0; i < BufferPartitions->count; i++)
	{
		Assert(!BufferIsRetired(GetBufferPartition(i)->first + reached[i] - 1));
		grown |= reached[i] > GetBufferPartition(i)->active;
		changed |= reached[i] != GetBufferPartition(i)->active;
	}
	if (!changed)
		return;

	BufferHandsResize(reached);
	BufferCollapseFollowSize(grown);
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
plan(void)
{
	planned_size = may_have(asked_size);
	BufferSizeShares(planned_size, wanted);
	next_probed = 0;
	if (planned_size < BufferPoolActiveSize() && !in_a_hurry())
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

		next_probed += Max(BufferPartitionRetiredRun(next_probed), 1);
		if (BUF_STATE_GET_REFCOUNT(pg_atomic_read_u32(&buf->state)) == 0 &&
			BufferDrainShouldProbe(buf, planned_size))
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
	retry_at = DutyClock() + RETRY_INTERVAL_MS;
	BufferResize->pinned = 0;
	BufferResize->state = BUFFER_SIZE_UNWRITABLE;
}

/* The setting is new to this process. */
static void
begin_change(int size)
{
	bool		settled = size == BufferResize->target && BufferSizes->in_service == may_have(size);

	began_at = DutyClock();
	logged_start = !settled;
	logged_shortage = logged_pause = false;
	by_guard = false;

	/* Reserved huge pages that start-up left unused can go back too. */
	if (!BufferResize->adopted && BufferMemoryIsReserved())
	{
		for (int i = 0; i < BufferPartitions->count; i++)
			BufferPartitionSetExtent(i, GetBufferPartition(i)->nbuffers);
	}
	BufferResize->adopted = true;

	if (!settled)
	{
		ereport(LOG, errmsg_internal("bufscale: resizing the pool from %d to %d buffers%s",
									 BufferSizes->in_service, size,
									 size == NBuffers ? ", which is all of shared_buffers" : ""));
		BufferResize->state = may_have(size) > BufferSizes->in_service ?
			BUFFER_SIZE_GROWING : BUFFER_SIZE_SHRINKING;
		BufferResize->pinned = 0;
		pg_write_barrier();		/* pairs with bufscale_pool_rows() */
		BufferResize->target = size;
	}
	asked_size = size;
	plan();
}

static void
end_change(void)
{
	stage = RESIZE_IDLE;
	retry_at = DutyClock() + RETRY_INTERVAL_MS;

	Assert(BufferPoolActiveSize() < planned_size || BufferSizes->in_service == planned_size);
	if (logged_start && BufferPoolActiveSize() == planned_size)
	{
		ereport(LOG, errmsg_internal("bufscale: resized the pool to %d buffers in %.1f s",
									 planned_size, (DutyClock() - began_at) / 1000.0));
		logged_start = false;
	}
	BufferResize->state = BufferPoolActiveSize() < asked_size ? BUFFER_SIZE_SHORT : BUFFER_SIZE_STEADY;
}

/* Do step 3 for a few buffers of a partition.  Returns false for a shortage. */
static bool
grow_partition(int partno)
{
	int			from = GetBufferPartition(partno)->first + reached[partno];
	int			to = from + Min(wanted[partno] - reached[partno], GROW_BUFFERS);
	int64		missing = Max(planned_size - BufferSizes->in_service, to - from);
	bool		any_retired = false;
	int			commit_to = to;
	const char *problem = NULL;

	/*
	 * Nobody asked for this growth, so it takes memory only as the pool
	 * fills.
	 */
	if (by_guard)
		commit_to = from;

	/* If we have overtaken a shrinking, the buffers may not have gone yet. */
	for (int id = from; id < to; id++)
		any_retired |= BufferIsRetired(id);
	if (any_retired)
		problem = BufferMemoryCommit(BufferBlockAddress(from), BufferBlockAddress(commit_to),
									 (missing + BufferSizeUntouched()) * BLCKSZ);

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

	BufferResize->state = BUFFER_SIZE_GROWING;
	for (int id = to - 1; id >= from; id--)
	{
		BufferDesc *buf = GetBufferDescriptor(id);

		if (BufferIsRetired(id))
			BufferSizeRestore(buf, id < commit_to);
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
		if (BufferPartitions->extents[i] > wanted[i])
			return true;
	}
	return false;
}

/* Do a piece of step 5, and publish how that stands. */
static long
drain(WritebackContext *wb_context)
{
	BufferDrainReport report = BufferDrainStep(wb_context);

	BufferResize->pinned = report.pinned;
	if (report.stuck)
		BufferResize->state = BUFFER_SIZE_WAITING;
	if (report.done)
		end_change();
	return report.delay;
}

static long
advance(WritebackContext *wb_context)
{
	INJECTION_POINT("buffer-resize-step", NULL);

	if (stage == RESIZE_DRAIN)
		return drain(wb_context);
	if (stage == RESIZE_PROBE)
	{
		if (!probe(wb_context))
			cut();
		return 0;
	}
	if (grow())
		return 0;

	activate();
	if (!has_tails())
		end_change();
	else
	{
		if (logged_start)
			BufferResize->state = BUFFER_SIZE_SHRINKING;
		BufferDrainBegin(wanted, planned_size, in_a_hurry());
		stage = RESIZE_DRAIN;
	}
	return 0;
}

/*
 * The duty of resizing.
 */
long
BufferResizeStep(WritebackContext *wb_context)
{
	long		delay;

	/* In these stages, nothing but a write raises an error. */
	if (working && (stage == RESIZE_PROBE || stage == RESIZE_DRAIN))
		pause_shrinking();
	working = false;

	if (BufferSizeConfigured() != asked_size)
		begin_change(BufferSizeConfigured());
	else if (may_have(asked_size) != planned_size)
	{
		/* The guard has changed its mind, and has told the log. */
		by_guard = true;
		BufferResize->state = may_have(asked_size) > BufferSizes->in_service ?
			BUFFER_SIZE_GROWING : BUFFER_SIZE_SHRINKING;
		plan();
	}
	else if (stage == RESIZE_IDLE && BufferResize->state != BUFFER_SIZE_STEADY &&
			 (DutyClock() >= retry_at || IS_INJECTION_POINT_ATTACHED("buffer-resize-retry")))
		plan();
	if (stage == RESIZE_IDLE)
		return DUTY_NEXT_CYCLE;

	working = true;
	delay = advance(wb_context);
	working = false;
	BufferPoliciesFlush();
	return stage == RESIZE_IDLE ? DUTY_NEXT_CYCLE : delay;
}

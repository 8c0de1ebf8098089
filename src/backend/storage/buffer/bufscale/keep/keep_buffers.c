/*-------------------------------------------------------------------------
 *
 * keep_buffers.c
 *	  Tracks the buffers that the search for a victim must skip.
 *
 * keep_files.c maintains a list of relation files.  A buffer that holds a page
 * of one has the "state" kept, or if the limit is reached, waiting.  A waiting
 * buffer is kept as soon as the list or the limit leaves room, and gets
 * another chance when it is about to be a victim.  A hit has no part in any of
 * this, and the list is never searched under a header lock.
 *
 * VERSIONS: a miss reads the list without a lock.  There are two copies.  A
 * writer fills the spare one, and then advances the version, which puts it in
 * force.  A reader may thus see a copy being overwritten, but only if the
 * version has changed, so it checks the version afterwards and tries again.
 *
 * NO PAGE IS MISSED: a process gives a buffer its page and fingerprint, passes
 * a full barrier as it releases the mapping lock, and then reads the list.  A
 * writer advances the version, which is a full barrier too, and then reviews
 * each buffer with the fingerprint of a file that came or went.  So either the
 * process sees the new list, or the writer sees the page.
 *
 * NO STATE IS STALE: a state is set under the header lock, and only if the
 * version is still the one that was searched.  If that is about to change, the
 * writer's review takes the same header lock later.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/keep/keep_buffers.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/bufscale_duties.h"
#include "storage/bufscale_keep_internal.h"
#include "storage/bufscale_machine.h"
#include "storage/bufscale_modules.h"
#include "storage/bufscale_numa.h"
#include "storage/bufscale_registry.h"
#include "utils/injection_point.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

/*
 * Whatever the setting, leave a part of the pool to others.  Otherwise every
 * miss would inspect all buffers before it took a kept one after all.
 */
#define MAX_PERCENT	90

/* While the limit goes on being too low, the log says so this often. */
#define REPORT_INTERVAL_MS	(60 * 60 * 1000)

/* GUC variable; it takes effect through BufferKeepApplyLimit() */
int			bufscale_keep_limit = 25;

BufferKeepControl *BufferKeep = NULL;
uint8	   *BufferKeepStates = NULL;

static Size
control_size(void)
{
	return add_size(offsetof(BufferKeepControl, files),
					mul_size(BUFFER_KEEP_MAX_FILES, 2 * sizeof(BufferKeepFile)));
}

static int
configured_limit(void)
{
	return (int) ((int64) BufferPoolActiveSize() * Min(bufscale_keep_limit, MAX_PERCENT) / 100);
}

Size
BufferKeepShmemSize(void)
{
	return add_size(CACHELINEALIGN(control_size()), CACHELINEALIGN(NBuffers));
}

void
BufferKeepShmemInit(void)
{
	bool		found;

	BufferKeep = ShmemInitStruct("Buffer Keep Files", control_size(), &found);
	BufferKeepStates = ShmemInitStruct("Buffer Keep Marks", NBuffers, &found);
	BufferNumaPlaceArray(BufferKeepStates, sizeof(uint8));
	if (found)
		return;

	memset(BufferKeep, 0, offsetof(BufferKeepControl, files));
	BufferCounterInit(&BufferKeep->refusals);
	pg_atomic_init_u32(&BufferKeep->version, 0);
	pg_atomic_init_u64(&BufferKeep->limit_and_count, (uint64) configured_limit() << 32);
	pg_atomic_init_u32(&BufferKeep->any_waiting, 0);
	LWLockInitialize(&BufferKeep->lock, LWTRANCHE_BUFFER_KEEP);

	/* New shared memory is zero, so start-up need not touch the states. */
	StaticAssertStmt(BUFFER_NOT_LISTED == 0, "an unused buffer must have state zero");
	Assert(pg_memory_is_all_zeros(BufferKeepStates, NBuffers));
}

/*
 * Is a file in this version of the list?  The answer counts only if the version
 * is still in force afterwards.
 */
bool
BufferKeepHasFile(uint32 version, Oid database, RelFileNumber number)
{
	const BufferKeepFile wanted = {database, number};
	int			low = 0;
	int			high;
	const BufferKeepFile *files = BufferKeepList(version, &high);

	/* bsearch() promises nothing for an array that changes under it. */
	while (low < high)
	{
		int			middle = low + (high - low) / 2;
		uint64		key = BufferKeepFileKey(&files[middle]);

		if (key == BufferKeepFileKey(&wanted))
			return true;
		if (key < BufferKeepFileKey(&wanted))
			low = middle + 1;
		else
			high = middle;
	}
	return false;
}

/* Every change of a state is made here, or in BufferKeepIfRoom(). */
static void
set_state(BufferDesc *buf, BufferKeepState keep_state)
{
	Assert(pg_atomic_read_u32(&buf->state) & BM_LOCKED);
	Assert(keep_state != BUFFER_KEPT);

	if (BufferKeepStates[buf->buf_id] == BUFFER_KEPT)
	{
		Assert(BufferKeepCount() > 0);
		pg_atomic_fetch_sub_u64(&BufferKeep->limit_and_count, 1);
	}
	if (BufferKeepStates[buf->buf_id] != keep_state)
		BufferKeepStates[buf->buf_id] = keep_state;
}

/* A listed page has found no room, or has lost it. */
static void
note_refusal(void)
{
	BufferCounterAdd(&BufferKeep->refusals);
	if (pg_atomic_read_u32(&BufferKeep->any_waiting) == 0)
		pg_atomic_write_u32(&BufferKeep->any_waiting, 1);
}

/*
 * The page of a buffer whose header is locked is leaving.
 */
void
BufferKeepForget(BufferDesc *buf)
{
	set_state(buf, BUFFER_NOT_LISTED);
}

/*
 * If a buffer whose header is locked is waiting, keep it if the limit allows.
 * Returns whether it is kept.
 */
bool
BufferKeepIfRoom(BufferDesc *buf)
{
	uint8	   *keep_state = &BufferKeepStates[buf->buf_id];
	uint64		both;

	Assert(pg_atomic_read_u32(&buf->state) & BM_LOCKED);

	if (*keep_state != BUFFER_WAITING)
		return *keep_state == BUFFER_KEPT;

	/* The count and the limit share a word, so no old limit lets us in. */
	both = pg_atomic_read_u64(&BufferKeep->limit_and_count);
	while ((uint32) both < both >> 32)
	{
		if (pg_atomic_compare_exchange_u64(&BufferKeep->limit_and_count, &both, both + 1))
		{
			*keep_state = BUFFER_KEPT;
			return true;
		}
	}
	return false;
}

/* Give a buffer whose header is locked the state for a page that is listed. */
static void
note_listed(BufferDesc *buf)
{
	if (BufferKeepStates[buf->buf_id] != BUFFER_NOT_LISTED)
		return;

	set_state(buf, BUFFER_WAITING);
	if (!BufferKeepIfRoom(buf))
		note_refusal();
}

/*
 * The caller has pinned a buffer and given it a page; see NO PAGE IS MISSED.
 */
void
BufferKeepPageCameIn(BufferDesc *buf)
{
	bool		settled = false;

	while (!settled)
	{
		uint32		version = pg_atomic_read_u32(&BufferKeep->version);
		uint32		state;
		bool		listed;

		/* Both barriers pair with the advance of the version; see VERSIONS. */
		pg_read_barrier();
		listed = BufferKeepHasFile(version, buf->tag.dbOid, BufTagGetRelNumber(&buf->tag));
		pg_read_barrier();

		if (!listed)
		{
			settled = version == pg_atomic_read_u32(&BufferKeep->version);
			continue;
		}

		INJECTION_POINT("keep-before-state", NULL);

		/* See NO STATE IS STALE. */
		state = LockBufHdr(buf);
		settled = version == pg_atomic_read_u32(&BufferKeep->version);
		if (settled)
			note_listed(buf);
		UnlockBufHdr(buf, state);
	}
}

/*
 * Bring a buffer's state in line with the list, which the caller has just changed.
 */
void
BufferKeepReview(int buf_id)
{
	BufferDesc *buf = GetBufferDescriptor(buf_id);
	uint32		version = pg_atomic_read_u32(&BufferKeep->version);
	bool		settled = false;

	Assert(LWLockHeldByMeInMode(&BufferKeep->lock, LW_EXCLUSIVE));

	while (!settled)
	{
		/* Search for the tag that we see, and check it under the lock. */
		BufferTag	tag = buf->tag;
		bool		listed = BufferKeepHasFile(version, tag.dbOid, BufTagGetRelNumber(&tag));
		uint32		state = LockBufHdr(buf);

		settled = BufferTagsEqual(&tag, &buf->tag);
		if (settled && listed && (state & BM_TAG_VALID))
			note_listed(buf);
		else if (settled)
			BufferKeepForget(buf);
		UnlockBufHdr(buf, state);
	}
}

/* Returns the first buffer from buf_id on that seems to be in a state, or NULL. */
static BufferDesc *
next_in_state(int buf_id, BufferKeepState keep_state)
{
	const uint8 *found = memchr(BufferKeepStates + buf_id, keep_state, NBuffers - buf_id);

	return found != NULL ? GetBufferDescriptor(found - BufferKeepStates) : NULL;
}

/*
 * Keep waiting buffers, in buffer order, while there is room.  One that we miss
 * has its chance when it is about to be a victim.
 */
void
BufferKeepFillRoom(void)
{
	BufferDesc *buf;

	if (BufferKeepCount() >= BufferKeepLimit() ||
		pg_atomic_exchange_u32(&BufferKeep->any_waiting, 0) == 0)
		return;

	for (int id = 0; (buf = next_in_state(id, BUFFER_WAITING)) != NULL; id = buf->buf_id + 1)
	{
		uint32		state;

		if (BufferKeepCount() >= BufferKeepLimit())
		{
			pg_atomic_write_u32(&BufferKeep->any_waiting, 1);
			break;
		}
		state = LockBufHdr(buf);
		(void) BufferKeepIfRoom(buf);
		UnlockBufHdr(buf, state);
	}
}

/* Make kept buffers wait, in buffer order, until the limit holds. */
static void
shed_excess(void)
{
	int			id = 0;

	/* We go round again for a buffer that is counted but not yet kept. */
	while (BufferKeepCount() > BufferKeepLimit())
	{
		BufferDesc *buf = next_in_state(id, BUFFER_KEPT);
		uint32		state;

		id = buf != NULL ? buf->buf_id + 1 : 0;
		if (buf == NULL)
			continue;

		state = LockBufHdr(buf);
		if (BufferKeepStates[buf->buf_id] == BUFFER_KEPT)
		{
			set_state(buf, BUFFER_WAITING);
			note_refusal();
		}
		UnlockBufHdr(buf, state);
	}
}

/* Log that pages have found no room, at once for a new limit and else seldom. */
static void
report_refusals(void)
{
	static uint64 refusals_seen = 0;
	static int	reported_limit = -1;
	static TimestampTz reported_at = 0;
	uint64		refusals = BufferCounterSum(&BufferKeep->refusals);
	TimestampTz now;

	if (refusals == refusals_seen)
		return;
	refusals_seen = refusals;

	now = GetCurrentTimestamp();
	if (reported_limit == BufferKeepLimit() &&
		!TimestampDifferenceExceeds(reported_at, now, REPORT_INTERVAL_MS))
		return;
	reported_limit = BufferKeepLimit();
	reported_at = now;

	ereport(LOG,
			errmsg("kept relations need more than the %d buffers that \"%s\" allows",
				   reported_limit, "bufscale.keep_limit"),
			errdetail("Their other pages can be evicted."),
			errhint("Raise the limit, or keep fewer relations."));
}

/*
 * Make this process's bufscale.keep_limit the server's.  Only the background
 * writer calls this.
 */
void
BufferKeepApplyLimit(void)
{
	int64		change = configured_limit() - BufferKeepLimit();

	Assert(AmBackgroundWriterProcess());

	if (change != 0)
	{
		LWLockAcquire(&BufferKeep->lock, LW_EXCLUSIVE);
		pg_atomic_fetch_add_u64(&BufferKeep->limit_and_count, change * (INT64CONST(1) << 32));
		shed_excess();
		BufferKeepFillRoom();
		LWLockRelease(&BufferKeep->lock);
	}
}

/*
 * The duty of following that limit, and of reporting if it is too low.
 */
long
BufferKeepLimitStep(WritebackContext *wb_context)
{
	BufferKeepApplyLimit();
	report_refusals();
	return DUTY_NEXT_CYCLE;
}

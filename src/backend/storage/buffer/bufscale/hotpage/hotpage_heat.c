/*-------------------------------------------------------------------------
 *
 * hotpage_heat.c
 *	  Choosing the buffers that are marked as hot pages.
 *
 * A mark pays on a page that is read very often and seldom written.  Counting all
 * hits would be the very write that we want to be rid of, so each process makes
 * a "report" of one hit in about 64, and enters it in a small shared table.
 *
 * A buffer's number leads to one bucket of four entries.  A report adds to its
 * buffer's "heat".  If the buffer has no entry and none is free, it takes one
 * from the heat of all four instead, which frees those that reach zero.  This is
 * the frequent-items count of Misra and Gries: a buffer gains heat if it gets
 * over a fifth of the bucket's reports.  The background writer takes all heat
 * from a buffer that has had no report for some seconds, so that an idle server
 * has no marks.
 *
 * A buffer is marked when it has enough heat and has been "quiet" for a number
 * of reports: its LSN has not changed, and it has lost no mark.  It is let go
 * when its heat is gone.  A report writes nothing once a marked buffer's heat
 * is at the maximum, so a bucket is written about as often as other pages are
 * reported in it.
 *
 * EVERY MARK HAS AN ENTRY: the entry says "marked" from before the mark is made
 * until its revoker is done.  So all marks can be found, their number is bounded,
 * and a buffer is not marked again during a revocation.  Everything else here is
 * a matter of speed alone.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/hotpage/hotpage_heat.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "storage/bufscale_duties.h"
#include "storage/bufscale_hotpage_internal.h"
#include "storage/bufscale_modules.h"
#include "storage/bufscale_registry.h"
#include "storage/spin.h"
#include "utils/injection_point.h"
#include "utils/timestamp.h"

/* The gap between reports varies around this, lest it keep step with a query. */
#define REPORT_INTERVAL		64

/*
 * This much heat is some 500 hits.  An ordered scan or join has moved on to the
 * next page by then.
 */
#define MARK_HEAT			8
#define MAX_HEAT			32

#define ENTRIES_PER_BUCKET	4
#define MAX_BUCKETS			128

/* A small pool uses fewer buckets, so that at most one buffer in 64 is marked. */
#define BUFFERS_PER_BUCKET	(64 * ENTRIES_PER_BUCKET)

/* A buffer with 50 hits a second seldom goes so long without a report. */
#define MAX_IDLE_SECONDS	10

/* An entry is free if it has no heat and is not marked. */
typedef struct HotPageEntry
{
	Buffer		buffer;
	uint32		lsn;			/* the low half, at the last report */
	int32		quiet_needed;	/* reports that must pass before a mark */
	uint8		heat;
	uint8		idle;			/* about the seconds since the last report */
	bool		marked;			/* see EVERY MARK HAS AN ENTRY */
} HotPageEntry;

/* Nothing else is locked while the spinlock is held. */
typedef struct HotPageBucket
{
	slock_t		lock;			/* guards the rest */
	int32		last_cost;		/* processes that the last revocation read */
	HotPageEntry entries[ENTRIES_PER_BUCKET];
	uint64		marks;
	uint64		revocations;
} HotPageBucket;

typedef union HotPageBucketPadded
{
	HotPageBucket bucket;
	char		pad[CACHELINEALIGN(sizeof(HotPageBucket))];
} HotPageBucketPadded;

/* GUC variables.  Processes need not agree on them. */
bool		bufscale_hot_pages = true;
bool		bufscale_debug_hot_pages = false;

int			HotPageHitsToSkip = REPORT_INTERVAL;

static HotPageBucketPadded *buckets = NULL;

Size
HotPageHeatShmemSize(void)
{
	return MAX_BUCKETS * sizeof(HotPageBucketPadded);
}

void
HotPageHeatShmemInit(void)
{
	bool		found;

	buckets = ShmemInitStruct("Buffer Hot Page Heat", HotPageHeatShmemSize(), &found);
	for (int i = 0; !found && i < MAX_BUCKETS; i++)
		SpinLockInit(&buckets[i].bucket.lock);
}

/* Neighbouring buffers, and those a partition apart, get different buckets. */
static int
bucket_number(Buffer buffer)
{
	int			used = Min(NBuffers / BUFFERS_PER_BUCKET, MAX_BUCKETS);

	return (uint64) murmurhash32(buffer) * used >> 32;
}

/* Without the bucket's lock, the answer is a guess. */
static HotPageEntry *
find_entry(HotPageBucket *bucket, Buffer buffer)
{
	for (int i = 0; i < ENTRIES_PER_BUCKET; i++)
	{
		HotPageEntry *entry = &bucket->entries[i];

		if (entry->buffer == buffer && (entry->heat > 0 || entry->marked))
			return entry;
	}
	return NULL;
}

/* Give a buffer an entry if one is free, and else take heat from all. */
static void
compete(HotPageBucket *bucket, Buffer buffer, uint32 lsn)
{
	for (int i = 0; i < ENTRIES_PER_BUCKET; i++)
	{
		HotPageEntry *entry = &bucket->entries[i];

		if (entry->heat == 0 && !entry->marked)
		{
			entry->buffer = buffer;
			entry->lsn = lsn;
			entry->heat = 1;
			entry->idle = 0;

			/* It may have lost a mark, and then its entry. */
			entry->quiet_needed = bucket->last_cost;
			return;
		}
	}
	for (int i = 0; i < ENTRIES_PER_BUCKET; i++)
		bucket->entries[i].heat -= bucket->entries[i].heat > 0;
}

/* Count a report of an entry's buffer, and say whether to mark that now. */
static bool
add_heat(HotPageEntry *entry, uint32 lsn)
{
	entry->heat = Min(entry->heat + 1, MAX_HEAT);
	entry->idle = 0;
	if (entry->marked)
		return false;

	if (entry->lsn != lsn)
		entry->quiet_needed = Max(entry->quiet_needed, MARK_HEAT);
	else if (entry->quiet_needed > 0)
		entry->quiet_needed--;
	entry->lsn = lsn;

	return bufscale_debug_hot_pages ||
		(entry->heat >= MARK_HEAT && entry->quiet_needed == 0);
}

/* Unlock a bucket, and revoke those of its marks that have no heat left. */
static void
unlock_and_let_go(HotPageBucket *bucket)
{
	Buffer		spent[ENTRIES_PER_BUCKET];
	int			nspent = 0;

	for (int i = 0; i < ENTRIES_PER_BUCKET; i++)
	{
		if (bucket->entries[i].marked && bucket->entries[i].heat == 0)
			spent[nspent++] = bucket->entries[i].buffer;
	}
	SpinLockRelease(&bucket->lock);

	while (nspent > 0)
		(void) HotPageRevoke(GetBufferDescriptor(spent[--nspent] - 1));
}

/*
 * A buffer that is to be retired gets no mark.  Nor does any other while a pool
 * that is far below its ceiling has its share of them, since the number of
 * buckets goes by the ceiling.
 */
static bool
pool_allows_mark(BufferDesc *buf)
{
	uint64		share = BufferPoolActiveSize() / BUFFERS_PER_BUCKET * ENTRIES_PER_BUCKET;

	if (!BufferIsActive(buf->buf_id))
		return false;
	if (BufferPoolActiveSize() == NBuffers || bufscale_debug_hot_pages)
		return true;

	/* The caller's own entry says "marked" already. */
	return HotPageCounts().marked <= share;
}

/*
 * Count a hit on a valid buffer that the caller has pinned, and perhaps mark it.
 */
void
HotPageReport(BufferDesc *buf)
{
	Buffer		buffer = BufferDescriptorGetBuffer(buf);
	HotPageBucket *bucket = &buckets[bucket_number(buffer)].bucket;
	HotPageEntry *entry;
	uint32		lsn;
	bool		made;

	HotPageHitsToSkip = bufscale_debug_hot_pages ? 0 : REPORT_INTERVAL / 2 +
		pg_prng_uint32(&pg_global_prng_state) % REPORT_INTERVAL;

	/* Auxiliary processes make no records, so a mark is no use to them. */
	if (!bufscale_hot_pages || !IsUnderPostmaster || MyProcNumber >= MaxBackends ||
		(NBuffers < BUFFERS_PER_BUCKET && !bufscale_debug_hot_pages))
		return;

	entry = find_entry(bucket, buffer);
	if (entry != NULL && entry->marked && entry->heat == MAX_HEAT && entry->idle == 0)
		return;

	/* We have no content lock, but a torn value only delays a mark. */
	lsn = (uint32) PageGetLSN(BufferGetPage(buffer));

	SpinLockAcquire(&bucket->lock);
	entry = find_entry(bucket, buffer);
	if (entry == NULL)
		compete(bucket, buffer, lsn);
	if (entry == NULL || !add_heat(entry, lsn))
	{
		unlock_and_let_go(bucket);
		return;
	}
	entry->marked = true;
	SpinLockRelease(&bucket->lock);

	HOLD_INTERRUPTS();
	made = pool_allows_mark(buf) && HotPageMark(buf);

	SpinLockAcquire(&bucket->lock);
	if (made)
		bucket->marks++;
	else
	{
		Assert(entry->marked && entry->buffer == buffer);
		entry->marked = false;
		entry->quiet_needed = MARK_HEAT;
	}
	SpinLockRelease(&bucket->lock);

	/* See NOBODY SLEEPS BEHIND A MARK in hotpage_holds.c. */
	if (made && (pg_atomic_read_u32(&buf->state) & BM_PIN_COUNT_WAITER))
		(void) HotPageRevoke(buf);
	RESUME_INTERRUPTS();
}

/*
 * Revoke a buffer's mark.  Returns false if it has none, or if another process is
 * revoking it and may not have finished.  The caller needs no pin, may be in a
 * critical section, and must hold no spinlock.
 */
bool
HotPageRevoke(BufferDesc *buf)
{
	Buffer		buffer = BufferDescriptorGetBuffer(buf);
	HotPageBucket *bucket;
	HotPageEntry *entry;
	int			nprocs;
	bool		revoked;

	if (!HotPageIsMarked(buf))
		return false;

	HOLD_INTERRUPTS();
	revoked = HotPageUnmark(buf, &nprocs);
	if (revoked)
	{
		bucket = &buckets[bucket_number(buffer)].bucket;
		SpinLockAcquire(&bucket->lock);
		entry = find_entry(bucket, buffer);
		Assert(entry != NULL && entry->marked);

		/*
		 * For each process whose slots we read, a report must pass.  Its 64
		 * hits take about a hundred times as long as the reading did.
		 */
		entry->marked = false;
		entry->quiet_needed = MARK_HEAT + nprocs;
		bucket->last_cost = nprocs;
		bucket->revocations++;
		SpinLockRelease(&bucket->lock);
	}
	RESUME_INTERRUPTS();
	return revoked;
}

/* The buffer of an entry that says "marked", or InvalidBuffer */
static Buffer
marked_buffer(HotPageBucket *bucket, int i)
{
	Buffer		buffer;

	SpinLockAcquire(&bucket->lock);
	buffer = bucket->entries[i].marked ? bucket->entries[i].buffer : InvalidBuffer;
	SpinLockRelease(&bucket->lock);
	return buffer;
}

/*
 * When this returns, no standing pin is left that was there when it was called.
 */
void
HotPageRevokeAll(void)
{
	for (int b = 0; b < MAX_BUCKETS; b++)
	{
		for (int i = 0; i < ENTRIES_PER_BUCKET; i++)
		{
			Buffer		buffer;

			/* Wait for a process that is making the mark, or revoking it. */
			while ((buffer = marked_buffer(&buckets[b].bucket, i)) != InvalidBuffer &&
				   !HotPageRevoke(GetBufferDescriptor(buffer - 1)))
			{
				INJECTION_POINT("hot-page-revoker-ahead", NULL);
				pg_usleep(100);
			}
		}
	}
}

/*
 * The duty of taking the heat from idle buffers, or from all if the feature is off.
 */
long
HotPageCoolingStep(WritebackContext *wb_context)
{
	static TimestampTz last = 0;
	TimestampTz now = GetCurrentTimestamp();
	int64		seconds = i64abs(now - last) / USECS_PER_SEC;

	if (IS_INJECTION_POINT_ATTACHED("hot-page-no-cooling") ||
		(seconds == 0 && bufscale_hot_pages))
		return DUTY_NEXT_CYCLE;
	last = now;

	for (int b = 0; b < MAX_BUCKETS; b++)
	{
		HotPageBucket *bucket = &buckets[b].bucket;

		SpinLockAcquire(&bucket->lock);
		for (int i = 0; i < ENTRIES_PER_BUCKET; i++)
		{
			HotPageEntry *entry = &bucket->entries[i];

			/* A report since our last visit may have come at any time. */
			entry->idle = entry->idle == 0 ? 1 : Min(entry->idle + seconds, MAX_IDLE_SECONDS);
			if (entry->idle == MAX_IDLE_SECONDS || !bufscale_hot_pages)
				entry->heat = 0;
		}
		unlock_and_let_go(bucket);
	}
	return DUTY_NEXT_CYCLE;
}

/* This takes no lock, so the counts need not agree exactly. */
HotPageTotals
HotPageCounts(void)
{
	HotPageTotals totals = {0};

	for (int b = 0; b < MAX_BUCKETS; b++)
	{
		const HotPageBucket *bucket = &buckets[b].bucket;

		totals.marks += bucket->marks;
		totals.revocations += bucket->revocations;
		for (int i = 0; i < ENTRIES_PER_BUCKET; i++)
			totals.marked += bucket->entries[i].marked;
	}
	return totals;
}

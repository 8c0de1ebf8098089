/*-------------------------------------------------------------------------
 *
 * baseline.c
 *	  Lets counters appear to be reset, without changing them.
 *
 * The server steers by several of its counters: the ticks are the position of
 * a hand, and early evictions stop at a certain count.  So none may ever be set
 * back.  A reset instead stores each counter's reading as its "baseline",
 * which is subtracted from later readings.
 *
 * One reading can be a little lower than an earlier one.  Some counters are the
 * difference of two others, and some include what the reading process has yet
 * to publish.  A monitoring system takes any fall for a reset, and then reports
 * the whole count as new.  So we also remember each counter's highest reading,
 * and use that instead of a lower one.
 *
 * Counters are known by name, because the extension that reads them may be
 * replaced while the server runs.  There is no lock: every word of an entry
 * only ever grows.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/monitor/baseline.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "port/atomics.h"
#include "storage/bufscale_modules.h"
#include "storage/bufscale_monitor.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"

/* This is about three times as many as there are counters. */
#define MAX_BASELINES	128

typedef struct BufferBaseline
{
	pg_atomic_uint64 key;		/* a hash of the name; 0 if the entry is free */
	pg_atomic_uint64 highest;	/* of all readings */
	pg_atomic_uint64 baseline;	/* never above the highest reading */
} BufferBaseline;

typedef struct BufferBaselineControl
{
	pg_atomic_uint64 time;		/* a TimestampTz */
	BufferBaseline entries[MAX_BASELINES];
} BufferBaselineControl;

static BufferBaselineControl *baselines = NULL;

Size
BufferBaselineShmemSize(void)
{
	return CACHELINEALIGN(sizeof(BufferBaselineControl));
}

void
BufferBaselineShmemInit(void)
{
	bool		found;

	baselines = ShmemInitStruct("Buffer Counter Baselines",
								sizeof(BufferBaselineControl), &found);
	if (found)
		return;

	/* The counters start at zero now, also if this follows a crash. */
	pg_atomic_init_u64(&baselines->time, GetCurrentTimestamp());
	for (int i = 0; i < MAX_BASELINES; i++)
	{
		pg_atomic_init_u64(&baselines->entries[i].key, 0);
		pg_atomic_init_u64(&baselines->entries[i].highest, 0);
		pg_atomic_init_u64(&baselines->entries[i].baseline, 0);
	}
}

/* Returns a counter's entry.  A new name claims the first one that is free. */
static BufferBaseline *
get_entry(const char *name)
{
	uint64		key = hash_bytes_extended((const unsigned char *) name, strlen(name), 0) | 1;

	for (int i = 0; i < MAX_BASELINES; i++)
	{
		BufferBaseline *entry = &baselines->entries[i];
		uint64		owner = pg_atomic_read_u64(&entry->key);

		if (owner == 0 && pg_atomic_compare_exchange_u64(&entry->key, &owner, key))
			return entry;
		if (owner == key)
			return entry;
	}
	elog(ERROR, "no room for the baseline of counter \"%s\"", name);
	return NULL;				/* keep compiler quiet */
}

/*
 * Returns how far a counter has grown since the last reset.  Only a reset makes
 * the answer smaller than an earlier one.
 */
uint64
BufferBaselineSubtract(const char *name, uint64 reading)
{
	BufferBaseline *entry = get_entry(name);
	uint64		baseline = pg_atomic_read_u64(&entry->baseline);
	uint64		highest;

	/*
	 * Pairs with the barrier of the first advance in BufferBaselineSet(): if
	 * we have seen a baseline, we see a highest reading that is no lower.
	 */
	pg_read_barrier();
	highest = pg_atomic_monotonic_advance_u64(&entry->highest, reading);

	Assert(highest >= baseline);
	return highest - baseline;
}

/*
 * Reset one counter.
 */
void
BufferBaselineSet(const char *name, uint64 reading)
{
	BufferBaseline *entry = get_entry(name);
	uint64		highest = pg_atomic_monotonic_advance_u64(&entry->highest, reading);

	pg_atomic_monotonic_advance_u64(&entry->baseline, highest);
}

/*
 * Returns when the counters were last reset, or else when they began.
 */
TimestampTz
BufferBaselineTime(void)
{
	return (TimestampTz) pg_atomic_read_membarrier_u64(&baselines->time);
}

/*
 * Note that a reset begins or ends.  The barrier pairs with that of the reader.
 */
void
BufferBaselineSetTime(void)
{
	pg_atomic_write_membarrier_u64(&baselines->time, GetCurrentTimestamp());
}

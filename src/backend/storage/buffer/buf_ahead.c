/*-------------------------------------------------------------------------
 *
 * buf_ahead.c
 *	  Prefetches the cache lines that a buffer miss is about to need.
 *
 * Every read copies a page through the CPU's caches, so a process that misses
 * often finds little of the buffer manager's memory there.  It would wait in
 * turn for the hints, the exact table and the BufferEvict lock, then for the
 * victim's descriptor, and for both tables again to delete the victim's entry.
 * Here we guess those addresses early, so that the waits overlap each other or
 * the read.
 *
 * These are only guesses.  We read descriptors with no lock, and do nothing
 * with what we see but prefetch.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/buf_ahead.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "port/pg_prefetch.h"
#include "storage/buf_ahead.h"
#include "storage/buf_clock.h"
#include "storage/buf_evict.h"
#include "storage/buf_ghost.h"
#include "storage/buf_hash.h"
#include "storage/buf_hotcold.h"
#include "storage/buf_lookup.h"
#include "storage/buf_relscan.h"

/* Enough to get down an index and into the heap, from one miss to the next */
#define LOOKUPS_AFTER_MISS	8

/*
 * Under a high miss rate the clock inspects about two buffers per victim.  We
 * look for the next victim among this many, and fetch as many descriptors
 * again for the next time that we look.
 */
#define VICTIM_HORIZON		3

/* Hot buffers are not inspected.  We look past this many ticks' worth. */
#define TICK_HORIZON		32

int			BufferAheadLookups = 0;

/* The hash of the page that we expect to evict next; 0 for no idea */
static uint32 victim_hash = 0;

/* Fetch a tag's place in both tables, and among the ghosts. */
static void
prefetch_entry(uint32 hashcode)
{
	pg_prefetch_line(BufferHintsBucket(&BufferLookupHints, hashcode));
	BufTablePrefetch(hashcode);
	pg_prefetch_line(BufferGhostPlaceOf(hashcode));
}

/*
 * Fetch what it takes to learn that a page is absent, and to enter it.
 */
void
BufferAheadPage(uint32 hashcode)
{
	prefetch_entry(hashcode);
	BufferEvictPrefetch(hashcode);
}

/*
 * Fetch what it takes to delete a buffer's page.
 */
void
BufferAheadDelete(const BufferDesc *buf)
{
	prefetch_entry(BufferTagHash(&buf->tag));
}

/*
 * A page has no hint.  The lines that we asked for have arrived meanwhile, so
 * fetch the entries that they point to.
 */
void
BufferAheadBeforeMiss(uint32 hashcode)
{
	if (BufferAheadLookups == 0)
		return;

	BufTablePrefetchEntries(hashcode, true);
	if (victim_hash != 0)
		BufTablePrefetchEntries(victim_hash, false);
	victim_hash = 0;
}

static void
prefetch_next_victim(void)
{
	int			count;
	int			first = BufferClockUpcoming(&count);
	int			end = first + Min(count, TICK_HORIZON);
	int			seen = 0;
	bool		found = false;

	for (int buf_id = first; buf_id < end && seen < 2 * VICTIM_HORIZON; buf_id++)
	{
		BufferDesc *buf = GetBufferDescriptor(buf_id);

		if (BufferHotColdIsOn())
		{
			int			shadow = BufferHotColdShadow(&BufferClaims[BUFFER_MAIN_HAND], buf_id);

			if (!found && BufferClasses[shadow] == BUFFER_NEW)
				pg_prefetch_line(GetBufferDescriptor(shadow));
			if (BufferClasses[buf_id] == BUFFER_HOT)
				continue;
		}

		if (seen++ >= VICTIM_HORIZON || found)
			pg_prefetch_line(buf);
		else if (BufferIsDue(buf_id, pg_atomic_read_u32(&buf->state)))
		{
			victim_hash = BufferTagHash(&buf->tag);
			prefetch_entry(victim_hash);
			BufferRelScanPrefetch(buf_id);
			found = true;
		}
	}
}

/*
 * The caller has pinned buf and entered a page for it, and will now read that.
 */
void
BufferAheadAfterMiss(const BufferDesc *buf, BufferAccessStrategy strategy)
{
	/* The end of the read signals this. */
	pg_prefetch_line(BufferDescriptorGetIOCV(buf));

	BufferAheadLookups = LOOKUPS_AFTER_MISS;

	if (strategy == NULL)
		prefetch_next_victim();
	else
	{
		/* A ring means a scan, which will want the next block. */
		BufferTag	next = buf->tag;

		next.blockNum++;
		BufferAheadPage(BufferTagHash(&next));
	}
}

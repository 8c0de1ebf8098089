/*-------------------------------------------------------------------------
 *
 * miss_prefetch.c
 *	  Prefetches the cache lines that a buffer miss is about to need.
 *
 * Every read copies a page through the CPU's caches, so a process that misses
 * often finds little of the buffer manager's memory there.  It would wait in
 * turn for the hints, the exact table and the miss lock, then for the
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
 *	  src/backend/storage/buffer/bufscale/prefetch/miss_prefetch.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/bufscale_lookup.h"
#include "storage/bufscale_policy.h"
#include "storage/bufscale_prefetch.h"

/* Enough to get down an index and into the heap, from one miss to the next */
#define LOOKUPS_AFTER_MISS	8

int			BufferPrefetchLookupsLeft = 0;

/* The hash of the page that we expect to evict next; 0 for no idea */
static uint32 victim_hash = 0;

/*
 * Fetch what it takes to learn that a page is absent, and to enter it.
 */
void
BufferPrefetchForMiss(uint32 hashcode)
{
	BufferLookupPrefetchEntry(hashcode);
	BufferMissLockPrefetch(hashcode);
}

/*
 * A page has no hint.  The lines that we asked for have arrived meanwhile, so
 * fetch the entries that they point to.
 */
void
BufferPrefetchBeforeMiss(uint32 hashcode)
{
	if (BufferPrefetchLookupsLeft == 0)
		return;

	hash_prefetch_entry(BufferLookupTable, hashcode);
	if (victim_hash != 0)
		hash_prefetch_entry(BufferLookupTable, victim_hash);

	if (BufferPolicyInForce()->prefetch_page != NULL)
		BufferPolicyInForce()->prefetch_page(hashcode);

	victim_hash = 0;
}

static void
prefetch_next_victim(void)
{
	const BufferPolicy *policy = BufferPolicyInForce();
	int			buf_id = policy->guess_victim();

	if (buf_id < 0)
		return;

	victim_hash = BufferTagHash(&GetBufferDescriptor(buf_id)->tag);
	BufferLookupPrefetchEntry(victim_hash);
	BufferRelScanPrefetch(buf_id);
	if (policy->prefetch_page != NULL)
		policy->prefetch_page(victim_hash);
}

/*
 * The caller has pinned buf and entered a page for it, and will now read that.
 */
void
BufferPrefetchAfterMiss(const BufferDesc *buf, BufferAccessStrategy strategy)
{
	if (!bufscale_prefetch)
		return;

	/* The end of the read signals this. */
	pg_prefetch_line(BufferDescriptorGetIOCV(buf));

	BufferPrefetchLookupsLeft = LOOKUPS_AFTER_MISS;

	if (strategy == NULL)
		prefetch_next_victim();
	else
	{
		/* A ring means a scan, which will want the next block. */
		BufferTag	next = buf->tag;

		next.blockNum++;
		BufferPrefetchForMiss(BufferTagHash(&next));
	}
}

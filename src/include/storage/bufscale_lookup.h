/*-------------------------------------------------------------------------
 *
 * bufscale_lookup.h
 *	  Finding pages in the pool.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_lookup.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_LOOKUP_H
#define BUFSCALE_LOOKUP_H

#include "port/pg_prefetch.h"
#include "storage/buf_hash.h"
#include "storage/buf_hints.h"
#include "storage/buf_internals.h"
#include "utils/hash_freelist.h"
#include "utils/injection_point.h"

/* ----------------
 * miss_locks.c
 * ----------------
 */

extern int	BufferMissLockAcquire(BufferTag *tag, uint32 hashcode, LWLock **held);
extern void BufferMissLockCollided(LWLock *held);
extern void BufferMissLockPrefetch(uint32 hashcode);

/* Release the lock that BufferMissLockAcquire() took, if it took one. */
static inline void
BufferMissLockRelease(LWLock *held)
{
	if (held != NULL)
		LWLockRelease(held);
}

/* ----------------
 * hint_lookup.c, which explains the steps that are numbered here
 * ----------------
 */

/*
 * Attempts at a pin before we take the locked path.  That path makes the same
 * attempts and takes a lock as well, so on a busy buffer giving up early would
 * only make matters worse.
 */
#define BUFFER_LOOKUP_PIN_ATTEMPTS	100

extern PGDLLIMPORT bool bufscale_lockfree_lookup;
extern PGDLLIMPORT BufferHints BufferLookupHints;

extern void BufferLookupEntered(uint32 hashcode, int buf_id);
extern void BufferLookupRemoved(uint32 hashcode);
extern void BufferLookupFound(uint32 hashcode, int buf_id);

/* The exact table, which belongs to buf_table.c.  We only prefetch from it. */
extern PGDLLIMPORT HTAB *BufferLookupTable;

/* Start fetching a page's place in both tables.  No lock is needed. */
static inline void
BufferLookupPrefetchEntry(uint32 hashcode)
{
	pg_prefetch_line(BufferHintsBucket(&BufferLookupHints, hashcode));
	hash_prefetch(BufferLookupTable, hashcode);
}

/*
 * The buffers that this process last prefetched, by buf_id modulo the size.  The
 * CPU's caches hold the much-read lines of about so many pages.
 */
#define BUFFER_LOOKUP_RECENT	2048
extern PGDLLIMPORT int BufferLookupRecent[BUFFER_LOOKUP_RECENT];

/* Fetch 256 bytes, as lines of 64. */
static pg_always_inline void
buffer_prefetch_256(const char *address)
{
	pg_prefetch_line(address);
	pg_prefetch_line(address + 64);
	pg_prefetch_line(address + 128);
	pg_prefetch_line(address + 192);
}

/*
 * In a large pool, the descriptor and the page are each a cache miss and a TLB
 * miss.  Start on the page now, so that they overlap; after the pin and the
 * content lock, which are barriers, it would be too late.
 *
 * Every reader wants the header, and most go on to the line pointers after it;
 * a binary search would miss on them one at a time.  The first kilobyte has
 * nearly all of a heap page's and most of an index page's.  Beyond that, what
 * large pools gain, pages that are cached anyway lose.  An index also wants
 * the special space at the other end, which lies in another 4kB memory page.
 *
 * We leave alone a page that we have seen lately.  Either it is in our cache,
 * or others keep writing it, and then we would be taking its lines
 * away from the holder of the content lock.
 */
static pg_always_inline void
BufferLookupPrefetch(int buf_id)
{
	const char *page = BufferBlocks + (Size) buf_id * BLCKSZ;
	int		   *recent = &BufferLookupRecent[(uint32) buf_id % BUFFER_LOOKUP_RECENT];

	if (*recent == buf_id || !bufscale_prefetch)
		return;
	*recent = buf_id;

	/* Spelled out, since compilers would not unroll a loop. */
	buffer_prefetch_256(page);
	buffer_prefetch_256(page + 256);
	buffer_prefetch_256(page + 512);
	buffer_prefetch_256(page + 768);
	pg_prefetch_line(page + BLCKSZ - 1);
}

/*
 * Steps 1 and 2: return a buffer that seemed to hold the page a moment ago, or
 * NULL.  Neither answer can be relied on.
 *
 * Pass will_read if you mean to look at the page.
 */
static pg_always_inline BufferDesc *
BufferLookupCandidate(const BufferTag *tag, uint32 hashcode, bool will_read)
{
	BufferHintSearch search;
	int			buf_id;

	if (unlikely(!bufscale_lockfree_lookup))
		return NULL;

	search = BufferHintsSearch(&BufferLookupHints, hashcode);
	while ((buf_id = BufferHintsNext(&BufferLookupHints, &search)) >= 0)
	{
		BufferDesc *buf = GetBufferDescriptor(buf_id);

		if (will_read)
			BufferLookupPrefetch(buf_id);
		if (likely(BufferTagsEqual(&buf->tag, tag)))
			return buf;
	}
	return NULL;
}

/*
 * Step 3: add to the shared reference count, if the buffer is valid, and count
 * the use as PinBuffer() would.  The caller does the private bookkeeping.
 */
static pg_always_inline bool
BufferLookupTryPin(BufferDesc *buf, BufferAccessStrategy strategy)
{
	uint32		max_usage = strategy == NULL ? BM_MAX_USAGE_COUNT : 1;
	uint32		state = pg_atomic_read_u32(&buf->state);

	for (int i = 0; i < BUFFER_LOOKUP_PIN_ATTEMPTS; i++)
	{
		uint32		pinned = state + BUF_REFCOUNT_ONE;

		/* ONLY VALID.  The holder of the header lock would undo our write. */
		if (unlikely((state & (BM_VALID | BM_LOCKED)) != BM_VALID))
			break;

		if (BUF_STATE_GET_USAGECOUNT(state) < max_usage)
			pinned += BUF_USAGECOUNT_ONE;

		INJECTION_POINT("buffer-lookup-before-pin", NULL);

		/* A full barrier; see TAG BEFORE VALID for its partner. */
		if (likely(pg_atomic_compare_exchange_u32(&buf->state, &state, pinned)))
			return true;
	}
	return false;
}

/* ----------------
 * passes.c
 * ----------------
 */

/*
 * A loop from first to end - 1 that must find every page of some kind.  The body
 * must not leave it early, except by an error.
 */
#define foreach_in_pass(var, first, end) \
	for (BufferPassBegin(), (var) = (first); (var) < (end) || BufferPassEnd(); (var)++)

extern void BufferPassBegin(void);
extern bool BufferPassEnd(void);
extern bool BufferPassesTryExclude(void);
extern void BufferPassesAdmit(void);

/* ----------------
 * buf_table.c, on behalf of this feature
 * ----------------
 */

extern void BufTableMove(BufferTag *tagPtr, uint32 hashcode, int buf_id);

/* ----------------
 * fingerprints.c
 * ----------------
 */

/* Flags for BufferRelScanBegin() */
#define RELSCAN_NO_LOADERS	0x01	/* nobody can be loading their pages */
#define RELSCAN_WILL_UNMAP	0x02	/* prefetch for deleting what is found */

/* Each range costs a comparison with every fingerprint in the pool. */
#define RELSCAN_MAX_RANGES	4

typedef struct BufferRelScanRange
{
	int			low;
	int			high;			/* inclusive */
} BufferRelScanRange;

/*
 * A scan of the pool.  It lives on the stack, so it may run in a critical section.
 * With RELSCAN_NO_LOADERS it is a pass, and must run to its end or to an error.
 */
typedef struct BufferRelScan
{
	SMgrRelation *rels;
	int			nrels;
	int			flags;
	int			next;			/* first buffer not yet considered */

	/* The relations' fingerprints: roughly, as ranges, and as a bitmap */
	int			nranges;
	BufferRelScanRange ranges[RELSCAN_MAX_RANGES];
	uint8		wanted[(PG_UINT16_MAX + 1) / BITS_PER_BYTE];
} BufferRelScan;

/* By buffer id; 0 if the buffer has never held a page */
extern PGDLLIMPORT uint16 *BufferRelFingerprints;

extern void BufferRelScanEntered(const BufferTag *tag, int buf_id);
extern void BufferRelScanBegin(BufferRelScan *scan, SMgrRelation *rels,
							   int nrels, int flags);
extern void BufferRelScanAdd(BufferRelScan *scan, Oid database,
							 RelFileNumber number);
extern int	BufferRelScanNext(BufferRelScan *scan);

/* Fetch the line that entering a page for this buffer will touch. */
static inline void
BufferRelScanPrefetch(int buf_id)
{
	pg_prefetch_line(&BufferRelFingerprints[buf_id]);
}

#endif							/* BUFSCALE_LOOKUP_H */

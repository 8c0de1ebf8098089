/*-------------------------------------------------------------------------
 *
 * buf_lookup.h
 *	  Finding and pinning a page without its mapping lock.
 *
 * buf_lookup.c explains the protocol, whose steps are numbered here.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/buf_lookup.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUF_LOOKUP_H
#define BUF_LOOKUP_H

#include "storage/buf_hints.h"
#include "storage/buf_internals.h"
#include "storage/bufscale.h"
#include "utils/injection_point.h"

/*
 * Attempts at a pin before we take the locked path.  That path makes the same
 * attempts and takes a lock as well, so on a busy buffer giving up early would
 * only make matters worse.
 */
#define BUFFER_LOOKUP_PIN_ATTEMPTS	100

extern PGDLLIMPORT BufferHints BufferLookupHints;

extern Size BufferLookupShmemSize(void);
extern void BufferLookupShmemInit(void);
extern void BufferLookupEntered(uint32 hashcode, int buf_id);
extern void BufferLookupRemoved(uint32 hashcode);
extern void BufferLookupFound(uint32 hashcode, int buf_id);
extern uint64 BufferLookupHintsRestored(void);

#if defined(__GNUC__)
#define buffer_prefetch(address)	__builtin_prefetch(address)
#else
#define buffer_prefetch(address)	((void) (address))
#endif

/*
 * In a large pool, the descriptor and the page are each a cache miss and a TLB
 * miss.  Start on the page now, so that they overlap; after the pin and the
 * content lock, which are barriers, it would be too late.
 *
 * Every reader wants the header, and an index wants the special space at the
 * other end, which also lies in another 4kB memory page.
 */
static pg_always_inline void
BufferLookupPrefetch(int buf_id)
{
	const char *page = BufferBlocks + (Size) buf_id * BLCKSZ;

	buffer_prefetch(page);
	buffer_prefetch(page + BLCKSZ - 1);
}

/*
 * Steps 1 and 2: return a buffer that seemed to hold the page a moment ago, or
 * NULL.  Neither answer can be relied on.
 */
static pg_always_inline BufferDesc *
BufferLookupCandidate(const BufferTag *tag, uint32 hashcode)
{
	BufferHintSearch search;
	int			buf_id;

	if (unlikely(!bufscale_lockfree_lookup))
		return NULL;

	search = BufferHintsSearch(&BufferLookupHints, hashcode);
	while ((buf_id = BufferHintsNext(&BufferLookupHints, &search)) >= 0)
	{
		BufferDesc *buf = GetBufferDescriptor(buf_id);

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

#endif							/* BUF_LOOKUP_H */

/*-------------------------------------------------------------------------
 *
 * bufscale_events.h
 *	  What PostgreSQL's buffer manager tells bufscale, and asks of it.
 *
 * This is the only header of bufscale that bufmgr.c and freelist.c include.
 * Each function here passes an event on to the layers that want to know, so
 * that the callers need not know which those are.  Where only one layer has a part, as
 * in a lookup, they call it directly.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_events.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_EVENTS_H
#define BUFSCALE_EVENTS_H

#include "storage/bufscale_advice.h"
#include "storage/bufscale_feeding.h"
#include "storage/bufscale_hotpage.h"
#include "storage/bufscale_keep.h"
#include "storage/bufscale_lookup.h"
#include "storage/bufscale_numa.h"
#include "storage/bufscale_policy.h"
#include "storage/bufscale_pool.h"
#include "storage/bufscale_prefetch.h"
#include "storage/bufscale_readahead.h"
#include "storage/bufscale_registry.h"
#include "storage/bufscale_resize.h"
#include "storage/bufscale_victim.h"
#include "storage/bufscale_warm.h"

/* A page is about to be looked up.  This costs two branches while all hit. */
static inline void
BufscalePageWanted(const BufferTag *tag, uint32 hashcode, BufferAccessStrategy strategy)
{
	BufferAdvicePageWanted(tag, strategy);
	if (unlikely(BufferPrefetchLookupsLeft > 0))
	{
		BufferPrefetchLookupsLeft--;
		BufferPrefetchForMiss(hashcode);
	}
}

/* The hints did not lead to the page, so it is probably not in the pool. */
static inline void
BufscalePageNotHinted(uint32 hashcode)
{
	BufferPrefetchBeforeMiss(hashcode);
}

/*
 * A buffer is needed, and the caller's ring, if any, has none to offer.  Returns
 * an unpinned one with its header locked and its state in *buf_state, or NULL.
 * The allocation is counted, so that the background writer can estimate the
 * demand.
 */
static inline BufferDesc *
BufscaleGetBuffer(BufferAccessStrategy strategy, uint32 *buf_state)
{
	BufferDesc *buf = BufferFreeListGet(buf_state);

	if (buf == NULL)
		buf = VictimQueuesGet(strategy, buf_state);
	if (buf == NULL)
		buf = BufferSearchVictim(buf_state);
	return buf;
}

/* A page is leaving its buffer, for any reason.  The header is locked. */
static inline void
BufscalePageLeaving(BufferDesc *buf)
{
	Assert(pg_atomic_read_u32(&buf->state) & BM_LOCKED);
	Assert(!HotPageIsMarked(buf));

	if (unlikely(BufferKeep->active))
		BufferKeepForget(buf);
}

/*
 * A page has left its buffer to make room, or on request, and not because it was
 * dropped.  The caller has the buffer pinned, and holds no spinlock.
 */
static inline void
BufscalePageEvicted(BufferDesc *buf, uint32 hashcode)
{
	Assert(BUF_STATE_GET_REFCOUNT(pg_atomic_read_u32(&buf->state)) > 0);

	BufferPoliciesPageEvicted(buf->buf_id, hashcode);
}

/*
 * A page has come into a buffer.  The caller has that pinned, has released the
 * mapping lock, and will now read the page, unless it is extending the relation.
 */
static inline void
BufscalePageCameIn(BufferDesc *buf, uint32 hashcode,
				   BufferAccessStrategy strategy, bool extending)
{
	Assert(BUF_STATE_GET_REFCOUNT(pg_atomic_read_u32(&buf->state)) > 0);
	Assert(!LWLockHeldByMe(BufMappingPartitionLock(hashcode)));

	if (unlikely(BufferKeep->active))
		BufferKeepPageCameIn(buf);
	BufferPoliciesPageCameIn(buf->buf_id, hashcode, strategy != NULL, extending);
	if (!extending)
		BufferPrefetchAfterMiss(buf, strategy);
	BufferAdvicePageCameIn(&buf->tag, strategy, extending);
	if (!extending)
		BufferWarmPageMissed(&buf->tag);
}

/* This process is exiting. */
static inline void
BufscaleProcessExits(void)
{
	BufferPoliciesFlush();
	HotPageProcessExits();
	BufferSampleFlush();
}

#endif							/* BUFSCALE_EVENTS_H */

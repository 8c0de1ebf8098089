/*-------------------------------------------------------------------------
 *
 * bufscale_hotpage.h
 *	  Reading very hot pages without writing to their descriptors.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_hotpage.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_HOTPAGE_H
#define BUFSCALE_HOTPAGE_H

#include "storage/buf_internals.h"

/* ----------------
 * hotpage_holds.c, which defines the terms
 * ----------------
 */

/* The mark is a bit of the content lock's state that lwlock.c does not use. */
#define LW_FLAG_HOT_PAGE		((uint32) 1 << 28)

/* What we know of the other bits; lwlock.c asserts that it is true. */
#define HOT_PAGE_LW_SHARED		1
#define HOT_PAGE_LW_WANTED		((uint32) 1 << 31 | (MAX_BACKENDS + 1))

typedef enum HotPageHold
{
	HOT_PAGE_PIN,
	HOT_PAGE_LOCK,
	NUM_HOT_PAGE_HOLDS
} HotPageHold;

/* How many records of each kind this process has yet to erase */
extern PGDLLIMPORT int HotPageRecords[NUM_HOT_PAGE_HOLDS];

extern void HotPageProcessExits(void);
extern bool HotPageRecordPin(BufferDesc *buf);
extern bool HotPageErasePin(BufferDesc *buf);
extern bool HotPageShareLock(LWLock *lock);
extern bool HotPageEraseLock(LWLock *lock);
extern void HotPageCountLock(LWLock *lock);

/* Unless the caller has a record, this may be out of date at once. */
static inline bool
HotPageIsMarked(BufferDesc *buf)
{
	return (pg_atomic_read_u32(&buf->content_lock.state) & LW_FLAG_HOT_PAGE) != 0;
}

/* The descriptor of a lock that is known to be a content lock */
static inline BufferDesc *
HotPageOfLock(LWLock *lock)
{
	Assert(lock->tranche == LWTRANCHE_BUFFER_CONTENT);
	return (BufferDesc *) ((char *) lock - offsetof(BufferDesc, content_lock));
}

/* ----------------
 * hotpage_heat.c
 * ----------------
 */

/* Hits that this process lets pass before it reports one */
extern PGDLLIMPORT int HotPageHitsToSkip;

extern void HotPageReport(BufferDesc *buf);
extern bool HotPageRevoke(BufferDesc *buf);
extern void HotPageRevokeAll(void);

/* A lookup has found its page in this buffer, and pinned it. */
static inline void
HotPageHit(BufferDesc *buf)
{
	if (unlikely(--HotPageHitsToSkip < 0))
		HotPageReport(buf);
}

/* ----------------
 * bufmgr.c, on behalf of this feature
 * ----------------
 */

extern void WakePinCountWaiter(BufferDesc *buf);

#endif							/* BUFSCALE_HOTPAGE_H */

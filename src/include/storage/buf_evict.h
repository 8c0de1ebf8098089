/*-------------------------------------------------------------------------
 *
 * buf_evict.h
 *	  BufferEvict locks: one victim for many backends that miss one page.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/buf_evict.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUF_EVICT_H
#define BUF_EVICT_H

#include "storage/buf_internals.h"

extern Size BufferEvictShmemSize(void);
extern void BufferEvictShmemInit(void);
extern int	BufferEvictBegin(BufferTag *tag, uint32 hashcode, LWLock **held);
extern void BufferEvictPrefetch(uint32 hashcode);
extern void BufferEvictCounts(uint64 *waits, uint64 *found);

/* Release the lock that BufferEvictBegin() took, if it took one. */
static inline void
BufferEvictEnd(LWLock *held)
{
	if (held != NULL)
		LWLockRelease(held);
}

#endif							/* BUF_EVICT_H */

/*-------------------------------------------------------------------------
 *
 * buf_ahead.h
 *	  Prefetches the cache lines that a buffer miss is about to need.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/buf_ahead.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUF_AHEAD_H
#define BUF_AHEAD_H

#include "storage/buf_internals.h"

/* Lookups left before we stop expecting another miss */
extern PGDLLIMPORT int BufferAheadLookups;

extern void BufferAheadPage(uint32 hashcode);
extern void BufferAheadBeforeMiss(uint32 hashcode);
extern void BufferAheadDelete(const BufferDesc *buf);
extern void BufferAheadAfterMiss(const BufferDesc *buf,
								 BufferAccessStrategy strategy);

/* Call this before looking for a page.  It costs one branch while all hit. */
static inline void
BufferAheadBeforeLookup(uint32 hashcode)
{
	if (unlikely(BufferAheadLookups > 0))
	{
		BufferAheadLookups--;
		BufferAheadPage(hashcode);
	}
}

/* in buf_table.c */
extern void BufTablePrefetch(uint32 hashcode);
extern void BufTablePrefetchEntries(uint32 hashcode, bool inserting);

#endif							/* BUF_AHEAD_H */

/*-------------------------------------------------------------------------
 *
 * bufscale_lookup_internal.h
 *	  For the files in lookup/, and for the settings, the views and the tests.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_lookup_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_LOOKUP_INTERNAL_H
#define BUFSCALE_LOOKUP_INTERNAL_H

#include "storage/bufscale_lookup.h"

/* ----------------
 * miss_locks.c
 * ----------------
 */

extern PGDLLIMPORT bool bufscale_evict_lock;

typedef struct BufferMissLockTotals
{
	uint64		waits;			/* times that a process slept on a miss lock */
	uint64		found;			/* times that it then needed no victim */
} BufferMissLockTotals;

extern BufferMissLockTotals BufferMissLockCounts(void);

/* ----------------
 * fingerprints.c
 * ----------------
 */

extern bool BufferRelScanIsSelective(void);

/*
 * A relation's fingerprint, which is never 0.
 *
 * The file number is deliberately not hashed.  So relations that were created
 * together, as a table and its indexes are, fall into one short range, and
 * two in one database collide only if they are a multiple of 65535 apart.
 */
static inline uint16
BufferFileFingerprint(Oid database, RelFileNumber number)
{
	return 1 + ((uint64) murmurhash32(database) + number) % PG_UINT16_MAX;
}

static inline uint16
BufferRelFingerprint(RelFileLocator rlocator)
{
	return BufferFileFingerprint(rlocator.dbOid, rlocator.relNumber);
}

#endif							/* BUFSCALE_LOOKUP_INTERNAL_H */

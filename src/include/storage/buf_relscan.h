/*-------------------------------------------------------------------------
 *
 * buf_relscan.h
 *	  Finds the buffers of relations without reading every descriptor.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/buf_relscan.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUF_RELSCAN_H
#define BUF_RELSCAN_H

#include "common/hashfn.h"
#include "port/pg_prefetch.h"
#include "storage/buf_internals.h"
#include "storage/smgr.h"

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
 * A pass over the pool.  It lives on the stack and holds no resources, so it
 * may run in a critical section, and be abandoned at any time.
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

extern Size BufferRelScanShmemSize(void);
extern void BufferRelScanShmemInit(void);

extern void BufferRelScanEntered(const BufferTag *tag, int buf_id);
extern bool BufferRelScanIsSelective(void);

extern void BufferRelScanBegin(BufferRelScan *scan, SMgrRelation *rels,
							   int nrels, int flags);
extern int	BufferRelScanNext(BufferRelScan *scan);

/*
 * A relation's fingerprint, which is never 0.
 *
 * The file number is deliberately not hashed.  So relations that were created
 * together, as a table and its indexes are, fall into one short range, and
 * two in one directory collide only if they are a multiple of 65535 apart.
 */
static inline uint16
BufferRelFingerprint(RelFileLocator rlocator)
{
	uint64		directory = ((uint64) rlocator.spcOid << 32) | rlocator.dbOid;

	return 1 + ((murmurhash64(directory) >> 32) + rlocator.relNumber) % PG_UINT16_MAX;
}

/* Fetch the line that entering a page for this buffer will touch. */
static inline void
BufferRelScanPrefetch(int buf_id)
{
	pg_prefetch_line(&BufferRelFingerprints[buf_id]);
}

#endif							/* BUF_RELSCAN_H */

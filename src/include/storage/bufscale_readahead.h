/*-------------------------------------------------------------------------
 *
 * bufscale_readahead.h
 *	  Starts reads from the disk before their pages are needed.
 *
 * Nothing here brings a page into the pool, counts a use of one, or reports a
 * page that is missing or damaged.  So a caller may name any block.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_readahead.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_READAHEAD_H
#define BUFSCALE_READAHEAD_H

#include "storage/aio_types.h"
#include "storage/buf_internals.h"
#include "utils/rel.h"

/* ----------------
 * disk_waits.c, which explains credit
 * ----------------
 */

/* What things cost.  The unit is about the time of a look into the pool. */
#define READ_AHEAD_LOOK_COST	1
#define READ_AHEAD_SEARCH_COST	4	/* of a plan, or of an index */
#define READ_AHEAD_CALL_COST	8	/* a system call for a cached page */

#define READ_AHEAD_ACCOUNTS		256

extern PGDLLIMPORT bool bufscale_debug_read_ahead;

/* Relations whose file numbers collide share an account. */
extern PGDLLIMPORT int16 ReadAheadAccounts[READ_AHEAD_ACCOUNTS];

/* How often this process has waited for the disk; it may wrap around */
extern PGDLLIMPORT uint32 ReadAheadWaits;

static inline int
ReadAheadCredit(Relation rel)
{
	return ReadAheadAccounts[rel->rd_locator.relNumber % READ_AHEAD_ACCOUNTS];
}

/* Ask this first: does the relation make us wait for the disk? */
static inline bool
ReadAheadIsDue(Relation rel)
{
	return unlikely(ReadAheadCredit(rel) > 0);
}

extern void ReadAheadSpend(Relation rel, int cost);
extern ssize_t ReadAheadPerformRead(PgAioHandle *ioh, const struct iovec *iov);
extern bool ReadAheadIsCached(Oid tablespace, int fd, off_t offset);

/* ----------------
 * read_hints.c
 * ----------------
 */

/* The greatest result of ReadAheadChunk() */
#define READ_AHEAD_MAX_CHUNK	128

/* A page that was not in the pool */
typedef struct ReadAheadMiss
{
	RelFileNumber file;
	BlockNumber block;
	uint32		run;			/* so many led up to it, in ascending order */
} ReadAheadMiss;

/* Those that a scan has lately found.  It starts as zeros. */
typedef struct ReadAheadHistory
{
	ReadAheadMiss last;
	ReadAheadMiss pages[64];
} ReadAheadHistory;

/*
 * How many pages a scan may read ahead that it is not sure to need.  It has found
 * so many missing, those ahead included.  The pages that its first demand explains
 * are no sign that it will go on.  At worst it reads a third more than it needs.
 */
static inline int64
ReadAheadRisk(int64 missing, int64 explained)
{
	return Max(missing - explained, 0) / 4;
}

extern int	ReadAheadChunk(Relation rel);
extern bool ReadAheadPage(ReadAheadHistory *history, Relation rel,
						  BlockNumber block, bool hint);
extern bool ReadAheadSeemsAllVisible(Relation heap, BlockNumber block);

/* ----------------
 * page_copies.c
 * ----------------
 */

extern void ReadAheadBeforeWrite(const RelFileLocator *locator, BlockNumber block);
extern bool ReadAheadCopyPage(Relation rel, BlockNumber block, Page copy);

/* ----------------
 * bufmgr.c, on behalf of this feature
 * ----------------
 */

extern bool PinBufferQuietly(Buffer buffer, Relation rel, BlockNumber block);

#endif							/* BUFSCALE_READAHEAD_H */

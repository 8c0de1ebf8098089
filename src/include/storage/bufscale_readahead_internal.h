/*-------------------------------------------------------------------------
 *
 * bufscale_readahead_internal.h
 *	  For the files in readahead/, and for the settings, the views and the tests.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_readahead_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_READAHEAD_INTERNAL_H
#define BUFSCALE_READAHEAD_INTERNAL_H

#include "storage/buf_internals.h"
#include "storage/bufscale_readahead.h"
#include "storage/fd.h"

/* ----------------
 * disk_waits.c, which explains credit
 * ----------------
 */

/* GUC variables */
extern PGDLLIMPORT bool bufscale_read_ahead;

extern void assign_read_ahead(bool newval, void *extra);
extern void assign_debug_read_ahead(bool newval, void *extra);

typedef struct ReadAheadTotals
{
	uint64		hints;			/* read hints that were given */
	uint64		waits;			/* reads that waited for the disk */
} ReadAheadTotals;

extern ReadAheadTotals ReadAheadCounts(void);
extern void ReadAheadHintGiven(Relation rel, File file, off_t offset);
extern ssize_t ReadAheadReadPage(const RelFileLocator *locator, int fd, void *page,
								 off_t offset);

/* ----------------
 * read_hints.c
 * ----------------
 */

extern Buffer ReadAheadFindBuffer(Relation rel, ForkNumber fork, BlockNumber block);
extern File ReadAheadFindFile(Relation rel, BlockNumber block, off_t *offset);

#endif							/* BUFSCALE_READAHEAD_INTERNAL_H */

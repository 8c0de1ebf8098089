/*-------------------------------------------------------------------------
 *
 * bufscale_victim_internal.h
 *	  For the files in victim/, and for the settings, the views and the tests.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_victim_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_VICTIM_INTERNAL_H
#define BUFSCALE_VICTIM_INTERNAL_H

#include "port/atomics.h"
#include "storage/bufscale_victim.h"

/* ----------------
 * search.c
 * ----------------
 */

/* Counters for monitoring, which an ordinary search only reads */
typedef struct BufferSearchStats
{
	pg_atomic_uint64 cut_short; /* searches that reached the limit */
	pg_atomic_uint64 pool_searches; /* those that went over the whole pool */
	pg_atomic_uint32 longest;	/* the most that one has inspected */
} BufferSearchStats;

extern PGDLLIMPORT BufferSearchStats *BufferSearches;

#endif							/* BUFSCALE_VICTIM_INTERNAL_H */

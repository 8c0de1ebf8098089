/*-------------------------------------------------------------------------
 *
 * bufscale_prefetch.h
 *	  Fetching memory into the CPU's caches before it is needed.
 *
 * Nothing here has any effect but on speed.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_prefetch.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_PREFETCH_H
#define BUFSCALE_PREFETCH_H

#include "storage/buf_internals.h"

/* ----------------
 * miss_prefetch.c
 * ----------------
 */

/* Lookups left before we stop expecting another miss */
extern PGDLLIMPORT int BufferPrefetchLookupsLeft;

extern void BufferPrefetchForMiss(uint32 hashcode);
extern void BufferPrefetchBeforeMiss(uint32 hashcode);
extern void BufferPrefetchAfterMiss(const BufferDesc *buf,
									BufferAccessStrategy strategy);

#endif							/* BUFSCALE_PREFETCH_H */

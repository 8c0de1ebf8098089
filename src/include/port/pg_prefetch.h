/*-------------------------------------------------------------------------
 *
 * pg_prefetch.h
 *	  Asking the CPU to fetch a cache line ahead of its use.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/port/pg_prefetch.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef PG_PREFETCH_H
#define PG_PREFETCH_H

/* GUC variable.  Test it once for a group of prefetches. */
extern PGDLLIMPORT bool bufscale_prefetch;

/* This cannot fault, and has no effect other than on speed. */
#if defined(__GNUC__)
#define pg_prefetch_line(address)	__builtin_prefetch(address)
#else
#define pg_prefetch_line(address)	((void) (address))
#endif

#endif							/* PG_PREFETCH_H */

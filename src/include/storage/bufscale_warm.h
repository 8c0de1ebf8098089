/*-------------------------------------------------------------------------
 *
 * bufscale_warm.h
 *	  Bringing a list of pages into the kernel's cache.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_warm.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_WARM_H
#define BUFSCALE_WARM_H

#include "storage/buf_internals.h"

/*
 * There is no lock.  If several processes warm at once, they overwrite each
 * other's progress, and all else here only sets their pace.
 */
typedef struct BufferWarmStatus
{
	volatile bool wants_miss;	/* is the next miss to be noted here? */
	BufferTag	miss;

	/* The latest warming's number of pages, and how far it has come */
	volatile int pages;
	volatile int pages_done;

	bool		start_done;		/* has the saved list been dealt with? */
} BufferWarmStatus;

extern PGDLLIMPORT BufferWarmStatus *BufferWarm;

/* A query is about to read a page into the pool. */
static inline void
BufferWarmPageMissed(const BufferTag *tag)
{
	if (unlikely(BufferWarm->wants_miss))
	{
		BufferWarm->miss = *tag;
		pg_write_barrier();		/* pairs with watch_queries() in warming.c */
		BufferWarm->wants_miss = false;
	}
}

#endif							/* BUFSCALE_WARM_H */

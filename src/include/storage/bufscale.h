/*-------------------------------------------------------------------------
 *
 * bufscale.h
 *	  The bufscale.* settings, and the way in from buf_init.c.
 *
 * See src/backend/storage/buffer/README.bufscale.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_H
#define BUFSCALE_H

/* Of the series as a whole; packages take theirs from here */
#define BUFSCALE_VERSION	"1.0"

#define MAX_BUFFER_POOL_PARTITIONS	1024

typedef enum BufscaleNumaMode
{
	BUFSCALE_NUMA_OFF,
	BUFSCALE_NUMA_ON,
	BUFSCALE_NUMA_AUTO,
} BufscaleNumaMode;

typedef enum BufscaleReplacement
{
	BUFSCALE_REPLACEMENT_CLOCK,
	BUFSCALE_REPLACEMENT_HOTCOLD,
} BufscaleReplacement;

typedef enum BufscaleFeedMode
{
	BUFSCALE_FEED_OFF,
	BUFSCALE_FEED_CLEAN,
	BUFSCALE_FEED_EVICT,
} BufscaleFeedMode;

extern PGDLLIMPORT const char BufscaleVersion[];

extern PGDLLIMPORT int bufscale_partitions;
extern PGDLLIMPORT bool bufscale_evict_lock;
extern PGDLLIMPORT int bufscale_numa;
extern PGDLLIMPORT bool bufscale_numa_pin;
extern PGDLLIMPORT bool bufscale_numa_local_alloc;
extern PGDLLIMPORT bool bufscale_lockfree_lookup;
extern PGDLLIMPORT int bufscale_replacement;
extern PGDLLIMPORT int bufscale_bgwriter_feed;
extern PGDLLIMPORT int bufscale_keep_limit;

/* in buf_modules.c */
extern Size BufscaleShmemSize(void);
extern void BufscaleShmemInit(bool early);

#endif							/* BUFSCALE_H */

/*-------------------------------------------------------------------------
 *
 * bufscale.h
 *	  The bufscale.* settings.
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

#define MAX_BUFFER_POOL_PARTITIONS	1024

typedef enum BufscaleNumaMode
{
	BUFSCALE_NUMA_OFF,
	BUFSCALE_NUMA_ON,
	BUFSCALE_NUMA_AUTO,
} BufscaleNumaMode;

extern PGDLLIMPORT int bufscale_partitions;
extern PGDLLIMPORT bool bufscale_evict_lock;
extern PGDLLIMPORT int bufscale_numa;
extern PGDLLIMPORT bool bufscale_lockfree_lookup;

#endif							/* BUFSCALE_H */

/*-------------------------------------------------------------------------
 *
 * buf_ghost.h
 *	  A lossy record of the pages that were evicted lately.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/buf_ghost.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUF_GHOST_H
#define BUF_GHOST_H

#include "port/atomics.h"

typedef enum BufferGhostKind
{
	BUFFER_GHOST_COLD,			/* evicted without having been hot */
	BUFFER_GHOST_HOT,
} BufferGhostKind;

#define NUM_BUFFER_GHOST_KINDS	(BUFFER_GHOST_HOT + 1)

/* An epoch lasts for this share of the pool, in evictions of one kind. */
#define BUFFER_GHOST_EPOCHS_PER_POOL	32

/*
 * A page's hash leads to one place, which has a word for each kind:
 *
 *	 31                        8 7        0
 *	| low 24 bits of the hash   |  epoch   |		or zero, if there is none
 */
typedef struct BufferGhostPlace
{
	pg_atomic_uint32 words[NUM_BUFFER_GHOST_KINDS];
} BufferGhostPlace;

extern PGDLLIMPORT BufferGhostPlace *BufferGhosts;
extern PGDLLIMPORT uint32 BufferGhostPlaces;

static inline BufferGhostPlace *
BufferGhostPlaceOf(uint32 hashcode)
{
	return &BufferGhosts[((uint64) hashcode * BufferGhostPlaces) >> 32];
}

extern Size BufferGhostShmemSize(void);
extern void BufferGhostShmemInit(void);
extern void BufferGhostLeave(uint32 hashcode, BufferGhostKind kind);
extern int	BufferGhostTake(uint32 hashcode, BufferGhostKind kind);

#endif							/* BUF_GHOST_H */

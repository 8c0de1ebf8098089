/*-------------------------------------------------------------------------
 *
 * buf_hotcold.h
 *	  Replacement that tells hot pages from cold ones.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/buf_hotcold.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUF_HOTCOLD_H
#define BUF_HOTCOLD_H

#include "storage/buf_clock.h"
#include "storage/bufscale.h"

/* buf_hotcold.c shows how a page moves among these.  All but one are cold. */
typedef enum BufferClass
{
	BUFFER_PLAIN,				/* unused, evicted, or filled for a ring */
	BUFFER_NEW,					/* just filled; its hits do not count yet */
	BUFFER_TRIAL,				/* a usage count above 1 will make it hot */
	BUFFER_DEMOTED,				/* was hot, and any hit will make it so again */
	BUFFER_HOT,
} BufferClass;

/* How far the shadow trails the main hand, in sixteenths of a lap */
#define BUFFER_SHADOW_SIXTEENTHS	5

/* A BufferClass for each buf_id.  With no lock, what you read is a hint. */
extern PGDLLIMPORT uint8 *BufferClasses;

static inline bool
BufferHotColdIsOn(void)
{
	return bufscale_replacement == BUFSCALE_REPLACEMENT_HOTCOLD;
}

/* The buffer under the shadow, when a hand with this claim is at buf_id */
static inline int
BufferHotColdShadow(const BufferClaim *claim, int buf_id)
{
	int			size = claim->end - claim->first;
	int			shadow = buf_id - (int) ((int64) size * BUFFER_SHADOW_SIXTEENTHS / 16);

	return shadow < claim->first ? shadow + size : shadow;
}

/* Would the main hand take an unpinned buffer with this usage count? */
static inline bool
BufferHotColdWouldEvict(BufferClass bufclass, uint32 usage)
{
	if (bufclass == BUFFER_TRIAL)
		return usage <= 1;
	return usage == 0 && bufclass != BUFFER_NEW && bufclass != BUFFER_HOT;
}

extern Size BufferHotColdShmemSize(void);
extern void BufferHotColdShmemInit(void);
extern BufferDesc *BufferHotColdSweep(BufferSearch *search);
extern void BufferHotColdEvicted(int buf_id, uint32 hashcode);
extern void BufferHotColdAdmit(int buf_id, uint32 hashcode, bool for_ring,
							   bool extending);

#endif							/* BUF_HOTCOLD_H */

/*-------------------------------------------------------------------------
 *
 * bufscale_resize.h
 *	  Using only a part of the pool, and changing how much.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_resize.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_RESIZE_H
#define BUFSCALE_RESIZE_H

#include "storage/buf_internals.h"
#include "storage/bufscale_registry.h"

/* ----------------
 * sizes.c, which explains the terms
 * ----------------
 */

/* Only sizes.c writes this, and after start-up only in the background writer. */
typedef struct BufferSizeControl
{
	volatile int in_service;	/* buffers that are not retired */
	int			untouched;		/* see BufferSizeUntouched() */

	/* A bit for each buffer, which is set while it is retired */
	uint8		retired[FLEXIBLE_ARRAY_MEMBER];
} BufferSizeControl;

extern PGDLLIMPORT BufferSizeControl *BufferSizes;

/* This is exact in the background writer, and may be stale elsewhere. */
static inline bool
BufferIsRetired(int buf_id)
{
	return (BufferSizes->retired[buf_id / BITS_PER_BYTE] >> buf_id % BITS_PER_BYTE) & 1;
}

extern int	BufferSizeMapFlags(void);
extern bool BufferSizeTouch(void *address);

/* ----------------
 * block_memory.c, which explains the steps that are numbered here
 * ----------------
 */

/* Only its own process writes a slot, which has a usual cache line to itself. */
typedef union BufferPeekSlot
{
	volatile Buffer buffer;		/* or InvalidBuffer */
	char		pad[64];
} BufferPeekSlot;

extern PGDLLIMPORT BufferPeekSlot *BufferPeekSlots;

/* Read a word of a block that is not pinned.  Returns 0 if it may be gone. */
static pg_always_inline uint32
BufferMemoryPeek(const void *address)
{
	BufferPeekSlot *slot;
	int			buf_id;
	uint32		word = 0;

	if (likely(BufferPeekSlots == NULL))
		return *(const volatile uint32 *) address;

	slot = &BufferPeekSlots[MyProcNumber];
	buf_id = (Size) ((const char *) address - BufferBlocks) / BLCKSZ;

	/* These are steps 1 to 3.  The compiler keeps volatile accesses in order. */
	slot->buffer = buf_id + 1;
	if (BufferIsActive(buf_id))
		word = *(const volatile uint32 *) address;
	slot->buffer = InvalidBuffer;

	return word;
}

extern void BufferMemoryDumpActive(void);

/* ----------------
 * bufmgr.c, on behalf of this feature
 * ----------------
 */

extern bool BgPinIdleBuffer(BufferDesc *buf, uint32 write_flags,
							WritebackContext *wb_context);
extern bool BgEmptyBuffer(BufferDesc *buf);

#endif							/* BUFSCALE_RESIZE_H */

/*-------------------------------------------------------------------------
 *
 * bufscale_pool_size.h
 *	  How much of the pool is in use, and the memory of the rest.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_pool_size.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_POOL_SIZE_H
#define BUFSCALE_POOL_SIZE_H

#include "storage/bufscale_pool.h"
#include "utils/guc.h"

/* ----------------
 * sizes.c, which explains the terms
 * ----------------
 */

typedef enum BufferSizeState
{
	BUFFER_SIZE_STEADY,
	BUFFER_SIZE_GROWING,
	BUFFER_SIZE_SHRINKING,
	BUFFER_SIZE_WAITING,		/* all that is left to retire is in use */
	BUFFER_SIZE_SHORT,			/* growing has stopped for lack of memory */
	BUFFER_SIZE_UNWRITABLE,		/* shrinking has stopped at a failed write */
} BufferSizeState;

/* There is no lock.  After start-up only the background writer writes here. */
typedef struct BufferSizeControl
{
	volatile int pin_limit;		/* one process's share of the active buffers */
	char		pad[PG_CACHE_LINE_SIZE - sizeof(int)];

	volatile int target;		/* the size that was asked for */
	volatile int in_service;	/* buffers that are not retired */
	volatile BufferSizeState state;
	volatile int pinned;		/* buffers that could not be retired yet */
	bool		adopted;		/* has a background writer been here? */
	bool		grown;			/* has a retired buffer been restored? */
	int			untouched;		/* at most so many have never had memory */

	/* For each partition, a length beyond which all buffers are retired */
	volatile int extents[MAX_BUFFER_POOL_PARTITIONS];

	/* A bit for each buffer, which is set while it is retired */
	uint8		retired[FLEXIBLE_ARRAY_MEMBER];
} BufferSizeControl;

extern PGDLLIMPORT int bufscale_pool_size;
extern PGDLLIMPORT BufferSizeControl *BufferSizes;

/* This is exact in the background writer, and a hint elsewhere. */
static inline bool
BufferIsRetired(int buf_id)
{
	return (BufferSizes->retired[buf_id / BITS_PER_BYTE] >> buf_id % BITS_PER_BYTE) & 1;
}

/* Where a buffer's block begins.  For NBuffers, that is where the last ends. */
static inline char *
BufferSizeBlock(int buf_id)
{
	return BufferBlocks + buf_id * (Size) BLCKSZ;
}

/* The answer may be out of date at once. */
static inline bool
BufferIsActive(int buf_id)
{
	const BufferPartition *part;

	if (likely(BufferPoolActiveSize() == NBuffers))
		return true;
	part = GetBufferPartition(BufferPartitionOf(buf_id));
	return buf_id - part->first < part->active;
}

extern bool check_pool_size(int *newval, void **extra, GucSource source);
extern int	BufferSizeConfigured(void);
extern void BufferSizeLogStartup(void);
extern int	BufferSizeMapFlags(void);
extern Size BufferSizeShmemSize(void);
extern void BufferSizeShmemInit(void);
extern void BufferSizeRetireAtStart(void);
extern void BufferSizeShares(int size, int *lengths);
extern void BufferSizeSetActive(const int *lengths);
extern void BufferSizeRetire(BufferDesc *buf);
extern void BufferSizeRestore(BufferDesc *buf);
extern int	BufferSizeRetiredRun(int buf_id);
extern bool BufferSizeTouch(void *address);

/* ----------------
 * block_memory.c, which explains the steps that are numbered here
 * ----------------
 */

#define BUFFER_PEEK_GRACE_MS	100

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

extern bool BufferMemoryIsReserved(void);
extern Size BufferMemoryPageSize(void);
extern Size BufferMemoryShmemSize(void);
extern void BufferMemoryShmemInit(void);
extern void BufferMemoryDumpActive(void);
extern bool BufferMemoryPeeksAreOver(void);
extern const char *BufferMemoryCommit(char *start, char *end, int64 wanted);
extern void BufferMemoryRelease(char *start, char *end);

#endif							/* BUFSCALE_POOL_SIZE_H */

/*-------------------------------------------------------------------------
 *
 * buf_freelist.h
 *	  A list of free buffers for each partition of the pool.
 *
 * Only buf_freelist.c may change these structures.  They are visible here
 * for monitoring and for tests.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/buf_freelist.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUF_FREELIST_H
#define BUF_FREELIST_H

#include "storage/buf_internals.h"

typedef struct BufferFreeList
{
	/* Guards head, nfree, and freeNext in the partition's descriptors */
	slock_t		mutex;
	int			head;			/* a buf_id, or FREENEXT_END_OF_LIST */
	int			nfree;			/* length of the list */

	/* No lock needed */
	pg_atomic_uint64 allocations;	/* buffers handed out */
} BufferFreeList;

typedef union BufferFreeListPadded
{
	BufferFreeList list;
	char		pad[PG_CACHE_LINE_SIZE];
} BufferFreeListPadded;

typedef struct BufferFreeListControl
{
	/*
	 * The number of lists that are not empty.  It changes under the lock of
	 * the list that becomes, or ceases to be, empty.  While the pool is full
	 * it is zero, and a miss reads this cache line and no list's.
	 */
	pg_atomic_uint32 nonempty;
	char		pad[PG_CACHE_LINE_SIZE - sizeof(pg_atomic_uint32)];

	BufferFreeListPadded lists[FLEXIBLE_ARRAY_MEMBER];
} BufferFreeListControl;

extern PGDLLIMPORT BufferFreeListControl *BufferFreeLists;

static inline BufferFreeList *
GetBufferFreeList(int partno)
{
	return &BufferFreeLists->lists[partno].list;
}

/* The answer may be out of date at once. */
static inline bool
BufferFreeListsAreEmpty(void)
{
	return pg_atomic_read_u32(&BufferFreeLists->nonempty) == 0;
}

extern Size BufferFreeListShmemSize(void);
extern void BufferFreeListShmemInit(void);
extern BufferDesc *BufferFreeListGet(uint32 *buf_state);
extern void BufferFreeListPut(BufferDesc *buf);

#endif							/* BUF_FREELIST_H */

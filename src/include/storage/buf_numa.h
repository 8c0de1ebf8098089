/*-------------------------------------------------------------------------
 *
 * buf_numa.h
 *	  Places the partitions of the buffer pool on NUMA nodes.
 *
 * A module with shared memory of its own calls BufferNumaPlaceArray() or
 * BufferNumaInterleave() from its init function, after BufferNumaShmemInit()
 * and before it first touches the memory.  Both may be called in any process,
 * and whether or not the pool is placed.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/buf_numa.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUF_NUMA_H
#define BUF_NUMA_H

#include "nodes/pg_list.h"
#include "storage/buf_partition.h"

struct PGShmemHeader;

/* In place of a node: spread over all that have partitions */
#define BUFFER_ALL_NODES	(-2)

/* A piece of shared memory, and where we asked the kernel to put it */
typedef struct BufferNumaRange
{
	char	   *start;
	Size		size;
	int			node;			/* or BUFFER_NO_NODE, or BUFFER_ALL_NODES */
} BufferNumaRange;

/* All that was offered for placement, placed or not; for monitoring */
extern PGDLLIMPORT List *BufferNumaRanges;

/* The main shared memory segment, and the size of its memory pages */
extern PGDLLIMPORT char *BufferNumaSegment;
extern PGDLLIMPORT Size BufferNumaPageSize;

/* Does the registry name nodes? */
extern PGDLLIMPORT bool BufferNumaPlaced;

/* Start-up */
extern int	BufferNumaNodeCount(void);
extern void BufferNumaNewSegment(struct PGShmemHeader *segment);
extern Size BufferNumaShmemSize(void);
extern void BufferNumaShmemInit(void);
extern void BufferNumaLogPlacement(void);

/* Placing more memory */
extern void BufferNumaPlaceArray(void *base, Size element_size);
extern void BufferNumaInterleave(void *base, Size size);
extern bool BufferNumaPlaceRange(void *base, Size size, int node);

/* Allocating buffers */
extern int	BufferNumaHomeNode(void);
extern void BufferNumaCountAllocation(int buf_id);
extern uint64 BufferNumaRemoteAllocations(void);

#endif							/* BUF_NUMA_H */

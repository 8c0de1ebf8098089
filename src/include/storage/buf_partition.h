/*-------------------------------------------------------------------------
 *
 * buf_partition.h
 *	  The registry of buffer pool partitions.
 *
 * These are ranges of buffers.  They have nothing to do with the lookup
 * table's NUM_BUFFER_PARTITIONS lock partitions, which are sets of tags.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/buf_partition.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUF_PARTITION_H
#define BUF_PARTITION_H

#include "storage/bufscale.h"

#define BUFFER_NO_NODE	(-1)

typedef struct BufferPartition
{
	int			first;			/* buf_id of the first buffer */
	int			nbuffers;		/* at least 1 */
	int			node;			/* NUMA node, or BUFFER_NO_NODE */
} BufferPartition;

/*
 * Partitions tile the pool in order, and those of one node are adjacent:
 *
 *	buf_id		0                                           NBuffers
 *				|-----------|-----------|-----------|-----------|
 *	partition	      0           1           2           3
 *	node		      0           0           1           1
 *
 * The registry is filled in before the first fork and never changes, so it
 * needs no lock.
 */
typedef struct BufferPartitionRegistry
{
	int			count;
	BufferPartition partitions[MAX_BUFFER_POOL_PARTITIONS];
} BufferPartitionRegistry;

extern PGDLLIMPORT BufferPartitionRegistry *BufferPartitions;

static inline const BufferPartition *
GetBufferPartition(int partno)
{
	Assert(partno >= 0 && partno < BufferPartitions->count);
	return &BufferPartitions->partitions[partno];
}

extern void BufferPartitionLayout(BufferPartitionRegistry *registry,
								  int requested, int nbuffers, int nnodes);
extern Size BufferPartitionShmemSize(void);
extern void BufferPartitionShmemInit(void);

extern int	BufferPartitionPlannedCount(void);
extern int	BufferPartitionOf(int buf_id);
extern int	BufferPartitionHome(void);

#endif							/* BUF_PARTITION_H */

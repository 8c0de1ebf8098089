/*-------------------------------------------------------------------------
 *
 * bufscale_registry.h
 *	  How the pool is divided.
 *
 * The registry is visible to all.  Only partitions.c changes it, and numa/ before
 * the first fork.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_registry.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_REGISTRY_H
#define BUFSCALE_REGISTRY_H

#include "miscadmin.h"
#include "storage/buf_internals.h"

/* ----------------
 * partitions.c
 * ----------------
 */

/* In place of a NUMA node's number: none, or none that we know of */
#define BUFFER_NO_NODE	(-1)

/*
 * A partition is a range of buffers.  It has nothing to do with the lookup
 * table's NUM_BUFFER_PARTITIONS lock partitions, which are sets of tags.
 */
typedef struct BufferPartition
{
	int			first;			/* buf_id of the first buffer */
	int			nbuffers;		/* at least 1 */
	volatile int active;		/* the first so many of them are in use */
	int			node;			/* NUMA node, or BUFFER_NO_NODE */
} BufferPartition;

#define MAX_BUFFER_POOL_PARTITIONS	1024

/*
 * Partitions tile the pool in order, and those of one node are adjacent:
 *
 *	buf_id		0                                           NBuffers
 *				|-----------|-----------|-----------|-----------|
 *	partition	      0           1           2           3
 *	node		      0           0           1           1
 *
 * The registry is filled in before the first fork, and needs no lock.  The
 * volatile fields change when the pool is resized, so two reads of one may
 * disagree.  An active length is always from 1 to nbuffers.
 */
typedef struct BufferPartitionRegistry
{
	int			count;
	volatile int active;		/* the sum of the active lengths */
	volatile int pin_limit;		/* one process's share of those buffers */
	BufferPartition partitions[MAX_BUFFER_POOL_PARTITIONS];

	/* For each partition, a length beyond which all buffers are retired */
	volatile int extents[MAX_BUFFER_POOL_PARTITIONS];
} BufferPartitionRegistry;

extern PGDLLIMPORT BufferPartitionRegistry *BufferPartitions;

static inline const BufferPartition *
GetBufferPartition(int partno)
{
	Assert(partno >= 0 && partno < BufferPartitions->count);
	return &BufferPartitions->partitions[partno];
}

/*
 * The number of buffers in use.  Whatever is a share of the pool follows this,
 * and whatever has an element for each buffer follows NBuffers.
 */
static inline int
BufferPoolActiveSize(void)
{
	return BufferPartitions->active;
}

extern void BufferPartitionLayout(BufferPartitionRegistry *registry,
								  int requested, int nbuffers, int nnodes);
extern int	BufferPartitionPlannedCount(void);
extern int	BufferPartitionOf(int buf_id);
extern void BufferPartitionsSetActive(const int *lengths);
extern void BufferPartitionSetExtent(int partno, int extent);
extern int	BufferPartitionRetiredRun(int buf_id);

/* Where a buffer's block begins.  For NBuffers, that is where the last ends. */
static inline char *
BufferBlockAddress(int buf_id)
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

#endif							/* BUFSCALE_REGISTRY_H */

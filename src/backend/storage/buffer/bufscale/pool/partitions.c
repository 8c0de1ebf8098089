/*-------------------------------------------------------------------------
 *
 * partitions.c
 *	  The registry of buffer pool partitions.
 *
 * This file decides how the pool is divided.  Everything that keeps state per
 * partition reads the result from the registry.
 *
 * Before anybody does, numa_placement.c may move the boundaries to suit the
 * nodes.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/pool/partitions.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/bufscale_pool.h"
#include "storage/procnumber.h"
#include "storage/shmem.h"

/*
 * Left to ourselves we make at least this many partitions, so that one large
 * node does not put all its cores on the same cache lines ...
 */
#define AUTO_PARTITIONS		4

/* ... unless they would be smaller than this, which gains nothing. */
#define AUTO_MIN_BUFFERS	128

/*
 * Asking the kernel where we run is a system call, and the answer seldom
 * changes, so BufferPartitionHome() repeats it this many times.
 */
#define HOME_REUSES			32

/* GUC variable; 0 means automatic */
int			bufscale_partitions = 0;

BufferPartitionRegistry *BufferPartitions = NULL;

/* Where this process ran when it last chose a home partition */
int			BufferPartitionHomeNode = BUFFER_NO_NODE;

/*
 * How many partitions to make: a multiple of nnodes, unless there are too few
 * buffers to give each node one.
 */
static int
partition_count(int requested, int nbuffers, int nnodes)
{
	int			limit = Min(nbuffers, MAX_BUFFER_POOL_PARTITIONS);
	int			per_node;

	if (nnodes < 1 || nnodes > limit)
		nnodes = 1;

	if (requested > 0)
		per_node = (requested + nnodes - 1) / nnodes;
	else
		per_node = Min((AUTO_PARTITIONS + nnodes - 1) / nnodes,
					   Max(nbuffers / AUTO_MIN_BUFFERS / nnodes, 1));

	return Min(per_node, limit / nnodes) * nnodes;
}

/*
 * Divide nbuffers buffers into partitions whose sizes differ by at most one.
 * The result depends on the arguments alone.
 */
void
BufferPartitionLayout(BufferPartitionRegistry *registry,
					  int requested, int nbuffers, int nnodes)
{
	int			first = 0;

	registry->count = partition_count(requested, nbuffers, nnodes);
	registry->active = nbuffers;

	for (int i = 0; i < registry->count; i++)
	{
		BufferPartition *part = &registry->partitions[i];
		int			end = (int) ((int64) nbuffers * (i + 1) / registry->count);

		part->first = first;
		part->nbuffers = end - first;
		part->active = end - first;
		part->node = -1;
		Assert(part->nbuffers > 0);
		first = end;
	}
	Assert(first == nbuffers);
}

/* Returns the number of nodes that the pool is to be divided among. */
static int
planned_nodes(void)
{
	if (BufferNumaNodeCount() > 0)
		return BufferNumaNodeCount();
	return 1;
}

Size
BufferPartitionShmemSize(void)
{
	return CACHELINEALIGN(sizeof(BufferPartitionRegistry));
}

void
BufferPartitionShmemInit(void)
{
	bool		found;

	BufferPartitions = ShmemInitStruct("Buffer Partition Registry",
									   sizeof(BufferPartitionRegistry), &found);
	if (!found)
		BufferPartitionLayout(BufferPartitions, bufscale_partitions, NBuffers,
							  planned_nodes());
}

/*
 * The count that the registry will hold, for those who size shared memory
 * before it exists.
 */
int
BufferPartitionPlannedCount(void)
{
	return partition_count(bufscale_partitions, NBuffers, planned_nodes());
}

/*
 * Returns the partition that holds a buffer.  The caller may hold a spinlock:
 * partitions have about the same size, so the first guess is nearly right.
 */
int
BufferPartitionOf(int buf_id)
{
	int			partno = (int) ((int64) buf_id * BufferPartitions->count / NBuffers);

	Assert(buf_id >= 0 && buf_id < NBuffers);

	while (buf_id < GetBufferPartition(partno)->first)
		partno--;
	while (buf_id - GetBufferPartition(partno)->first >= GetBufferPartition(partno)->nbuffers)
		partno++;
	return partno;
}

/* Spread the processes that run on a node over that node's partitions. */
static int
home_on_node(int node)
{
	int			first = 0;
	int			count = 0;

	for (int i = 0; i < BufferPartitions->count; i++)
	{
		if (GetBufferPartition(i)->node == node && count++ == 0)
			first = i;
	}

	/* If the node has none, any partition is as good as another. */
	if (count == 0)
		count = BufferPartitions->count;

	return first + (int) ((uint32) MyProcNumber % count);
}

/*
 * Returns the partition in which this process looks for a buffer first.  It is
 * only a preference: any answer is correct.
 */
int
BufferPartitionHome(void)
{
	static int	home = 0;
	static int	reuses_left = 0;

	if (GetBufferPartition(0)->node != BUFFER_NO_NODE)
	{
		if (--reuses_left < 0)
		{
			BufferPartitionHomeNode = BufferNumaCurrentNode();
			home = home_on_node(BufferPartitionHomeNode);
			reuses_left = HOME_REUSES;
		}
		return home;
	}

	return (int) ((uint32) MyProcNumber % BufferPartitions->count);
}

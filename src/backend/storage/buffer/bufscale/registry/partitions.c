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
 *	  src/backend/storage/buffer/bufscale/registry/partitions.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/bufscale_modules.h"
#include "storage/bufscale_registry_internal.h"
#include "storage/proc.h"
#include "storage/shmem.h"

/*
 * Left to ourselves we make at least this many partitions, so that one large
 * node does not put all its cores on the same cache lines ...
 */
#define AUTO_PARTITIONS		4

/* ... unless they would be smaller than this, which gains nothing. */
#define AUTO_MIN_BUFFERS	128

/* GUC variable; 0 means automatic */
int			bufscale_partitions = 0;

BufferPartitionRegistry *BufferPartitions = NULL;

/* The number of nodes that the pool is to be divided among */
static int	planned_nodes = 1;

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
		part->node = BUFFER_NO_NODE;
		Assert(part->nbuffers > 0);
		first = end;
	}
	Assert(first == nbuffers);
}

/*
 * Plan for so many NUMA nodes.  Call this before shared memory is sized.
 */
void
BufferPartitionPlanNodes(int nnodes)
{
	Assert(nnodes >= 1);
	planned_nodes = nnodes;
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
							  planned_nodes);
}

/*
 * The count that the registry will hold, for those who size shared memory
 * before it exists.
 */
int
BufferPartitionPlannedCount(void)
{
	return partition_count(bufscale_partitions, NBuffers, planned_nodes);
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

/*
 * Set the active lengths.  No buffer within them may be retired.
 */
void
BufferPartitionsSetActive(const int *lengths)
{
	int			size = 0;

	for (int i = 0; i < BufferPartitions->count; i++)
	{
		Assert(lengths[i] >= 1 && lengths[i] <= BufferPartitions->extents[i]);
		BufferPartitions->partitions[i].active = lengths[i];
		size += lengths[i];
	}
	BufferPartitions->active = size;
	BufferPartitions->pin_limit = size / (MaxBackends + NUM_AUXILIARY_PROCS);
}

void
BufferPartitionSetExtent(int partno, int extent)
{
	Assert(extent >= 1 && extent <= GetBufferPartition(partno)->nbuffers);
	BufferPartitions->extents[partno] = extent;
}

/*
 * If a buffer lies beyond its partition's extent, return how many buffers are
 * left in the partition, counting this one.  They are all retired.  Else 0.
 */
int
BufferPartitionRetiredRun(int buf_id)
{
	int			partno = BufferPartitionOf(buf_id);
	const BufferPartition *part = GetBufferPartition(partno);
	int			offset = buf_id - part->first;

	return offset < BufferPartitions->extents[partno] ? 0 : part->nbuffers - offset;
}

/*-------------------------------------------------------------------------
 *
 * numa_layout.c
 *	  Divides the pool among NUMA nodes, and its arrays into memory pages.
 *
 * Everything here depends on its arguments alone, so it can be tested for
 * machines that nobody has.
 *
 * The clock hands are kept level, so a node supplies victims in proportion to
 * its share of the pool, and its processes want them in proportion to its
 * CPUs.  Shares therefore follow the CPUs, as far as each node has room.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/numa/numa_layout.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/bufscale_numa_internal.h"
#include "storage/bufscale_registry.h"

/* One node's part of the pool */
typedef struct NodeShare
{
	int64		limit;			/* its room, in buffers */
	int64		weight;			/* its claim on the next deal() */
	int64		buffers;
	int			partitions;
} NodeShare;

/* Hand out exactly so many more buffers, in proportion to the weights. */
static void
deal(NodeShare *shares, int nnodes, int64 buffers)
{
	int64		total = 0;
	int64		sum = 0;
	int64		dealt = 0;

	for (int i = 0; i < nnodes; i++)
		total += shares[i].weight;

	for (int i = 0; i < nnodes && total > 0; i++)
	{
		int64		due;

		sum += shares[i].weight;
		due = buffers * sum / total;
		shares[i].buffers += due - dealt;
		dealt = due;
	}
}

/*
 * Give every node the least share, and the rest by CPUs, up to its limit.  If
 * the limits do not add up to the pool, all are exceeded by the same factor.
 */
static void
share_buffers(NodeShare *shares, const BufferNumaNode *nodes, int nnodes,
			  int nbuffers, int64 least)
{
	int64		left = nbuffers - least * nnodes;
	int64		cpus = 0;
	bool		filled_one;

	for (int i = 0; i < nnodes; i++)
	{
		shares[i].limit = Min(nodes[i].room / BLCKSZ, (uint64) nbuffers);
		shares[i].buffers = least;
		shares[i].weight = nodes[i].cpus;
		cpus += nodes[i].cpus;
	}

	/* Each node that fills up leaves more for the others, so look again. */
	do
	{
		filled_one = false;
		for (int i = 0; i < nnodes; i++)
		{
			NodeShare  *share = &shares[i];
			int64		spare = share->limit - share->buffers;

			if (share->weight > 0 && spare * cpus <= left * share->weight)
			{
				share->buffers = share->limit;
				left -= spare;
				cpus -= share->weight;
				share->weight = 0;
				filled_one = true;
			}
		}
	} while (filled_one);

	/* Are all full? */
	if (cpus == 0)
	{
		for (int i = 0; i < nnodes; i++)
			shares[i].weight = shares[i].limit;
	}
	deal(shares, nnodes, left);
}

/*
 * Give every node one partition, and each further one to the node whose
 * partitions are the largest.  None ends up empty, since there are no more
 * partitions than buffers.
 */
static void
share_partitions(NodeShare *shares, int nnodes, int count)
{
	for (int i = 0; i < nnodes; i++)
		shares[i].partitions = 1;

	for (int given = nnodes; given < count; given++)
	{
		NodeShare  *largest = &shares[0];

		for (int i = 1; i < nnodes; i++)
		{
			if (shares[i].buffers * largest->partitions >
				largest->buffers * shares[i].partitions)
				largest = &shares[i];
		}
		largest->partitions++;
	}
}

/*
 * Redraw the partitions of a registry so that each lies on one node.  Their
 * number stays, since shared memory has been sized for it.
 *
 * A node with no room for a memory page is left out.  The others move to the
 * front of nodes[], and we return how many they are.  If the pool is too small
 * to give each a page, we return 0 and leave the registry alone.
 */
int
BufferNumaLayout(BufferPartitionRegistry *registry, int nbuffers,
				 BufferNumaNode *nodes, int nnodes, Size page_size)
{
	int64		page_buffers = (page_size + BLCKSZ - 1) / BLCKSZ;
	BufferPartition *part = registry->partitions;
	NodeShare  *shares;
	int			nused = 0;
	int			first = 0;

	for (int i = 0; i < nnodes; i++)
	{
		if (nodes[i].room / BLCKSZ >= page_buffers)
			nodes[nused++] = nodes[i];
	}
	if (nused == 0 || nused > registry->count || nbuffers / nused < page_buffers)
		return 0;

	shares = palloc_array(NodeShare, nused);
	share_buffers(shares, nodes, nused, nbuffers, page_buffers);
	share_partitions(shares, nused, registry->count);

	for (int i = 0; i < nused; i++)
	{
		int64		left = shares[i].buffers;

		for (int parts_left = shares[i].partitions; parts_left > 0; parts_left--)
		{
			part->first = first;
			part->nbuffers = (int) (left / parts_left);
			part->active = part->nbuffers;
			part->node = nodes[i].id;
			first += part->nbuffers;
			left -= part->nbuffers;
			part++;
		}
	}
	Assert(first == nbuffers);

	pfree(shares);
	return nused;
}

/*
 * The memory pages that belong to a range: moves *start to the first, and
 * returns their size.  Both ends go to the nearest page boundary, so a page
 * that two ranges share goes to the one that has more of it.  A range of less
 * than a page gets none.
 */
Size
BufferNumaWholePages(char **start, Size size, Size page_size)
{
	uintptr_t	middle = (uintptr_t) *start + page_size / 2;
	uintptr_t	from = TYPEALIGN_DOWN(page_size, middle);
	uintptr_t	to = TYPEALIGN_DOWN(page_size, middle + size);

	*start = (char *) from;
	return size < page_size ? 0 : to - from;
}

/*-------------------------------------------------------------------------
 *
 * numa_choice.c
 *	  Decides whether the pool is to be divided among NUMA nodes.
 *
 * The answer depends only on bufscale.numa and on the topology, so it is the
 * same when shared memory is sized and when it is created.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/numa/numa_choice.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/bufscale_numa_internal.h"

/* GUC variable */
int			bufscale_numa = BUFSCALE_NUMA_AUTO;

/*
 * Returns why we will not try to place anything, or NULL if we will.
 */
const char *
BufferNumaReasonNotToPlace(void)
{
	const BufferNumaTopology *topology;

	if (bufscale_numa == BUFSCALE_NUMA_OFF)
		return "bufscale.numa is off";

	topology = BufferNumaGetTopology();
	if (topology->problem != NULL || bufscale_numa == BUFSCALE_NUMA_ON)
		return topology->problem;
	if (topology->directed)
		return "the server inherited an interleave or preferred memory policy";
	if (topology->nnodes == 1)
		return "the server can use only one node";
	return NULL;
}

/*
 * The number of nodes to divide the pool among; 0 if it is not to be placed.
 */
int
BufferNumaNodeCount(void)
{
	return BufferNumaReasonNotToPlace() ? 0 : BufferNumaGetTopology()->nnodes;
}

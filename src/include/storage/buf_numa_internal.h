/*-------------------------------------------------------------------------
 *
 * buf_numa_internal.h
 *	  The topology of the machine, and the layout of the pool on it.
 *
 * For the code that places memory and processes, and for its tests.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/buf_numa_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUF_NUMA_INTERNAL_H
#define BUF_NUMA_INTERNAL_H

#include "storage/buf_partition.h"

/* A node on which the server may both run and allocate */
typedef struct BufferNumaNode
{
	int			id;				/* the kernel's number for it */
	int			cpus;			/* those that we may use; at least 1 */
	uint64		room;			/* bytes of blocks that it holds with ease */
} BufferNumaNode;

typedef struct BufferNumaTopology
{
	int			nnodes;
	BufferNumaNode *nodes;		/* in ascending order */
	const char *problem;		/* if there are none, the reason */
	int			other_cpus;		/* that we may use, but on none of these nodes */

	/* The memory policy that the server inherited */
	bool		directed;		/* it interleaves, or prefers some nodes */
	bool		confined;		/* it forbids some of the cpuset's nodes */
} BufferNumaTopology;

/* buf_numa_system.c; the functions that set something return 0 or an errno */
extern const BufferNumaTopology *BufferNumaGetTopology(void);
extern Size BufferNumaBasePageSize(void);
extern uint64 BufferNumaNodeRoom(int node, Size huge_page_size);
extern int	BufferNumaCurrentNode(void);
extern int	BufferNumaSetPreferred(char *start, Size size, int node);
extern int	BufferNumaSetInterleaved(char *start, Size size, Size page_size,
									 const BufferNumaNode *nodes, int nnodes);
extern int	BufferNumaSetInherited(char *start, Size size);
extern int	BufferNumaRunOn(int node);
extern int	BufferNumaAllocateLocally(bool local);
extern void BufferNumaLocatePages(void **pages, int count, int *nodes);

/* buf_numa_layout.c */
extern int	BufferNumaLayout(BufferPartitionRegistry *registry, int nbuffers,
							 BufferNumaNode *nodes, int nnodes, Size page_size);
extern Size BufferNumaWholePages(char **start, Size size, Size page_size);

/* buf_numa.c */
extern int	BufferNumaPoolNodes(const BufferNumaNode **nodes);

#endif							/* BUF_NUMA_INTERNAL_H */

/*-------------------------------------------------------------------------
 *
 * bufscale_numa_internal.h
 *	  For the files in numa/, and for the settings, the views and the tests.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_numa_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_NUMA_INTERNAL_H
#define BUFSCALE_NUMA_INTERNAL_H

#include "storage/bufscale_numa.h"
#include "storage/bufscale_registry.h"
#include "storage/pg_shmem.h"

/* ----------------
 * numa_system.c; the functions that set something return 0 or an errno
 * ----------------
 */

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

extern const BufferNumaTopology *BufferNumaGetTopology(void);
extern Size BufferNumaBasePageSize(void);
extern uint64 BufferNumaNodeRoom(int node, Size huge_page_size);
extern int	BufferNumaCurrentNode(void);
extern int	BufferNumaSetPreferred(char *start, Size size, int node);
extern int	BufferNumaSetStriped(char *start, Size size, Size page_size,
								 const BufferNumaNode *nodes, int nnodes);
extern int	BufferNumaSetInterleaved(char *start, Size size, Size page_size,
									 const BufferNumaNode *nodes, int nnodes);
extern int	BufferNumaSetInherited(char *start, Size size);
extern int	BufferNumaRunOn(int node);
extern int	BufferNumaAllocateLocally(bool local);
extern void BufferNumaLocatePages(void **pages, int count, int *nodes);

/* ----------------
 * numa_choice.c
 * ----------------
 */

typedef enum BufscaleNumaMode
{
	BUFSCALE_NUMA_OFF,
	BUFSCALE_NUMA_ON,
	BUFSCALE_NUMA_AUTO,
} BufscaleNumaMode;

extern PGDLLIMPORT int bufscale_numa;

extern const char *BufferNumaReasonNotToPlace(void);
extern int	BufferNumaNodeCount(void);

/* ----------------
 * numa_layout.c
 * ----------------
 */

extern int	BufferNumaLayout(BufferPartitionRegistry *registry, int nbuffers,
							 BufferNumaNode *nodes, int nnodes, Size page_size);
extern Size BufferNumaWholePages(char **start, Size size, Size page_size);

/* ----------------
 * numa_placement.c
 * ----------------
 */

/* In place of a node: spread over all that have partitions */
#define BUFFER_ALL_NODES	(-2)

/* The size of the main segment's memory pages */
extern PGDLLIMPORT Size BufferNumaPageSize;

extern void BufferNumaNewSegment(struct PGShmemHeader *segment);
extern void BufferNumaLogPlacement(void);
extern void BufferNumaExpectHugePages(Size size);
extern bool BufferNumaPlaceRange(void *base, Size size, int node);
extern int	BufferNumaPoolNodes(const BufferNumaNode **nodes);
extern uint64 BufferNumaRemoteAllocations(void);

/* ----------------
 * proc_placement.c
 * ----------------
 */

extern List *ProcNumaPartitions(void);

/* ----------------
 * proc_pinning.c
 * ----------------
 */

extern PGDLLIMPORT bool bufscale_numa_pin;
extern PGDLLIMPORT bool bufscale_numa_local_alloc;

extern void ProcPinNewSegment(struct PGShmemHeader *segment);
extern void ProcPinLogProblems(void);

#endif							/* BUFSCALE_NUMA_INTERNAL_H */

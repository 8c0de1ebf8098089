/*-------------------------------------------------------------------------
 *
 * bufscale_numa.h
 *	  Placing memory and processes on NUMA nodes.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_numa.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_NUMA_H
#define BUFSCALE_NUMA_H

#include "nodes/pg_list.h"
#include "storage/proc.h"

/* ----------------
 * numa_placement.c
 * ----------------
 */

/* A piece of shared memory, and where we asked the kernel to put it */
typedef struct BufferNumaRange
{
	char	   *start;
	Size		size;
	int			node;			/* or BUFFER_NO_NODE, or BUFFER_ALL_NODES */
} BufferNumaRange;

/* All that was offered for placement, placed or not */
extern PGDLLIMPORT List *BufferNumaRanges;

/* The main shared memory segment */
extern PGDLLIMPORT char *BufferNumaSegment;

/* Does the registry name nodes? */
extern PGDLLIMPORT bool BufferNumaPlaced;

/*
 * A module with shared memory of its own calls BufferNumaPlaceArray() or
 * BufferNumaInterleave() from its init function, before it first touches the
 * memory.  Both may be called in any process, and whether or not the pool is
 * placed.
 */
extern void BufferNumaPlaceArray(void *base, Size element_size);
extern void BufferNumaInterleave(void *base, Size size);
extern void BufferNumaInterleaveNext(Size size);
extern int	BufferNumaHome(void);
extern void BufferNumaCountAllocation(int partno);

/* ----------------
 * proc_placement.c
 * ----------------
 */

/* A run of ProcGlobal->allProcs */
typedef struct ProcPartition
{
	const char *kind;			/* what processes it is for */
	dlist_head *freelist;		/* their list in ProcGlobal, if any */
	ProcNumber	first;
	int			nprocs;			/* at least 1 */

	/* The node whose processes it is meant for, or BUFFER_NO_NODE */
	int			node;

	/* Do the PGPROCs lie on that node?  Their fast-path lock arrays? */
	bool		procs_placed;
	bool		fast_path_placed;
} ProcPartition;

extern void ProcNumaPlaceProcs(PGPROC *procs);
extern void ProcNumaPlaceFastPath(char *arrays, Size size_per_proc);
extern const ProcPartition *ProcNumaHome(const dlist_head *freelist);
extern PGPROC *ProcNumaTake(dlist_head *freelist, const ProcPartition *home);
extern void ProcNumaReturned(const PGPROC *proc);

/* ----------------
 * proc_pinning.c
 * ----------------
 */

extern void ProcPinSelf(const dlist_head *freelist);

#endif							/* BUFSCALE_NUMA_H */

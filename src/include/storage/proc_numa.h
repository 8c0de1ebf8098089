/*-------------------------------------------------------------------------
 *
 * proc_numa.h
 *	  Divides the PGPROCs among NUMA nodes.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/proc_numa.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef PROC_NUMA_H
#define PROC_NUMA_H

#include "nodes/pg_list.h"
#include "storage/proc.h"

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

extern Size ProcNumaShmemSize(void);
extern void ProcNumaShmemInit(void);
extern void ProcNumaPlaceProcs(PGPROC *procs);
extern void ProcNumaPlaceFastPath(char *arrays, Size size_per_proc);
extern List *ProcNumaPartitions(void);

extern const ProcPartition *ProcNumaHome(const dlist_head *freelist);
extern PGPROC *ProcNumaTake(dlist_head *freelist, const ProcPartition *home);
extern void ProcNumaReturned(const PGPROC *proc);

#endif							/* PROC_NUMA_H */

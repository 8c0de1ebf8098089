/*-------------------------------------------------------------------------
 *
 * bufscale_procs.h
 *	  Placing processes, and their shared state, on NUMA nodes.
 *
 * proc.c calls these functions as processes come and go.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_procs.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_PROCS_H
#define BUFSCALE_PROCS_H

#include "nodes/pg_list.h"
#include "storage/proc.h"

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

extern Size ProcNumaShmemSize(void);
extern void ProcNumaShmemInit(void);
extern void ProcNumaPlaceProcs(PGPROC *procs);
extern void ProcNumaPlaceFastPath(char *arrays, Size size_per_proc);
extern List *ProcNumaPartitions(void);

extern const ProcPartition *ProcNumaHome(const dlist_head *freelist);
extern PGPROC *ProcNumaTake(dlist_head *freelist, const ProcPartition *home);
extern void ProcNumaReturned(const PGPROC *proc);

/* ----------------
 * proc_pinning.c
 * ----------------
 */

struct PGShmemHeader;

extern PGDLLIMPORT bool bufscale_numa_pin;
extern PGDLLIMPORT bool bufscale_numa_local_alloc;

extern void ProcPinNewSegment(struct PGShmemHeader *segment);
extern Size ProcPinShmemSize(void);
extern void ProcPinShmemInit(void);
extern void ProcPinLogProblems(void);
extern void ProcPinSelf(const dlist_head *freelist);

#endif							/* BUFSCALE_PROCS_H */

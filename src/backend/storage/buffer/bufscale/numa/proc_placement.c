/*-------------------------------------------------------------------------
 *
 * proc_placement.c
 *	  Divides the PGPROCs among NUMA nodes.
 *
 * A process writes its PGPROC and its fast-path lock array all the time, so
 * they should be on its node.  The array of PGPROCs is in stock's order, by
 * kind of process, and we divide each kind among the nodes of the buffer pool:
 *
 * 	| client backends       | autovacuum | bgworkers | walsenders | aux |
 * 	|   0   |   1   |   2   |  0 | 1 | 2 | 0 | 1 | 2 |  0 | 1 | 2 |     |
 *
 * The freelists stay as they are, one to a kind, so limits on connections and
 * HaveNFreeProcs() mean what they did.  A starting process merely takes an
 * entry of its node out of the middle of the list, if there is one.
 *
 * Each such run of PGPROCs is a ProcPartition, which is no partition of the
 * pool.  The runs are fixed before the first fork.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/numa/proc_placement.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/autovacuum.h"
#include "replication/walsender.h"
#include "storage/bufscale_modules.h"
#include "storage/bufscale_numa_internal.h"
#include "storage/bufscale_registry.h"
#include "storage/shmem.h"
#include "utils/memutils.h"

static List *partitions = NIL;

/*
 * By ProcNumber, 1 if the PGPROC is on its freelist and else 0, so that nobody
 * walks a long list under a spinlock.  Guarded by ProcStructLock, as the lists
 * are.  NULL if the pool is not placed.
 */
static uint8 *on_freelist = NULL;

/* Divide the next nprocs PGPROCs among the nodes, in proportion to CPUs. */
static void
add_partitions(const char *kind, dlist_head *freelist, ProcNumber *next,
			   int nprocs)
{
	static const BufferNumaNode anywhere = {.id = BUFFER_NO_NODE,.cpus = 1};
	const BufferNumaNode *nodes;
	int			nnodes = BufferNumaPoolNodes(&nodes);
	int64		cpus_left = 0;

	/* Auxiliary processes have no list, and serve all nodes. */
	if (nnodes == 0 || freelist == NULL)
	{
		nodes = &anywhere;
		nnodes = 1;
	}
	for (int i = 0; i < nnodes; i++)
		cpus_left += nodes[i].cpus;

	for (int i = 0; i < nnodes; i++)
	{
		int			share = (int) ((int64) nprocs * nodes[i].cpus / cpus_left);

		if (share > 0)
		{
			ProcPartition *part = palloc0_object(ProcPartition);

			part->kind = kind;
			part->freelist = freelist;
			part->first = *next;
			part->nprocs = share;
			part->node = nodes[i].id;
			partitions = lappend(partitions, part);
		}
		*next += share;
		nprocs -= share;
		cpus_left -= nodes[i].cpus;
	}
}

/*
 * The partitions, in order.  They cover all but the dummy PGPROCs of prepared
 * transactions.
 */
List *
ProcNumaPartitions(void)
{
	if (partitions == NIL)
	{
		MemoryContext caller_context = MemoryContextSwitchTo(TopMemoryContext);
		ProcNumber	next = 0;

		/* This must match the way InitProcGlobal() fills the lists. */
		add_partitions("client backend", &ProcGlobal->freeProcs,
					   &next, MaxConnections);
		add_partitions("autovacuum", &ProcGlobal->autovacFreeProcs,
					   &next, autovacuum_worker_slots + NUM_SPECIAL_WORKER_PROCS);
		add_partitions("background worker", &ProcGlobal->bgworkerFreeProcs,
					   &next, max_worker_processes);
		add_partitions("walsender", &ProcGlobal->walsenderFreeProcs,
					   &next, max_wal_senders);
		Assert(next == MaxBackends);
		add_partitions("auxiliary", NULL, &next, NUM_AUXILIARY_PROCS);

		MemoryContextSwitchTo(caller_context);
	}
	return partitions;
}

Size
ProcNumaShmemSize(void)
{
	return BufferNumaNodeCount() > 0 ? CACHELINEALIGN(MaxBackends) : 0;
}

/*
 * All flags start set, since InitProcGlobal() puts every PGPROC on its list.
 */
void
ProcNumaShmemInit(void)
{
	bool		found;

	on_freelist = NULL;
	if (BufferNumaPlaced)
	{
		on_freelist = ShmemInitStruct("Free PGPROC Flags", MaxBackends, &found);
		Assert(!found);
		memset(on_freelist, 1, MaxBackends);
	}
}

/*
 * InitProcGlobal() calls this before it touches the PGPROCs.
 */
void
ProcNumaPlaceProcs(PGPROC *procs)
{
	/* After a crash, the pool may be placed differently. */
	list_free_deep(partitions);
	partitions = NIL;

	foreach_ptr(ProcPartition, part, ProcNumaPartitions())
	{
		part->procs_placed = BufferNumaPlaceRange(&procs[part->first],
												  part->nprocs * sizeof(PGPROC),
												  part->node);
	}
}

/*
 * Likewise for the fast-path lock arrays, which are in the same order.
 */
void
ProcNumaPlaceFastPath(char *arrays, Size size_per_proc)
{
	foreach_ptr(ProcPartition, part, partitions)
	{
		part->fast_path_placed =
			BufferNumaPlaceRange(arrays + part->first * size_per_proc,
								 part->nprocs * size_per_proc, part->node);
	}
}

/*
 * The partition of a list that lies on this process's node, or NULL.  This may
 * make a system call.
 */
const ProcPartition *
ProcNumaHome(const dlist_head *freelist)
{
	int			node = BufferNumaPlaced ? BufferNumaCurrentNode() : BUFFER_NO_NODE;

	foreach_ptr(ProcPartition, part, partitions)
	{
		if (part->freelist == freelist && part->node == node &&
			(part->procs_placed || part->fast_path_placed))
			return part;
	}
	return NULL;
}

/*
 * Take a PGPROC off a list that is not empty: one in the home partition if
 * possible, else the first.  The caller holds ProcStructLock.
 */
PGPROC *
ProcNumaTake(dlist_head *freelist, const ProcPartition *home)
{
	/* cppcheck-suppress nullPointer ; the macro only checks a type */
	PGPROC	   *proc = dlist_head_element(PGPROC, links, freelist);

	if (home != NULL)
	{
		uint8	   *flag = memchr(&on_freelist[home->first], 1, home->nprocs);

		if (flag != NULL)
			proc = GetPGProcByNumber(flag - on_freelist);
	}

	dlist_delete_from(freelist, &proc->links);
	if (on_freelist != NULL)
		on_freelist[GetNumberFromPGProc(proc)] = 0;
	return proc;
}

/*
 * A PGPROC is back on its list.  The caller holds ProcStructLock.
 */
void
ProcNumaReturned(const PGPROC *proc)
{
	if (on_freelist != NULL)
		on_freelist[GetNumberFromPGProc(proc)] = 1;
}

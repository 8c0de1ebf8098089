/*-------------------------------------------------------------------------
 *
 * proc_pinning.c
 *	  Keeps a process, and its private memory, on one NUMA node.
 *
 * With bufscale.numa_pin, a starting process goes to the node that has the
 * fewest of its kind per CPU, and stays there.  It then finds its PGPROC
 * (proc_placement.c) and its home partition on that node.  Kinds are counted
 * apart, so that idle connections do not drive all parallel workers to one
 * node.
 *
 * With bufscale.numa_local_alloc, it drops an inherited interleave or
 * preferred policy.  An inherited binding stays: under that, the kernel
 * already takes the nearest node that the operator allows.
 *
 * Neither depends on whether the pool is placed, and neither applies to
 * auxiliary processes, which work for all nodes.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/numa/proc_pinning.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/bufscale_modules.h"
#include "storage/bufscale_numa_internal.h"
#include "storage/bufscale_registry.h"
#include "storage/ipc.h"
#include "storage/pg_shmem.h"
#include "storage/proc.h"
#include "storage/shmem.h"
#include "storage/spin.h"

/* A kind of process for each freelist in ProcGlobal */
#define NUM_KINDS	4

typedef struct ProcPinControl
{
	/* Guards the rest.  No other lock is taken while it is held. */
	slock_t		mutex;

	/* Ties go round, beginning with this index into the topology's nodes. */
	int			next;

	/* The live processes, by that index and by kind */
	int			counts[FLEXIBLE_ARRAY_MEMBER][NUM_KINDS];
} ProcPinControl;

/* GUC variables */
bool		bufscale_numa_pin = false;
bool		bufscale_numa_local_alloc = false;

/* NULL unless processes are to be pinned */
static ProcPinControl *control = NULL;

/* Are processes to drop the inherited memory policy? */
static bool drop_policy = false;

/* If a setting is on but the kernel refuses what it takes, the errno */
static int	pin_error = 0;
static int	local_alloc_error = 0;

/*
 * A page of shared memory that has no policy of its own follows that of the
 * process that touches it first.  So before backends drop the operator's policy,
 * we fix it on the whole segment.  Call this before any part of that is placed.
 */
void
ProcPinNewSegment(PGShmemHeader *segment)
{
	if (!bufscale_numa_local_alloc || !BufferNumaGetTopology()->directed)
		return;

	local_alloc_error = BufferNumaSetInherited((char *) segment, segment->totalsize);
	if (local_alloc_error == 0)
		local_alloc_error = BufferNumaAllocateLocally(false);
	drop_policy = (local_alloc_error == 0);
}

Size
ProcPinShmemSize(void)
{
	/* Pinning must not cost the server CPUs that it was given. */
	if (!bufscale_numa_pin || BufferNumaGetTopology()->nnodes == 0 ||
		BufferNumaGetTopology()->other_cpus > 0)
		return 0;
	return CACHELINEALIGN(offsetof(ProcPinControl, counts) +
						  BufferNumaGetTopology()->nnodes * sizeof(control->counts[0]));
}

void
ProcPinShmemInit(void)
{
	Size		size = ProcPinShmemSize();
	bool		found;

	control = NULL;
	if (size == 0)
		return;

	/* Find out now whether we may, so as to complain once. */
	pin_error = BufferNumaRunOn(BUFFER_NO_NODE);
	if (pin_error != 0)
		return;

	control = ShmemInitStruct("NUMA Process Counts", size, &found);
	Assert(!found);
	memset(control, 0, size);
	SpinLockInit(&control->mutex);
}

static void
warn_if_ineffective(const char *setting, int error)
{
	const char *problem = BufferNumaGetTopology()->problem;

	if (problem != NULL || error != 0)
		ereport(WARNING,
				errmsg("\"%s\" has no effect: %s",
					   setting, error != 0 ? strerror(error) : problem));
}

/*
 * Warn of the settings that have no effect.
 */
void
ProcPinLogProblems(void)
{
	if (bufscale_numa_pin && BufferNumaGetTopology()->other_cpus > 0)
		ereport(WARNING,
				errmsg("\"%s\" has no effect: %s", "bufscale.numa_pin",
					   "some of the server's CPUs are on nodes whose memory it cannot use"),
				errhint("Confine the server to the CPUs of the nodes that it allocates on."));
	else if (bufscale_numa_pin)
		warn_if_ineffective("bufscale.numa_pin", pin_error);
	if (bufscale_numa_local_alloc && !drop_policy)
		warn_if_ineffective("bufscale.numa_local_alloc", local_alloc_error);
}

static int
kind_of(const dlist_head *freelist)
{
	if (freelist == &ProcGlobal->freeProcs)
		return 0;
	if (freelist == &ProcGlobal->autovacFreeProcs)
		return 1;
	if (freelist == &ProcGlobal->bgworkerFreeProcs)
		return 2;
	Assert(freelist == &ProcGlobal->walsenderFreeProcs);
	return 3;
}

static void
leave_node(int code, Datum arg)
{
	int		   *count = (int *) DatumGetPointer(arg);

	SpinLockAcquire(&control->mutex);
	Assert(*count > 0);
	(*count)--;
	SpinLockRelease(&control->mutex);
}

/* Count this process, until it exits, on the least busy node; return that. */
static int
join_node(int kind)
{
	const BufferNumaNode *nodes = BufferNumaGetTopology()->nodes;
	int			nnodes = BufferNumaGetTopology()->nnodes;
	int			best;

	SpinLockAcquire(&control->mutex);
	best = control->next;
	for (int step = 1; step < nnodes; step++)
	{
		int			i = (control->next + step) % nnodes;

		/* Compare processes per CPU, as they would be with this one. */
		if ((int64) (control->counts[i][kind] + 1) * nodes[best].cpus <
			(int64) (control->counts[best][kind] + 1) * nodes[i].cpus)
			best = i;
	}
	control->counts[best][kind]++;
	control->next = (best + 1) % nnodes;
	SpinLockRelease(&control->mutex);

	on_shmem_exit(leave_node, PointerGetDatum(&control->counts[best][kind]));
	return nodes[best].id;
}

/*
 * InitProcess() calls this before it takes a PGPROC from the given list.  A
 * process that cannot be pinned, because the server has lost that node's CPUs
 * since it started, runs where it may.
 */
void
ProcPinSelf(const dlist_head *freelist)
{
	int			error;

	if (!IsUnderPostmaster)
		return;

	if (control != NULL &&
		(error = BufferNumaRunOn(join_node(kind_of(freelist)))) != 0)
		elog(DEBUG1, "could not pin process to a NUMA node: %s", strerror(error));

	if (drop_policy && (error = BufferNumaAllocateLocally(true)) != 0)
		elog(DEBUG1, "could not set a local memory policy: %s", strerror(error));
}

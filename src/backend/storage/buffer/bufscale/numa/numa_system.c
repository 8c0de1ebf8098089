/*-------------------------------------------------------------------------
 *
 * numa_system.c
 *	  Asks the kernel about NUMA nodes, and sets memory policies.
 *
 * No other file of ours knows of libnuma.  A container can refuse any of these
 * calls alone, so each reports its own failure.  A seccomp filter can also
 * kill the caller, so we let a child try first.
 *
 * NO NEW SIGBUS: a process that touches a huge page dies if no node that the
 * policy allows has one left.  So our policies say where to try first, and
 * allow exactly the nodes that the server would use without them.
 *
 * A policy on a range overrides the process's, and MPOL_PREFERRED and
 * MPOL_INTERLEAVE fall back on any node of the cpuset.  If the server is
 * confined to fewer, as by numactl --membind, we bind the range to those same
 * nodes and make one of them its "home node", which Linux 5.17 introduced.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/numa/numa_system.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

/* What we find out lives in the postmaster, and only fork() passes it on. */
#if defined(USE_LIBNUMA) && !defined(EXEC_BACKEND)
#define CAN_PLACE
#endif

#ifdef CAN_PLACE
#include <numa.h>
#include <numaif.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include "port/pg_numa.h"
#include "storage/bufscale_machine.h"
#include "storage/bufscale_numa_internal.h"
#include "storage/bufscale_registry.h"
#include "storage/fd.h"
#include "utils/memutils.h"

static BufferNumaTopology topology;

#ifdef CAN_PLACE

/* The mode that get_mempolicy() reports has flags above these bits. */
#define POLICY_MODE_MASK	0xff

/* Old versions of numaif.h lack this. */
#ifndef MPOL_LOCAL
#define MPOL_LOCAL			4
#endif

/*
 * A node's processes and page cache need memory too.  It has room for one part
 * in this many, which is the usual advice for shared_buffers.
 */
#define MEMORY_PER_ROOM		4

/* When we interleave by hand, each node gets this many stripes of a range. */
#define STRIPES_PER_NODE	8

/* The policy that the server inherited */
static int	inherited_mode = MPOL_DEFAULT;
static struct bitmask *inherited_nodes;

/* Take out of a set of CPUs those of other nodes, and count the rest. */
static int
keep_cpus_of_node(struct bitmask *cpus, int node)
{
	struct bitmask *on_node = numa_allocate_cpumask();

	if (numa_node_to_cpus(node, on_node) < 0)
		numa_bitmask_clearall(on_node);
	for (unsigned int cpu = 0; cpu < cpus->size; cpu++)
	{
		if (!numa_bitmask_isbitset(on_node, cpu))
			numa_bitmask_clearbit(cpus, cpu);
	}
	numa_bitmask_free(on_node);
	return numa_bitmask_weight(cpus);
}

/*
 * List the nodes on which we may both allocate and run; memory anywhere else
 * would be remote to every backend.
 */
static void
list_nodes(struct bitmask *allowed, struct bitmask *affinity)
{
	struct bitmask *cpus = numa_allocate_cpumask();
	int			mode = inherited_mode & POLICY_MODE_MASK;

	/* Older kernels report local allocation as a preference for no node. */
	if (mode == MPOL_PREFERRED && numa_bitmask_weight(inherited_nodes) == 0)
		mode = MPOL_LOCAL;
	topology.directed = (mode != MPOL_DEFAULT && mode != MPOL_LOCAL &&
						 mode != MPOL_BIND);

	topology.nodes = MemoryContextAlloc(TopMemoryContext,
										(numa_max_node() + 1) * sizeof(BufferNumaNode));
	topology.other_cpus = numa_bitmask_weight(affinity);
	for (int id = 0; id <= numa_max_node(); id++)
	{
		BufferNumaNode node = {.id = id};

		if (!numa_bitmask_isbitset(allowed, id))
			continue;
		if (mode == MPOL_BIND && !numa_bitmask_isbitset(inherited_nodes, id))
		{
			topology.confined = true;
			continue;
		}

		copy_bitmask_to_bitmask(affinity, cpus);
		node.cpus = keep_cpus_of_node(cpus, id);
		topology.other_cpus -= node.cpus;
		if (node.cpus > 0)
			topology.nodes[topology.nnodes++] = node;
	}
	numa_bitmask_free(cpus);
}

/* Fill in the topology.  Returns NULL, or the reason for finding no node. */
static const char *
read_topology(void)
{
	struct bitmask *allowed;
	struct bitmask *affinity;
	const char *problem = NULL;

	if (pg_numa_init() < 0)
		return "the system does not support or does not permit NUMA calls";

	allowed = numa_allocate_nodemask();
	affinity = numa_allocate_cpumask();
	inherited_nodes = numa_allocate_nodemask();

	/* The first call reports the cpuset's nodes that have memory. */
	if (get_mempolicy(NULL, allowed->maskp, allowed->size + 1, NULL,
					  MPOL_F_MEMS_ALLOWED) < 0 ||
		get_mempolicy(&inherited_mode, inherited_nodes->maskp,
					  inherited_nodes->size + 1, NULL, 0) < 0 ||
		numa_sched_getaffinity(0, affinity) < 0)
		problem = "the system does not say which nodes the server may use";
	else
	{
		list_nodes(allowed, affinity);
		if (topology.nnodes == 0)
			problem = "no node has both memory and CPUs that the server may use";
	}

	numa_bitmask_free(affinity);
	numa_bitmask_free(allowed);
	return problem;
}

Size
BufferNumaBasePageSize(void)
{
	return sysconf(_SC_PAGESIZE);
}

/*
 * The bytes of the pool that a node holds with ease: its free huge pages, or
 * if huge_page_size is 0, a part of its memory.  If the system will not say,
 * there is no limit.
 */
uint64
BufferNumaNodeRoom(int node, Size huge_page_size)
{
	uint64		room = PG_UINT64_MAX;

	if (huge_page_size == 0)
	{
		long long	size = numa_node_size64(node, NULL);

		if (size > 0)
			room = size / MEMORY_PER_ROOM;
	}
	else
	{
		char		path[MAXPGPATH];
		FILE	   *file;
		unsigned long pages;

		/* This counts the pages that are reserved for us but not yet touched. */
		snprintf(path, sizeof(path),
				 "/sys/devices/system/node/node%d/hugepages/hugepages-%zukB/free_hugepages",
				 node, huge_page_size / 1024);
		if ((file = AllocateFile(path, "r")) != NULL)
		{
			if (fscanf(file, "%lu", &pages) == 1)
				room = (uint64) pages * huge_page_size;
			FreeFile(file);
		}
	}
	return room;
}

/*
 * The node on which this process runs now, or BUFFER_NO_NODE if the system
 * will not say.  It need not be a node that has partitions.
 */
int
BufferNumaCurrentNode(void)
{
	unsigned int node;
	int			cpu;

	if (syscall(SYS_getcpu, NULL, &node, NULL) == 0)
		return (int) node;

	/* The C library can often tell the CPU without a system call. */
	cpu = sched_getcpu();
	return cpu < 0 ? BUFFER_NO_NODE : Max(numa_node_of_cpu(cpu), BUFFER_NO_NODE);
}

/* These calls have no effect, and may well fail. */
static int
try_calls(void)
{
	(void) syscall(SYS_getcpu, NULL, NULL, NULL);
	(void) mbind(NULL, 0, MPOL_DEFAULT, NULL, 0, 0);
	(void) set_mempolicy(MPOL_DEFAULT, NULL, 0);
	(void) syscall(SYS_sched_setaffinity, 0, 0UL, NULL);
#ifdef SYS_set_mempolicy_home_node
	if (topology.confined)
		(void) syscall(SYS_set_mempolicy_home_node, NULL, 0UL, 0UL, 0UL);
#endif
	return 0;
}

/*
 * Would a seccomp filter kill us for setting a policy or an affinity?  A process
 * asks once, and its children inherit the answer.
 */
static bool
calls_are_fatal(void)
{
	static bool asked = false;
	static bool fatal = false;

	if (!asked)
		fatal = SeccompWouldKill(try_calls);
	asked = true;
	return fatal;
}

static int
set_policy(char *start, Size size, int mode, const struct bitmask *nodes)
{
	if (calls_are_fatal())
		return EPERM;
	return mbind(start, size, mode, nodes->maskp, nodes->size + 1, 0) < 0 ? errno : 0;
}

static int
set_home_node(char *start, Size size, int node)
{
#ifdef SYS_set_mempolicy_home_node
	return syscall(SYS_set_mempolicy_home_node, start, size,
				   (unsigned long) node, 0UL) < 0 ? errno : 0;
#else
	return ENOSYS;
#endif
}

/* Give whole memory pages the policy that the server inherited. */
int
BufferNumaSetInherited(char *start, Size size)
{
	return set_policy(start, size, inherited_mode, inherited_nodes);
}

/* Have whole memory pages come from a node, for as long as it has any. */
int
BufferNumaSetPreferred(char *start, Size size, int node)
{
	struct bitmask *mask;
	int			error;

	if (topology.confined)
	{
		error = BufferNumaSetInherited(start, size);
		if (error == 0 && numa_bitmask_weight(inherited_nodes) > 1)
			error = set_home_node(start, size, node);
		return error;
	}

	mask = numa_bitmask_setbit(numa_allocate_nodemask(), node);
	error = set_policy(start, size, MPOL_PREFERRED, mask);
	numa_bitmask_free(mask);
	return error;
}

/*
 * Cut whole memory pages into stripes, and have those come from some nodes in
 * turn.  There are only a few, since each is a mapping for fork() to copy.
 */
int
BufferNumaSetStriped(char *start, Size size, Size page_size,
					 const BufferNumaNode *nodes, int nnodes)
{
	Size		pages = size / page_size;
	int			error = 0;

	for (int left = Min(pages, STRIPES_PER_NODE * nnodes); left > 0 && error == 0; left--)
	{
		Size		stripe = pages / left;

		error = BufferNumaSetPreferred(start, stripe * page_size,
									   nodes[left % nnodes].id);
		start += stripe * page_size;
		pages -= stripe;
	}
	return error;
}

/* Have whole memory pages come from some nodes in turn. */
int
BufferNumaSetInterleaved(char *start, Size size, Size page_size,
						 const BufferNumaNode *nodes, int nnodes)
{
	struct bitmask *mask;
	int			error;

	/* Only MPOL_BIND confines, and it does not interleave. */
	if (topology.confined)
		return BufferNumaSetStriped(start, size, page_size, nodes, nnodes);

	mask = numa_allocate_nodemask();
	for (int i = 0; i < nnodes; i++)
		numa_bitmask_setbit(mask, nodes[i].id);
	error = set_policy(start, size, MPOL_INTERLEAVE, mask);
	numa_bitmask_free(mask);
	return error;
}

/*
 * Keep this process to those of its CPUs that are on a node.  With
 * BUFFER_NO_NODE it keeps them all, which tests the call.
 */
int
BufferNumaRunOn(int node)
{
	struct bitmask *cpus = numa_allocate_cpumask();
	int			error = 0;

	if (calls_are_fatal())
		error = EPERM;
	else if (numa_sched_getaffinity(0, cpus) < 0)
		error = errno;
	else if (node != BUFFER_NO_NODE && keep_cpus_of_node(cpus, node) == 0)
		error = EINVAL;
	else if (numa_sched_setaffinity(0, cpus) < 0)
		error = errno;

	numa_bitmask_free(cpus);
	return error;
}

/*
 * Have this process allocate on the node where it runs.  With false it keeps
 * the inherited policy, which tests the call.
 */
int
BufferNumaAllocateLocally(bool local)
{
	long		result;

	if (calls_are_fatal())
		return EPERM;
	if (local)
		result = set_mempolicy(MPOL_LOCAL, NULL, 0);
	else
		result = set_mempolicy(inherited_mode, inherited_nodes->maskp,
							   inherited_nodes->size + 1);
	return result < 0 ? errno : 0;
}

/*
 * Find the nodes of memory pages that this process has touched.  A page that
 * is not in memory gets a negative number.
 */
void
BufferNumaLocatePages(void **pages, int count, int *nodes)
{
	/* A filter that kills for mbind() is likely to kill for move_pages(). */
	if (!calls_are_fatal() && pg_numa_query_pages(0, count, pages, nodes) == 0)
		return;

	/* Containers that refuse move_pages() may allow this slower way. */
	for (int i = 0; i < count; i++)
	{
		if (get_mempolicy(&nodes[i], NULL, 0, pages[i], MPOL_F_NODE | MPOL_F_ADDR) < 0)
			ereport(ERROR,
					(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					 errmsg("could not find the NUMA node of a memory page: %m")));
	}
}

#else							/* !CAN_PLACE */

static const char *
read_topology(void)
{
#ifdef USE_LIBNUMA
	return "the server was built with EXEC_BACKEND";
#else
	return "the server was built without libnuma";
#endif
}

Size
BufferNumaBasePageSize(void)
{
	return 0;
}

uint64
BufferNumaNodeRoom(int node, Size huge_page_size)
{
	return 0;
}

int
BufferNumaCurrentNode(void)
{
	return BUFFER_NO_NODE;
}

int
BufferNumaSetInherited(char *start, Size size)
{
	return ENOSYS;
}

int
BufferNumaSetPreferred(char *start, Size size, int node)
{
	return ENOSYS;
}

int
BufferNumaSetStriped(char *start, Size size, Size page_size,
					 const BufferNumaNode *nodes, int nnodes)
{
	return ENOSYS;
}

int
BufferNumaSetInterleaved(char *start, Size size, Size page_size,
						 const BufferNumaNode *nodes, int nnodes)
{
	return ENOSYS;
}

int
BufferNumaRunOn(int node)
{
	return ENOSYS;
}

int
BufferNumaAllocateLocally(bool local)
{
	return ENOSYS;
}

void
BufferNumaLocatePages(void **pages, int count, int *nodes)
{
	ereport(ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("NUMA is not supported by this build")));
}

#endif							/* CAN_PLACE */

/*
 * The nodes that the server may use.  We look only once, so that sizing and
 * creating shared memory agree.
 */
const BufferNumaTopology *
BufferNumaGetTopology(void)
{
	if (topology.nnodes == 0 && topology.problem == NULL)
		topology.problem = read_topology();
	return &topology;
}

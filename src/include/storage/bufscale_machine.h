/*-------------------------------------------------------------------------
 *
 * bufscale_machine.h
 *	  What the operating system says about the machine, and does for us.
 *
 * This is the lowest layer of bufscale.  It knows nothing of buffers.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_machine.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_MACHINE_H
#define BUFSCALE_MACHINE_H

/* In place of a node's number: none, or none that we know of */
#define BUFFER_NO_NODE	(-1)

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

/* seccomp.c */
extern bool SeccompWouldKill(int (*calls) (void));

/* numa_system.c; the functions that set something return 0 or an errno */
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

/* numa_choice.c */
typedef enum BufscaleNumaMode
{
	BUFSCALE_NUMA_OFF,
	BUFSCALE_NUMA_ON,
	BUFSCALE_NUMA_AUTO,
} BufscaleNumaMode;

extern PGDLLIMPORT int bufscale_numa;

extern const char *BufferNumaReasonNotToPlace(void);
extern int	BufferNumaNodeCount(void);

/* huge_system.c */
extern const char *HugeSystemObstacle(void);
extern const char *HugeSystemKernelRelease(void);
extern bool HugeSystemIsDistrusted(const char *release);
extern Size HugeSystemPageSize(void);
extern bool HugeSystemHasSeveralNodes(void);
extern void *HugeSystemFreeAddress(Size size, Size alignment);
extern bool HugeSystemVisitMappings(void (*visit) (char *start, char *end));
extern int	HugeSystemResidentBytes(char *start, Size size);
extern int	HugeSystemCollapse(char *start, Size size);

/* memory_system.c */
extern int64 MemorySystemSpare(void);
extern Size MemorySystemPageSize(void);
extern void MemorySystemInit(void);
extern int	MemorySystemCommit(char *start, Size size);
extern int	MemorySystemRelease(char *start, Size size);
extern void MemorySystemSetDumped(char *start, Size size, bool dumped);

#endif							/* BUFSCALE_MACHINE_H */

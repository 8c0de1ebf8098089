/*-------------------------------------------------------------------------
 *
 * buf_numa.h
 *	  Places the partitions of the buffer pool on NUMA nodes.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/buf_numa.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUF_NUMA_H
#define BUF_NUMA_H

extern int	BufferNumaNodeCount(void);
extern Size BufferNumaShmemSize(void);
extern void BufferNumaShmemInit(void);
extern void BufferNumaLogPlacement(void);
extern int	BufferNumaCurrentNode(void);

#endif							/* BUF_NUMA_H */

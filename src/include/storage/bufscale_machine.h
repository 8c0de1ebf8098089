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

#include "port/atomics.h"
#include "storage/procnumber.h"

/* ----------------
 * seccomp.c
 * ----------------
 */

extern bool SeccompWouldKill(int (*calls) (void));

/* ----------------
 * memory_room.c
 * ----------------
 */

/* In bytes.  Both are PG_INT64_MAX if there is no limit. */
typedef struct MemoryLimit
{
	int64		limit;			/* the least of any group that we are in */
	int64		left;			/* once the kernel has reclaimed its caches */
} MemoryLimit;

extern MemoryLimit MemoryLimitRead(void);
extern int64 MemoryRoom(void);

/*
 * This is a counter that any miss may have to add to.  The processes are spread
 * over several cache lines, so that they seldom write the same one.
 */
typedef struct BufferCounter
{
	union
	{
		pg_atomic_uint64 count;
		char		pad[PG_CACHE_LINE_SIZE];
	}			stripes[16];
} BufferCounter;

static inline void
BufferCounterInit(BufferCounter *counter)
{
	for (int i = 0; i < lengthof(counter->stripes); i++)
		pg_atomic_init_u64(&counter->stripes[i].count, 0);
}

static inline void
BufferCounterAdd(BufferCounter *counter)
{
	uint32		stripe = (uint32) MyProcNumber % lengthof(counter->stripes);

	pg_atomic_fetch_add_u64(&counter->stripes[stripe].count, 1);
}

static inline uint64
BufferCounterSum(BufferCounter *counter)
{
	uint64		sum = 0;

	for (int i = 0; i < lengthof(counter->stripes); i++)
		sum += pg_atomic_read_u64(&counter->stripes[i].count);
	return sum;
}

#endif							/* BUFSCALE_MACHINE_H */

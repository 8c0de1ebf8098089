/*-------------------------------------------------------------------------
 *
 * bufscale_huge_internal.h
 *	  For the files in huge/, and for the settings, the views and the tests.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_huge_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_HUGE_INTERNAL_H
#define BUFSCALE_HUGE_INTERNAL_H

#include "port/atomics.h"
#include "storage/bufscale_huge.h"
#include "storage/pg_shmem.h"

/* ----------------
 * huge_system.c
 * ----------------
 */

extern const char *HugeSystemObstacle(void);
extern const char *HugeSystemKernelRelease(void);
extern bool HugeSystemIsDistrusted(const char *release);
extern Size HugeSystemPageSize(void);
extern bool HugeSystemHasSeveralNodes(void);
extern void *HugeSystemFreeAddress(Size size, Size alignment);
extern bool HugeSystemVisitMappings(void (*visit) (char *start, char *end));
extern int	HugeSystemResidentBytes(char *start, Size size);
extern int	HugeSystemCollapse(char *start, Size size);

/* ----------------
 * huge_segment.c
 * ----------------
 */

typedef enum BufscaleHugePages
{
	BUFSCALE_HUGE_PAGES_OFF,
	BUFSCALE_HUGE_PAGES_AUTO,
	BUFSCALE_HUGE_PAGES_ON,		/* also on a kernel that we distrust */
} BufscaleHugePages;

/* There is no lock.  After start-up only the background writer writes here. */
typedef struct BufferHugeControl
{
	pg_atomic_uint64 bytes;		/* of the main segment, on huge pages */
	pg_atomic_uint64 refusals;	/* attempts to collapse that failed */
	int64		other_waste;	/* see collapse.c */
	bool		unfinished;		/* is more collapsing due?  Tests ask that. */
	bool		logged;			/* has the log been told the outcome? */
	bool		pool_has_grown; /* then no frontier can be trusted */
} BufferHugeControl;

extern PGDLLIMPORT int bufscale_huge_pages;
extern PGDLLIMPORT BufferHugeControl *BufferHuge;

/* If the segment is to get no huge pages of either kind, the reason; else NULL */
extern PGDLLIMPORT const char *BufferHugeObstacle;

extern void BufferHugeNewSegment(struct PGShmemHeader *segment);

#endif							/* BUFSCALE_HUGE_INTERNAL_H */

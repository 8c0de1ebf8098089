/*-------------------------------------------------------------------------
 *
 * huge_segment.c
 *	  Decides which kind of memory pages the main shared memory segment gets.
 *
 * Stock uses huge pages only if an administrator has reserved them.  Where it
 * has got none, we prepare the segment for transparent ones:
 *
 * 1. BufferHugeSegmentAddress() proposes an address for the mapping.  A huge
 *    page must be aligned both in memory and within the segment, so the
 *    segment has to begin on a huge page's boundary.
 * 2. BufferHugeNewSegment() sees what became of that, and sets
 *    BufferHugeCollapseSize.  NUMA placement takes it into account.
 *
 * Neither step touches memory, so start-up does not wait for huge pages.
 * Both run in the postmaster, from which every process inherits the decision,
 * and are repeated at a crash restart.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/huge/huge_segment.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/bufscale_huge_internal.h"
#include "storage/bufscale_modules.h"
#include "storage/pg_shmem.h"
#include "storage/shmem.h"

/* GUC variable */
int			bufscale_huge_pages = BUFSCALE_HUGE_PAGES_AUTO;

BufferHugeControl *BufferHuge = NULL;
Size		BufferHugeCollapseSize = 0;

/* Under EXEC_BACKEND, the postmaster's children are left with this value. */
const char *BufferHugeObstacle = "this build cannot ask for transparent huge pages";

/* The size of the segment if it is on reserved huge pages, else 0 */
static Size reserved_bytes = 0;

static const char *
find_obstacle(void)
{
	static char distrust[256];
	const char *obstacle;

	if (huge_pages == HUGE_PAGES_OFF)
		return "huge_pages is off";
	if (bufscale_huge_pages == BUFSCALE_HUGE_PAGES_OFF)
		return "bufscale.huge_pages is off";
	if (shared_memory_type != SHMEM_TYPE_MMAP)
		return "shared_memory_type is not \"mmap\"";
	if (!IsPostmasterEnvironment)
		return "there is no background writer";

	obstacle = HugeSystemObstacle();
	if (obstacle != NULL || bufscale_huge_pages == BUFSCALE_HUGE_PAGES_ON ||
		!HugeSystemIsDistrusted(HugeSystemKernelRelease()))
		return obstacle;

	snprintf(distrust, sizeof(distrust),
			 "Linux %s may corrupt them when it swaps them in; bufscale.huge_pages = on overrides this",
			 HugeSystemKernelRelease());
	return distrust;
}

/*
 * Where to map a segment that gets no reserved huge pages, or NULL if anywhere
 * will do.  Pass it to mmap() as a hint, which can do no harm.
 */
void *
BufferHugeSegmentAddress(Size size)
{
	if (find_obstacle() != NULL)
		return NULL;
	return HugeSystemFreeAddress(size, HugeSystemPageSize());
}

/*
 * Call this as soon as the main segment exists, and before placing any of it.
 */
void
BufferHugeNewSegment(PGShmemHeader *segment)
{
	BufferHugeCollapseSize = 0;
	reserved_bytes = 0;

	if (huge_pages_status == HUGE_PAGES_ON)
	{
		BufferHugeObstacle = NULL;
		reserved_bytes = segment->totalsize;
		return;
	}

	BufferHugeObstacle = find_obstacle();
	if (BufferHugeObstacle == NULL && (uintptr_t) segment % HugeSystemPageSize() != 0)
		BufferHugeObstacle = "the kernel did not map shared memory at an aligned address";
	if (BufferHugeObstacle == NULL)
		BufferHugeCollapseSize = HugeSystemPageSize();
}

Size
BufferHugeShmemSize(void)
{
	return CACHELINEALIGN(sizeof(BufferHugeControl));
}

void
BufferHugeShmemInit(void)
{
	bool		found;

	BufferHuge = ShmemInitStruct("Buffer Huge Pages", sizeof(BufferHugeControl),
								 &found);
	if (found)
		return;

	pg_atomic_init_u64(&BufferHuge->bytes, reserved_bytes);
	pg_atomic_init_u64(&BufferHuge->refusals, 0);
	BufferHuge->other_waste = 0;
	BufferHuge->unfinished = false;
	BufferHuge->logged = false;
}

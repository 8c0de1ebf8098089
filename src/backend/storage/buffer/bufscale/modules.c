/*-------------------------------------------------------------------------
 *
 * modules.c
 *	  Sets up the modules of bufscale, from the lowest layer upwards.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/modules.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/bufscale.h"
#include "storage/bufscale_huge_internal.h"
#include "storage/bufscale_modules.h"
#include "storage/bufscale_numa_internal.h"
#include "storage/bufscale_registry_internal.h"
#include "storage/bufscale_resize_internal.h"
#include "storage/shmem.h"

typedef struct BufscaleModule
{
	Size		(*size) (void);
	void		(*init) (void);
	bool		early;			/* before the descriptors are first written? */
} BufscaleModule;

/* This is in the server, since the extension's file may be newer than that. */
const char	BufscaleVersion[] = BUFSCALE_VERSION;

/* A module may rely on those before it. */
static const BufscaleModule modules[] = {
	{BufferPartitionShmemSize, BufferPartitionShmemInit, true},
	{BufferNumaShmemSize, BufferNumaShmemInit, true},
	{BufferSizeShmemSize, BufferSizeShmemInit, true},
	{BufferGuardShmemSize, BufferGuardShmemInit, true},
	{BufferHugeShmemSize, BufferHugeShmemInit},
	{BufferMemoryShmemSize, BufferMemoryShmemInit},
	{BufferFreeListShmemSize, BufferFreeListShmemInit},
	{BufferHandsShmemSize, BufferHandsShmemInit},
	{ProcNumaShmemSize, ProcNumaShmemInit},
	{ProcPinShmemSize, ProcPinShmemInit},
	{BufferMissLockShmemSize, BufferMissLockShmemInit},
	{BufferLookupShmemSize, BufferLookupShmemInit},
	{BufferRelScanShmemSize, BufferRelScanShmemInit},
	{HotPageHoldsShmemSize, HotPageHoldsShmemInit},
	{HotPageHeatShmemSize, HotPageHeatShmemInit},
	{BufferPassShmemSize, BufferPassShmemInit},
	{BufferKeepShmemSize, BufferKeepShmemInit},
	{KeepSettingsShmemSize, KeepSettingsShmemInit},
	{KeepChangesShmemSize, KeepChangesShmemInit},
	{BufferHotColdShmemSize, BufferHotColdShmemInit},
	{BufferSearchShmemSize, BufferSearchShmemInit},
	{VictimQueuesShmemSize, VictimQueuesShmemInit},
	{BufferResizeShmemSize, BufferResizeShmemInit},
	{BufferSampleQueueShmemSize, BufferSampleQueueShmemInit},
	{BufferAdviceShmemSize, BufferAdviceShmemInit},
	{BufferBaselineShmemSize, BufferBaselineShmemInit},
	{ReadAheadShmemSize, ReadAheadShmemInit},
	{ReadAheadCopyShmemSize, ReadAheadCopyShmemInit},
	{BufferWarmShmemSize, BufferWarmShmemInit},
};

Size
BufscaleShmemSize(void)
{
	Size		size = 0;

	BufferPartitionPlanNodes(Max(BufferNumaNodeCount(), 1));

	for (int i = 0; i < lengthof(modules); i++)
		size = add_size(size, modules[i].size());
	return size;
}

/*
 * The main segment of shared memory has been created, and nothing but its header
 * has been touched.
 */
void
BufscaleNewSegment(struct PGShmemHeader *segment)
{
	BufferHugeNewSegment(segment);
	BufferNumaExpectHugePages(BufferHugeCollapseSize);
	BufferNumaNewSegment(segment);
	ProcPinNewSegment(segment);
}

/*
 * Create, or attach to, the memory of the early modules or of the others.
 */
void
BufscaleShmemInit(bool early)
{
	for (int i = 0; i < lengthof(modules); i++)
	{
		if (modules[i].early == early)
			modules[i].init();
	}
	if (!early && !IsUnderPostmaster)
		BufferSizeRetireAtStart();
}

/*
 * Say what came of the set-up.  The startup process calls this, since the
 * postmaster creates shared memory before the logging collector runs.
 */
void
BufscaleLogStartup(void)
{
	BufferNumaLogPlacement();
	BufferSizeLogStartup();
	BufferGuardLogStartup();
	ProcPinLogProblems();
}

/*
 * Return PG_VERSION_STR with our suffix after the version, which is where
 * packagers put theirs.  The result is in static storage.
 */
const char *
BufscaleVersionString(void)
{
	static const char whole[] = PG_VERSION_STR;
	static const char head[] = "PostgreSQL " PG_VERSION;
	static char result[sizeof(whole) + sizeof(BUFSCALE_SUFFIX)];

	Assert(strncmp(whole, head, strlen(head)) == 0);
	snprintf(result, sizeof(result), "%s%s%s",
			 head, BUFSCALE_SUFFIX, &whole[strlen(head)]);
	return result;
}

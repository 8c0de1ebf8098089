/*-------------------------------------------------------------------------
 *
 * buf_modules.c
 *	  The modules of bufscale that have shared memory.
 *
 * buf_init.c sizes and sets them up through this list.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/buf_modules.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/buf_clock.h"
#include "storage/buf_evict.h"
#include "storage/buf_feed.h"
#include "storage/buf_freelist.h"
#include "storage/buf_ghost.h"
#include "storage/buf_hotcold.h"
#include "storage/buf_keep.h"
#include "storage/buf_lookup.h"
#include "storage/buf_numa.h"
#include "storage/buf_partition.h"
#include "storage/buf_relscan.h"
#include "storage/buf_search.h"
#include "storage/buf_split.h"
#include "storage/bufscale.h"
#include "storage/proc_numa.h"
#include "storage/proc_pin.h"
#include "storage/shmem.h"
#include "utils/keep_relations.h"

typedef struct BufscaleModule
{
	Size		(*size) (void);
	void		(*init) (void);
	bool		early;			/* before the descriptors are first written? */
} BufscaleModule;

/* In the server, since the extension's file may be newer than the running one */
const char	BufscaleVersion[] = BUFSCALE_VERSION;

/* A module may rely on those before it. */
static const BufscaleModule modules[] = {
	{BufferPartitionShmemSize, BufferPartitionShmemInit, true},
	{BufferNumaShmemSize, BufferNumaShmemInit, true},
	{BufferFreeListShmemSize, BufferFreeListShmemInit},
	{BufferClockShmemSize, BufferClockShmemInit},
	{BufferSearchShmemSize, BufferSearchShmemInit},
	{BufferHotColdShmemSize, BufferHotColdShmemInit},
	{BufferSplitShmemSize, BufferSplitShmemInit},
	{BufferGhostShmemSize, BufferGhostShmemInit},
	{BufferFeedShmemSize, BufferFeedShmemInit},
	{BufferEvictShmemSize, BufferEvictShmemInit},
	{ProcNumaShmemSize, ProcNumaShmemInit},
	{ProcPinShmemSize, ProcPinShmemInit},
	{BufferLookupShmemSize, BufferLookupShmemInit},
	{BufferKeepShmemSize, BufferKeepShmemInit},
	{KeepSettingsShmemSize, KeepSettingsShmemInit},
	{BufferRelScanShmemSize, BufferRelScanShmemInit},
};

Size
BufscaleShmemSize(void)
{
	Size		size = 0;

	for (int i = 0; i < lengthof(modules); i++)
		size = add_size(size, modules[i].size());
	return size;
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
}

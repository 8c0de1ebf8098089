/*-------------------------------------------------------------------------
 *
 * buf_ghost.c
 *	  A lossy record of the pages that were evicted lately.
 *
 * buf_hotcold.c asks here whether a page that it has to read was evicted too
 * soon.  Time is measured in evictions, which buf_split.c counts.
 *
 * Nothing but the choice of victims depends on the answer, so there is no lock
 * and no barrier.  A later ghost overwrites an earlier one, two processes may
 * both take one, and a ghost may be mistaken for that of a page with a similar
 * hash, or for a young one after 256 epochs.  The place uses up more of the 32
 * bits as the pool grows: at 1TB one lookup in 64 matches by chance.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/buf_ghost.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/buf_ghost.h"
#include "storage/buf_numa.h"
#include "storage/buf_split.h"
#include "storage/shmem.h"

#define EPOCH_BITS	8
#define EPOCH_MASK	((1 << EPOCH_BITS) - 1)

BufferGhostPlace *BufferGhosts = NULL;
uint32		BufferGhostPlaces = 0;

/* Enough for most of the young ghosts, and a sample of the old */
static uint32
place_count(void)
{
	return NBuffers / 2;
}

Size
BufferGhostShmemSize(void)
{
	return CACHELINEALIGN(mul_size(place_count(), sizeof(BufferGhostPlace)));
}

void
BufferGhostShmemInit(void)
{
	bool		found;

	BufferGhostPlaces = place_count();
	BufferGhosts = ShmemInitStruct("Buffer Ghosts", BufferGhostShmemSize(), &found);
	BufferNumaInterleave(BufferGhosts, BufferGhostShmemSize());
	if (found)
		return;

	for (uint32 i = 0; i < BufferGhostPlaces; i++)
	{
		for (int kind = 0; kind < NUM_BUFFER_GHOST_KINDS; kind++)
			pg_atomic_init_u32(&BufferGhosts[i].words[kind], 0);
	}
}

static inline uint32
current_epoch(BufferGhostKind kind)
{
	uint64		evictions = BufferSplitCount(kind == BUFFER_GHOST_HOT ?
											 BUFFER_HOT_EVICTIONS :
											 BUFFER_COLD_EVICTIONS);

	return (uint32) (evictions / Max(NBuffers / BUFFER_GHOST_EPOCHS_PER_POOL, 1));
}

/*
 * Note that a page has been evicted.
 */
void
BufferGhostLeave(uint32 hashcode, BufferGhostKind kind)
{
	pg_atomic_write_u32(&BufferGhostPlaceOf(hashcode)->words[kind],
						hashcode << EPOCH_BITS | (current_epoch(kind) & EPOCH_MASK));
}

/*
 * Remove a page's ghost and return its age in epochs, or -1 if it has none.
 */
int
BufferGhostTake(uint32 hashcode, BufferGhostKind kind)
{
	pg_atomic_uint32 *place = &BufferGhostPlaceOf(hashcode)->words[kind];
	uint32		word = pg_atomic_read_u32(place);

	if (word == 0 || (word & ~EPOCH_MASK) != hashcode << EPOCH_BITS)
		return -1;

	pg_atomic_write_u32(place, 0);

	/* The evicting process may have counted further than we have. */
	return Max((int) ((current_epoch(kind) + 1 - word) & EPOCH_MASK) - 1, 0);
}

/*-------------------------------------------------------------------------
 *
 * hotcold_ghosts.c
 *	  A lossy record of the pages that were evicted lately.
 *
 * hotcold.c asks here whether a page that it has to read was evicted too
 * soon.  Time is measured in evictions, which hotcold_balance.c counts.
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
 *	  src/backend/storage/buffer/bufscale/policy/hotcold_ghosts.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_prefetch.h"
#include "storage/bufscale_policy_hotcold.h"
#include "storage/bufscale_pool.h"
#include "storage/shmem.h"
#include "utils/memutils.h"

#define EPOCH_BITS	8
#define EPOCH_MASK	((1 << EPOCH_BITS) - 1)

/*
 * A page's hash leads to one place, which has a word for each kind:
 *
 *	 31                        8 7        0
 *	| low 24 bits of the hash   |  epoch   |		or zero, if there is none
 */
typedef struct BufferGhostPlace
{
	pg_atomic_uint32 words[NUM_BUFFER_GHOST_KINDS];
} BufferGhostPlace;

static BufferGhostPlace *BufferGhosts = NULL;
static uint32 BufferGhostPlaces = 0;

static inline BufferGhostPlace *
BufferGhostPlaceOf(uint32 hashcode)
{
	return &BufferGhosts[((uint64) hashcode * BufferGhostPlaces) >> 32];
}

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

	/* New shared memory is zero, which means that there are no ghosts. */
	Assert(found || pg_memory_is_all_zeros(BufferGhosts, BufferGhostShmemSize()));
}

static inline uint32
current_epoch(BufferGhostKind kind)
{
	uint64		evictions = BufferBalanceCount(kind == BUFFER_GHOST_HOT ?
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

void
BufferGhostPrefetch(uint32 hashcode)
{
	pg_prefetch_line(BufferGhostPlaceOf(hashcode));
}

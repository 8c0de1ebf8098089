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
 * hash, or for a young one after 1024 epochs.  The place uses up more of the
 * 32 bits as the pool grows: at 1TB one lookup in 32 matches by chance.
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
#include "storage/bufscale_modules.h"
#include "storage/bufscale_numa.h"
#include "storage/bufscale_policy_hotcold.h"
#include "storage/bufscale_registry.h"
#include "storage/shmem.h"
#include "utils/memutils.h"

/* An epoch lasts for this part of a poolful of evictions. */
#define EPOCHS_PER_POOL	128

/* A ghost may seem to come from this far in the future. */
#define FUTURE_EPOCHS	16

#define EPOCH_BITS	10
#define EPOCH_MASK	((1 << EPOCH_BITS) - 1)

/*
 * A page's hash leads to one place, which has a word for each kind:
 *
 *	 31                       10 9        0
 *	| low 22 bits of the hash   |  epoch   |		or zero, if there is none
 */
typedef struct BufferGhostPlace
{
	pg_atomic_uint32 words[NUM_BUFFER_GHOST_KINDS];
} BufferGhostPlace;

static BufferGhostPlace *BufferGhosts = NULL;

/* With more places than active buffers, ghosts would outlive their epochs. */
static inline BufferGhostPlace *
BufferGhostPlaceOf(uint32 hashcode)
{
	return &BufferGhosts[((uint64) hashcode * BufferPoolActiveSize()) >> 32];
}

/* With fewer places, too many losses would go unnoticed. */
static uint32
place_count(void)
{
	return NBuffers;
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

	BufferGhosts = ShmemInitStruct("Buffer Ghosts", BufferGhostShmemSize(), &found);
	BufferNumaInterleave(BufferGhosts, BufferGhostShmemSize());

	/* New shared memory is zero, which means that there are no ghosts. */
	Assert(found || pg_memory_is_all_zeros(BufferGhosts, BufferGhostShmemSize()));
}

static inline int
epoch_length(void)
{
	return Max(BufferPoolActiveSize() / EPOCHS_PER_POOL, 1);
}

static inline uint32
current_epoch(BufferGhostKind kind)
{
	uint64		evictions;

	if (kind == BUFFER_GHOST_EARLY)
		evictions = BufferBalanceCount(BUFFER_EARLY_EVICTIONS);
	else
		evictions = BufferBalanceCount(BUFFER_COLD_EVICTIONS) +
			BufferBalanceCount(BUFFER_HOT_EVICTIONS);
	return (uint32) (evictions / epoch_length());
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
 * Remove a page's ghost.  Returns whether it had one, of at most max_age
 * evictions.
 */
bool
BufferGhostTake(uint32 hashcode, BufferGhostKind kind, int max_age)
{
	pg_atomic_uint32 *place = &BufferGhostPlaceOf(hashcode)->words[kind];
	uint32		word = pg_atomic_read_u32(place);
	int			epochs;

	if (word == 0 || (word & ~EPOCH_MASK) != hashcode << EPOCH_BITS)
		return false;

	pg_atomic_write_u32(place, 0);

	/* The evicting process may have counted a batch further than we have. */
	epochs = (int) ((current_epoch(kind) + FUTURE_EPOCHS - word) & EPOCH_MASK) - FUTURE_EPOCHS;
	return epochs <= max_age / epoch_length();
}

void
BufferGhostPrefetch(uint32 hashcode)
{
	pg_prefetch_line(BufferGhostPlaceOf(hashcode));
}

/*-------------------------------------------------------------------------
 *
 * miss_locks.c
 *	  Miss locks: one victim for many backends that miss one page.
 *
 * BufferAlloc() in bufmgr.c holds the page's miss lock from a miss
 * until it has mapped a victim to the page.  Others who miss the page
 * meanwhile wait for that, and then find the buffer.  Users know these locks by
 * their wait event, BufferEvict, and by the setting bufscale.evict_lock.
 *
 * Most loads never miss one page twice at once, and for them the lock is three
 * writes to a cold, shared cache line.  So a process takes it only for its
 * first misses, and for as many again whenever it learns of a "collision": that
 * somebody has evicted a page in vain, as another entered the wanted one first.
 * While there are none, a miss reads one counter and writes nothing here.
 *
 * The lock only saves work.  The mapping lock still decides who enters a page,
 * and BufferAlloc() still copes with losing, so it is always correct to go on
 * without the lock.  README.bufscale explains why it cannot deadlock.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/lookup/miss_locks.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "port/pg_prefetch.h"
#include "storage/aio.h"
#include "storage/bufscale_lookup_internal.h"
#include "storage/bufscale_modules.h"

/*
 * Enough that a few hundred concurrent misses seldom share a lock.  If two
 * pages do, the second process goes on without it.
 */
#define NUM_MISS_LOCKS		1024

/*
 * After a collision, each process takes the lock for this many misses.  A load
 * that always collides thus wastes under 1% of the victims that it does in stock.
 */
#define WARY_MISSES			128

typedef struct BufferMissLock
{
	LWLock		lock;

	/*
	 * The hash of the page that the holder wants, so that nobody sleeps
	 * through the write of a victim for some other page.  It is set just
	 * after the lock is taken and read with no barrier: an old value costs a
	 * needless wait or a needless victim, no more.
	 */
	pg_atomic_uint32 hashcode;

	/* Statistics, written only by those who did not get the lock at once */
	pg_atomic_uint64 waits;		/* times that someone slept */
	pg_atomic_uint64 found;		/* times that the page then was there */
} BufferMissLock;

typedef union BufferMissLockPadded
{
	BufferMissLock evict;
	char		pad[PG_CACHE_LINE_SIZE];
} BufferMissLockPadded;

typedef struct BufferMissLockControl
{
	BufferMissLockPadded locks[NUM_MISS_LOCKS];

	/* Read with no barrier: an old value costs another collision, no more. */
	pg_atomic_uint32 collisions;
} BufferMissLockControl;

/* GUC variable */
bool		bufscale_evict_lock = true;

static BufferMissLockControl *MissLocks = NULL;

static uint32 collisions_seen = 0;
static int	wary_misses_left = WARY_MISSES;

Size
BufferMissLockShmemSize(void)
{
	return CACHELINEALIGN(sizeof(BufferMissLockControl));
}

void
BufferMissLockShmemInit(void)
{
	bool		found;

	MissLocks = ShmemInitStruct("Buffer Evict Locks", BufferMissLockShmemSize(),
								&found);
	if (found)
		return;

	pg_atomic_init_u32(&MissLocks->collisions, 0);
	for (int i = 0; i < NUM_MISS_LOCKS; i++)
	{
		BufferMissLock *evict = &MissLocks->locks[i].evict;

		LWLockInitialize(&evict->lock, LWTRANCHE_BUFFER_EVICT);
		pg_atomic_init_u32(&evict->hashcode, 0);
		pg_atomic_init_u64(&evict->waits, 0);
		pg_atomic_init_u64(&evict->found, 0);
	}
}

/* Slow path of BufferMissLockAcquire(): someone else holds the lock. */
static pg_noinline int
wait_and_look_again(BufferMissLock *evict, BufferTag *tag, uint32 hashcode,
					LWLock **held)
{
	LWLock	   *mapping_lock = BufMappingPartitionLock(hashcode);
	bool		acquired;
	int			buf_id;

	if (pg_atomic_read_u32(&evict->hashcode) != hashcode)
		return -1;

	/*
	 * If getting a victim fails, error context callbacks run before the lock
	 * is released, and they might read a page.  A holder must not wait.
	 */
	if (LWLockAnyHeldByMe(&MissLocks->locks[0].evict.lock, NUM_MISS_LOCKS,
						  sizeof(BufferMissLockPadded)))
		return -1;

	/* The holder needs the mapping lock; anyone might need our staged I/O. */
	LWLockRelease(mapping_lock);
	Assert(!LWLockAnyHeldByMe(BufMappingPartitionLockByIndex(0),
							  NUM_BUFFER_PARTITIONS, sizeof(LWLockPadded)));
	pgaio_submit_staged();

	acquired = LWLockAcquireOrWait(&evict->lock, LW_EXCLUSIVE);
	if (acquired)
		pg_atomic_write_u32(&evict->hashcode, hashcode);
	else
		pg_atomic_fetch_add_u64(&evict->waits, 1);

	LWLockAcquire(mapping_lock, LW_SHARED);
	buf_id = BufTableLookup(tag, hashcode);

	if (buf_id >= 0)
	{
		pg_atomic_fetch_add_u64(&evict->found, 1);
		if (acquired)
			LWLockRelease(&evict->lock);
	}
	else if (acquired)
		*held = &evict->lock;

	return buf_id;
}

/*
 * Called after a lookup has missed, with the page's mapping lock still held in
 * share mode.  That lock is held on return too, but may have been released in
 * between.
 *
 * Returns the page's buf_id if someone else has entered it meanwhile.  Else
 * returns -1: the caller is to find a victim, enter the page, and then pass
 * *held to BufferMissLockRelease(), or to BufferMissLockCollided().
 *
 * We wait at most once, so nobody starves.
 */
int
BufferMissLockAcquire(BufferTag *tag, uint32 hashcode, LWLock **held)
{
	BufferMissLock *evict = &MissLocks->locks[hashcode % NUM_MISS_LOCKS].evict;
	uint32		collisions = pg_atomic_read_u32(&MissLocks->collisions);

	Assert(LWLockHeldByMeInMode(BufMappingPartitionLock(hashcode), LW_SHARED));

	if (unlikely(collisions != collisions_seen))
	{
		collisions_seen = collisions;
		wary_misses_left = WARY_MISSES;
	}

	*held = NULL;
	if (wary_misses_left == 0 || !bufscale_evict_lock)
		return -1;
	wary_misses_left--;

	/*
	 * The mapping lock has kept the page out since the caller's lookup, so if
	 * we get the lock at once there is no need to look again.
	 */
	if (likely(LWLockConditionalAcquire(&evict->lock, LW_EXCLUSIVE)))
	{
		pg_atomic_write_u32(&evict->hashcode, hashcode);
		*held = &evict->lock;
		return -1;
	}

	return wait_and_look_again(evict, tag, hashcode, held);
}

/*
 * Like BufferMissLockRelease(), for a caller that has got a victim in vain.
 */
void
BufferMissLockCollided(LWLock *held)
{
	BufferMissLockRelease(held);
	if (bufscale_evict_lock)
		pg_atomic_fetch_add_u32(&MissLocks->collisions, 1);
}

void
BufferMissLockPrefetch(uint32 hashcode)
{
	if (wary_misses_left > 0)
		pg_prefetch_line(&MissLocks->locks[hashcode % NUM_MISS_LOCKS]);
}

BufferMissLockTotals
BufferMissLockCounts(void)
{
	BufferMissLockTotals totals = {0};

	for (int i = 0; i < NUM_MISS_LOCKS; i++)
	{
		totals.waits += pg_atomic_read_u64(&MissLocks->locks[i].evict.waits);
		totals.found += pg_atomic_read_u64(&MissLocks->locks[i].evict.found);
	}
	return totals;
}

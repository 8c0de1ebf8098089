/*-------------------------------------------------------------------------
 *
 * buf_evict.c
 *	  BufferEvict locks: one victim for many backends that miss one page.
 *
 * BufferAlloc() in bufmgr.c holds the page's BufferEvict lock from a miss
 * until it has mapped a victim to the page.  Others who miss the page
 * meanwhile wait for that, and then find the buffer.
 *
 * The lock only saves work.  The mapping lock still decides who enters a page,
 * and BufferAlloc() still copes with losing, so it is always correct to go on
 * without the lock.  README.bufscale explains why it cannot deadlock.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/buf_evict.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "port/pg_prefetch.h"
#include "storage/aio.h"
#include "storage/buf_evict.h"
#include "storage/bufscale.h"

/*
 * Enough that a few hundred concurrent misses seldom share a lock.  The one
 * that comes second goes on unprotected.
 */
#define NUM_EVICT_LOCKS		1024

typedef struct BufferEvictLock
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
} BufferEvictLock;

typedef union BufferEvictLockPadded
{
	BufferEvictLock evict;
	char		pad[PG_CACHE_LINE_SIZE];
} BufferEvictLockPadded;

/* GUC variable */
bool		bufscale_evict_lock = true;

static BufferEvictLockPadded *EvictLocks = NULL;

Size
BufferEvictShmemSize(void)
{
	return NUM_EVICT_LOCKS * sizeof(BufferEvictLockPadded);
}

void
BufferEvictShmemInit(void)
{
	bool		found;

	EvictLocks = ShmemInitStruct("Buffer Evict Locks", BufferEvictShmemSize(),
								 &found);
	if (found)
		return;

	for (int i = 0; i < NUM_EVICT_LOCKS; i++)
	{
		BufferEvictLock *evict = &EvictLocks[i].evict;

		LWLockInitialize(&evict->lock, LWTRANCHE_BUFFER_EVICT);
		pg_atomic_init_u32(&evict->hashcode, 0);
		pg_atomic_init_u64(&evict->waits, 0);
		pg_atomic_init_u64(&evict->found, 0);
	}
}

/* Slow path of BufferEvictBegin(): someone else holds the lock. */
static pg_noinline int
wait_and_look_again(BufferEvictLock *evict, BufferTag *tag, uint32 hashcode,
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
	if (LWLockAnyHeldByMe(&EvictLocks[0].evict.lock, NUM_EVICT_LOCKS,
						  sizeof(BufferEvictLockPadded)))
		return -1;

	/* The holder needs the mapping lock; anyone might need our staged I/O. */
	LWLockRelease(mapping_lock);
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
 * *held to BufferEvictEnd().
 *
 * We wait at most once, so nobody starves.
 */
int
BufferEvictBegin(BufferTag *tag, uint32 hashcode, LWLock **held)
{
	BufferEvictLock *evict = &EvictLocks[hashcode % NUM_EVICT_LOCKS].evict;

	Assert(LWLockHeldByMeInMode(BufMappingPartitionLock(hashcode), LW_SHARED));

	*held = NULL;
	if (!bufscale_evict_lock)
		return -1;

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

void
BufferEvictPrefetch(uint32 hashcode)
{
	pg_prefetch_line(&EvictLocks[hashcode % NUM_EVICT_LOCKS]);
}

/*
 * Report how often a backend has slept on a BufferEvict lock, and how often
 * one found its page at the second look and so needed no victim.
 */
void
BufferEvictCounts(uint64 *waits, uint64 *found)
{
	*waits = 0;
	*found = 0;
	for (int i = 0; i < NUM_EVICT_LOCKS; i++)
	{
		*waits += pg_atomic_read_u64(&EvictLocks[i].evict.waits);
		*found += pg_atomic_read_u64(&EvictLocks[i].evict.found);
	}
}

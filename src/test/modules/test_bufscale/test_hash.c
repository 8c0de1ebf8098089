/*-------------------------------------------------------------------------
 *
 * test_hash.c
 *	  A small partitioned hash table in shared memory, for tests.
 *
 * A key is its own hash value, so a test can choose the freelist.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/test/modules/test_bufscale/test_hash.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "utils/hsearch.h"

PG_MODULE_MAGIC;

#define TEST_HASH_CAPACITY		100
#define TEST_HASH_PARTITIONS	64

typedef struct TestHashLocks
{
	LWLock		locks[TEST_HASH_PARTITIONS];
} TestHashLocks;

static HTAB *table = NULL;
static TestHashLocks *shared = NULL;

/* Whether this process may take memory for the table, and how often it has */
static bool can_grow = false;
static int	growths = 0;

static uint32
identity_hash(const void *key, Size keysize)
{
	return *(const uint32 *) key;
}

static void *
table_alloc(Size size)
{
	if (!can_grow)
		return NULL;
	growths++;
	return ShmemAllocNoError(size);
}

/* Create the table or attach to it.  ShmemInitHash() takes no allocator. */
static void
attach_table(void)
{
	int			flags = HASH_ELEM | HASH_FUNCTION | HASH_PARTITION |
		HASH_SHARED_MEM | HASH_ALLOC | HASH_DIRSIZE;
	HASHCTL		info;
	bool		found;

	if (table != NULL)
		return;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);

	shared = ShmemInitStruct("test_bufscale locks", sizeof(TestHashLocks), &found);
	if (!found)
	{
		int			tranche = LWLockNewTrancheId();

		for (int i = 0; i < TEST_HASH_PARTITIONS; i++)
			LWLockInitialize(&shared->locks[i], tranche);
	}

	info.keysize = sizeof(uint32);
	info.entrysize = sizeof(uint32);
	info.hash = identity_hash;
	info.num_partitions = TEST_HASH_PARTITIONS;
	info.alloc = table_alloc;
	info.dsize = info.max_dsize = hash_select_dirsize(TEST_HASH_CAPACITY);
	info.hctl = ShmemInitStruct("test_bufscale hash",
								hash_get_shared_size(&info, flags), &found);

	can_grow = true;
	table = hash_create("test_bufscale hash", TEST_HASH_CAPACITY, &info,
						found ? flags | HASH_ATTACH : flags);
	can_grow = false;
	growths = 0;

	LWLockRelease(AddinShmemInitLock);
}

static bool
change_table(uint32 key, HASHACTION action)
{
	LWLock	   *lock;
	bool		done;

	attach_table();
	lock = &shared->locks[key % TEST_HASH_PARTITIONS];

	LWLockAcquire(lock, LW_EXCLUSIVE);
	done = hash_search(table, &key, action, NULL) != NULL;
	LWLockRelease(lock);
	return done;
}

/* Returns false if the table is full. */
PG_FUNCTION_INFO_V1(test_bufscale_hash_insert);
Datum
test_bufscale_hash_insert(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(change_table(PG_GETARG_INT32(0), HASH_ENTER_NULL));
}

/* Returns false if the key was not there. */
PG_FUNCTION_INFO_V1(test_bufscale_hash_delete);
Datum
test_bufscale_hash_delete(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(change_table(PG_GETARG_INT32(0), HASH_REMOVE));
}

/*
 * Hold nkeys entries and keep replacing one by another, on a random list, and
 * finally delete them.  The keys are among the 65536 from first_key on.  Any
 * refusal is an error.
 */
PG_FUNCTION_INFO_V1(test_bufscale_hash_churn);
Datum
test_bufscale_hash_churn(PG_FUNCTION_ARGS)
{
	uint32		first_key = PG_GETARG_INT32(0);
	int			nkeys = PG_GETARG_INT32(1);
	int			loops = PG_GETARG_INT32(2);
	uint32		keys[TEST_HASH_CAPACITY] = {0};

	if (nkeys < 1 || nkeys > TEST_HASH_CAPACITY || loops < nkeys)
		elog(ERROR, "invalid number of keys or loops");

	for (int64 i = 0; i < (int64) loops + nkeys; i++)
	{
		int			slot = i % nkeys;

		CHECK_FOR_INTERRUPTS();

		if (i >= nkeys && !change_table(keys[slot], HASH_REMOVE))
			elog(ERROR, "key %u was lost", keys[slot]);
		if (i >= loops)
			continue;

		keys[slot] = first_key + slot * TEST_HASH_PARTITIONS +
			pg_prng_uint32(&pg_global_prng_state) % TEST_HASH_PARTITIONS;
		if (!change_table(keys[slot], HASH_ENTER_NULL))
			elog(ERROR, "insert was refused while an entry was free");
	}
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(test_bufscale_hash_count);
Datum
test_bufscale_hash_count(PG_FUNCTION_ARGS)
{
	attach_table();
	PG_RETURN_INT64(hash_get_num_entries(table));
}

PG_FUNCTION_INFO_V1(test_bufscale_hash_can_grow);
Datum
test_bufscale_hash_can_grow(PG_FUNCTION_ARGS)
{
	attach_table();
	can_grow = PG_GETARG_BOOL(0);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(test_bufscale_hash_growths);
Datum
test_bufscale_hash_growths(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(growths);
}

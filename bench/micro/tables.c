/*-------------------------------------------------------------------------
 *
 * tables.c
 *	  Loads on a shared hash table alone: its freelists, and lookups.
 *
 * The tables are the module's own, but are made and locked like the buffer
 * mapping table, by the server's dynahash and LWLocks.  Built against a server
 * that has buf_hints.h, the lookups go through hints first, as that server's do,
 * and pay for the locked table whenever the hints fail.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "bufmicro.h"
#include "keys.h"
#include "miscadmin.h"
#include "storage/ipc.h"

#ifdef HAVE_BUF_HINTS
#include "storage/buf_hash.h"
#include "storage/buf_hints.h"
#endif

/* How many entries a backend holds at once in the freelist load */
#define CHURN_KEYS		64
#define CHURN_CAPACITY	(CHURN_KEYS * MaxBackends)

struct Entry
{
	BufferTag	tag;
	int			id;
};

static LWLockPadded *locks;
static HTAB *churn_table;
static HTAB *lookup_table;

#ifdef HAVE_BUF_HINTS
static BufferHints hints;
static BufferDescPadded *descriptors;
#endif

static void
request_memory(void)
{
	RequestNamedLWLockTranche("bufmicro", NUM_BUFFER_PARTITIONS);
	RequestAddinShmemSpace(hash_estimate_size(CHURN_CAPACITY, sizeof(struct Entry)));
	RequestAddinShmemSpace(hash_estimate_size(NBuffers, sizeof(struct Entry)));
#ifdef HAVE_BUF_HINTS
	RequestAddinShmemSpace(BufferHintsSize(NBuffers) + NBuffers * sizeof(BufferDescPadded));
#endif
}

static HTAB *
make_table(const char *name, long capacity)
{
	HASHCTL		info = {.keysize = sizeof(BufferTag),.entrysize = sizeof(struct Entry)};

	info.num_partitions = NUM_BUFFER_PARTITIONS;
	return ShmemInitHash(name, capacity, capacity, &info,
						 HASH_ELEM | HASH_BLOBS | HASH_PARTITION);
}

/* This runs in the postmaster, and backends inherit the pointers. */
static void
make_tables(void)
{
	nkeys = NBuffers;
	locks = GetNamedLWLockTranche("bufmicro");
	churn_table = make_table("bufmicro churn", CHURN_CAPACITY);
	lookup_table = make_table("bufmicro lookup", NBuffers);
#ifdef HAVE_BUF_HINTS
	descriptors = ShmemAlloc(NBuffers * sizeof(BufferDescPadded));
	BufferHintsAttach(&hints, ShmemAlloc(BufferHintsSize(NBuffers)), NBuffers);
	BufferHintsInit(&hints);
#endif
}

/* No other module is preloaded, so there are no earlier hooks to call. */
void
tables_install_hooks(void)
{
	shmem_request_hook = request_memory;
	shmem_startup_hook = make_tables;
}

static inline LWLock *
lock_partition(uint32 hash, LWLockMode mode)
{
	LWLock	   *lock = &locks[hash % NUM_BUFFER_PARTITIONS].lock;

	LWLockAcquire(lock, mode);
	return lock;
}

static inline uint32
hash_tag(const BufferTag *tag)
{
#ifdef HAVE_BUF_HINTS
	return BufferTagHash(tag);
#else
	return get_hash_value(lookup_table, tag);
#endif
}

static pg_noinline int
table_find(const BufferTag *tag)
{
	uint32		hash = hash_tag(tag);
	LWLock	   *lock;
	struct Entry *entry;
	int			id;

#ifdef HAVE_BUF_HINTS
	BufferHintSearch search = BufferHintsSearch(&hints, hash);

	while ((id = BufferHintsNext(&hints, &search)) >= 0)
	{
		if (BufferTagsEqual(&descriptors[id].bufferdesc.tag, tag))
			return id;
	}
#endif

	lock = lock_partition(hash, LW_SHARED);
	entry = hash_search_with_hash_value(lookup_table, tag, hash, HASH_FIND, NULL);
	id = entry != NULL ? entry->id : -1;
#ifdef HAVE_BUF_HINTS
	if (id >= 0)
		BufferHintsInsert(&hints, hash, id);
#endif
	LWLockRelease(lock);
	return id;
}

static void
table_insert(const BufferTag *tag, int id)
{
	uint32		hash = hash_tag(tag);
	LWLock	   *lock = lock_partition(hash, LW_EXCLUSIVE);
	struct Entry *entry = hash_search_with_hash_value(lookup_table, tag, hash, HASH_ENTER, NULL);

	entry->id = id;
#ifdef HAVE_BUF_HINTS
	BufferHintsInsert(&hints, hash, id);
	descriptors[id].bufferdesc.tag = *tag;
#endif
	LWLockRelease(lock);
}

static void
table_delete(const BufferTag *tag, int id)
{
	uint32		hash = hash_tag(tag);
	LWLock	   *lock = lock_partition(hash, LW_EXCLUSIVE);

#ifdef HAVE_BUF_HINTS
	ClearBufferTag(&descriptors[id].bufferdesc.tag);
	BufferHintsDelete(&hints, hash);
#endif
	hash_search_with_hash_value(lookup_table, tag, hash, HASH_REMOVE, NULL);
	LWLockRelease(lock);
}

static void
prepare_lookups(void)
{
	if (hash_get_num_entries(lookup_table) == 0)
		insert_all_keys();
	if (!all_keys_found())
		elog(ERROR, "the lookup table has lost a key");
}

/* Enter or remove this backend's keys, hashed alike in every server. */
static void
change_keys(uint32 first_key, HASHACTION action)
{
	for (uint32 key = first_key; key < first_key + CHURN_KEYS; key++)
	{
		BufferTag	tag = {.dbOid = MyProcNumber,.blockNum = key};
		uint32		hash = get_hash_value(churn_table, &tag);
		LWLock	   *lock = lock_partition(hash, LW_EXCLUSIVE);

		hash_search_with_hash_value(churn_table, &tag, hash, action, NULL);
		LWLockRelease(lock);
	}
}

/* An operation is one insertion and one removal. */
static void
churn(struct Worker *worker)
{
	for (int i = 0; i < BATCH_SIZE / CHURN_KEYS; i++)
	{
		worker->random = next_random(worker->random);
		change_keys(worker->random >> 33, HASH_ENTER);
		change_keys(worker->random >> 33, HASH_REMOVE);
	}
}

static void
prepare_churn(void)
{
	struct Worker worker = {0};

	for (int i = 0; i < CHURN_CAPACITY; i += BATCH_SIZE)
		churn(&worker);
}

const struct Load table_loads[] = {
	{"freelists", prepare_churn, churn},
	{"lookup", prepare_lookups, find_present},
	{"lookup-absent", prepare_lookups, find_absent},
	{"lookup-writers", prepare_lookups, find_and_replace},
	{NULL}
};

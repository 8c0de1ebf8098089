/*-------------------------------------------------------------------------
 *
 * stress.c
 *	  Threads race on buf_hints.h, with liburcu's cds_lfht as the oracle.
 *
 * Usage: stress KEYS_PER_BUCKET OPERATIONS SEED
 *
 * cds_lfht stands for the exact table, and a lock per key for the mapping
 * locks.  As in the server, hints are added and removed under the key's lock,
 * restored under it in shared mode, and searched with no lock, while other
 * keys' writers work in the same bucket.  We check that:
 *
 * 1. each id found is zero or was once inserted;
 * 2. a key's hint names the oracle's buffer, and so never outlives the entry;
 * 3. where no bucket fills, a key that nobody removes is always found;
 * 4. once every key is removed, the table is empty.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <pthread.h>
#include <urcu.h>
#include <urcu/rculfhash.h>

#include "check.h"
#include "storage/buf_hints.h"

#define NTHREADS		4
#define NBUFFERS		(1 << 20)
#define NBUCKETS		2		/* that the keys use */
#define MAX_KEYS		128

/* These are never removed.  With duplicates, 3 more keys can fill a bucket. */
#define STABLE_KEYS		(4 * NBUCKETS)
#define ROOMY_KEYS		(STABLE_KEYS + 3 * NBUCKETS)

/* An id names its key, and few numbers are ids, so a torn one shows. */
#define MAKE_ID(key)	(7 * ((key) + MAX_KEYS * (random32() % 1024)) + 1)
#define IS_ID(id)		((id) % 7 == 1 && (id) < 7 * MAX_KEYS * 1024)
#define ID_KEY(id)		((id) / 7 % MAX_KEYS)

struct Entry
{
	struct cds_lfht_node link;
	struct rcu_head rcu;
	int			key;
	int			id;
};

static struct cds_lfht *oracle;
static pthread_rwlock_t locks[MAX_KEYS];
static void *space;
static int	nkeys;
static int	operations;
static pg_atomic_uint64 hits;
static pg_atomic_uint64 restored;

static __thread BufferHints hints;

/* From the 25th key of a bucket on, hashes repeat. */
static uint32
key_hash(int key)
{
	return (uint32) (key % NBUCKETS) << 30 | (1 + key / NBUCKETS % 24);
}

static int
matches(struct cds_lfht_node *link, const void *key)
{
	return ((struct Entry *) link)->key == *(const int *) key;
}

static struct Entry *
oracle_find(int key)
{
	struct cds_lfht_iter iterator;

	cds_lfht_lookup(oracle, key_hash(key), matches, &key, &iterator);
	return (struct Entry *) cds_lfht_iter_get_node(&iterator);
}

/* The key's own id among the suggestions, or -1 */
static int
hinted_id(int key)
{
	BufferHintSearch search = BufferHintsSearch(&hints, key_hash(key));
	int			id;

	while ((id = BufferHintsNext(&hints, &search)) >= 0)
	{
		CHECK(id == 0 || IS_ID(id));
		if (id != 0 && ID_KEY(id) == key)
			return id;
	}
	return -1;
}

static void
free_entry(struct rcu_head *head)
{
	free(caa_container_of(head, struct Entry, rcu));
}

/* Enter the key if it is absent, and remove it if it is present. */
static void
toggle(int key)
{
	struct Entry *entry;

	pthread_rwlock_wrlock(&locks[key]);
	if ((entry = oracle_find(key)) != NULL)
	{
		BufferHintsDelete(&hints, key_hash(key));
		CHECK(cds_lfht_del(oracle, &entry->link) == 0);
		call_rcu(&entry->rcu, free_entry);
	}
	else
	{
		CHECK(hinted_id(key) < 0);
		entry = calloc(1, sizeof(struct Entry));
		CHECK(entry != NULL);
		entry->key = key;
		entry->id = MAKE_ID(key);
		cds_lfht_add(oracle, key_hash(key), &entry->link);
		BufferHintsInsert(&hints, key_hash(key), entry->id);
	}
	pthread_rwlock_unlock(&locks[key]);
}

/* Return whether the hints sufficed. */
static bool
look_up(int key)
{
	struct Entry *entry = oracle_find(key);
	int			id;

	pg_read_barrier();
	id = hinted_id(key);
	pg_read_barrier();
	if (id >= 0)
	{
		/* RCU keeps an entry from being reused, so it stood throughout. */
		if (entry != NULL && entry == oracle_find(key))
			CHECK(id == entry->id);
		return true;
	}
	CHECK(key >= STABLE_KEYS || nkeys > ROOMY_KEYS);

	pthread_rwlock_rdlock(&locks[key]);
	entry = oracle_find(key);
	if (entry != NULL && BufferHintsInsert(&hints, key_hash(key), entry->id))
		pg_atomic_fetch_add_u64(&restored, 1);
	pthread_rwlock_unlock(&locks[key]);
	return false;
}

static void *
run_thread(void *seed)
{
	uint64		found = 0;

	random_state = (uintptr_t) seed;
	BufferHintsAttach(&hints, space, NBUFFERS);
	rcu_register_thread();
	for (int i = 0; i < operations; i++)
	{
		int			key = random32() % nkeys;

		rcu_read_lock();
		if (key >= STABLE_KEYS && random32() % 4 == 0)
			toggle(key);
		else
			found += look_up(key);
		rcu_read_unlock();
	}
	rcu_unregister_thread();
	pg_atomic_fetch_add_u64(&hits, found);
	return NULL;
}

int
main(int argc, char **argv)
{
	pthread_t	threads[NTHREADS];

	CHECK(argc == 4);
	nkeys = atoi(argv[1]) * NBUCKETS;
	operations = atoi(argv[2]);
	CHECK(nkeys > STABLE_KEYS && nkeys <= MAX_KEYS);

	oracle = cds_lfht_new(64, 64, 64, 0, NULL);
	space = aligned_alloc(sizeof(BufferHintBucket), BufferHintsSize(NBUFFERS));
	CHECK(oracle != NULL && space != NULL);
	memset(space, 0xFF, BufferHintsSize(NBUFFERS));
	BufferHintsAttach(&hints, space, NBUFFERS);
	BufferHintsInit(&hints);

	rcu_register_thread();
	rcu_read_lock();
	for (int key = 0; key < nkeys; key++)
	{
		pthread_rwlock_init(&locks[key], NULL);
		toggle(key);
	}
	rcu_read_unlock();

	for (uintptr_t i = 0; i < NTHREADS; i++)
		CHECK(pthread_create(&threads[i], NULL, run_thread,
							 (void *) (atoi(argv[3]) * NTHREADS + i)) == 0);
	for (int i = 0; i < NTHREADS; i++)
		pthread_join(threads[i], NULL);

	rcu_read_lock();
	for (int key = 0; key < nkeys; key++)
	{
		if (oracle_find(key) != NULL)
			toggle(key);
	}
	rcu_read_unlock();
	rcu_unregister_thread();
	for (Size i = 0; i < BufferHintsSize(NBUFFERS); i++)
		CHECK(((char *) space)[i] == 0);

	printf(UINT64_FORMAT " " UINT64_FORMAT "\n",
		   pg_atomic_read_u64(&hits), pg_atomic_read_u64(&restored));
	return 0;
}

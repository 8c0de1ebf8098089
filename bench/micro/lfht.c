/*-------------------------------------------------------------------------
 *
 * lfht.c
 *	  The loads of keys.h on liburcu's cds_lfht, as a yardstick.
 *
 * Usage: lfht KEYS CPU...  Each line of input, "load threads start stop", is a
 * turn, and is answered by "nanoseconds operations misses".
 *
 * The table gets every advantage: the QSBR flavour, whose readers do nothing;
 * twice as many buckets as keys, and no resizing; the patched server's hash
 * function; nodes that lie within one cache line and need no malloc().
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#define _LGPL_SOURCE			/* inline the read side */
#include <pthread.h>
#include <sys/mman.h>
#include <urcu-qsbr.h>
#include <urcu/rculfhash.h>

#include "keys.h"
#include "port/pg_bitutils.h"
#include "storage/buf_hash.h"

#undef printf
#undef fprintf

/* A thread waits for one grace period in this many replacements. */
#define SPARE_NODES		4096

struct Entry
{
	struct cds_lfht_node link;
	BufferTag	tag;
	int			id;
}			pg_attribute_aligned(64);

struct Thread
{
	pthread_t	handle;
	int			cpu;
	struct Worker worker;
	int64		elapsed;
	uint64		operations;
	int			retired;		/* the first so many spares await a grace
								 * period */
	struct Entry *spares[SPARE_NODES];
}			pg_attribute_aligned(PG_CACHE_LINE_SIZE);

static struct cds_lfht *table;
static struct Entry *unused_nodes;
static __thread struct Thread *self;
static __thread struct Entry *next_node;

/* The current turn */
static void (*load) (struct Worker *);
static int64 start;
static int64 stop;

static void
require(bool condition, const char *problem)
{
	if (!condition)
	{
		fprintf(stderr, "lfht: %s\n", problem);
		exit(1);
	}
}

#ifdef USE_ASSERT_CHECKING
void
ExceptionalCondition(const char *conditionName, const char *fileName, int lineNumber)
{
	require(false, conditionName);
	abort();
}
#endif

static int
matches(struct cds_lfht_node *link, const void *tag)
{
	return BufferTagsEqual(&((struct Entry *) link)->tag, tag);
}

static inline struct Entry *
find_node(const BufferTag *tag)
{
	struct cds_lfht_iter iterator;

	cds_lfht_lookup(table, BufferTagHash(tag), matches, tag, &iterator);
	return (struct Entry *) cds_lfht_iter_get_node(&iterator);
}

static pg_noinline int
table_find(const BufferTag *tag)
{
	struct Entry *node = find_node(tag);

	return node != NULL ? node->id : -1;
}

static void
table_insert(const BufferTag *tag, int id)
{
	struct Entry *node = self != NULL ? next_node : unused_nodes++;

	node->tag = *tag;
	node->id = id;
	cds_lfht_add(table, BufferTagHash(tag), &node->link);
}

/* Swap the deleted node for a spare, which the insertion that follows uses. */
static void
table_delete(const BufferTag *tag, int id)
{
	struct Entry *node = find_node(tag);

	require(node != NULL && cds_lfht_del(table, &node->link) == 0, "a key was lost");
	if (self->retired == SPARE_NODES)
	{
		synchronize_rcu();
		self->retired = 0;
	}
	next_node = self->spares[self->retired];
	self->spares[self->retired++] = node;
}

static void
batch(struct Worker *worker)
{
	load(worker);
	rcu_quiescent_state();
}

static void *
run_thread(void *argument)
{
	cpu_set_t	cpus;

	self = argument;
	CPU_ZERO(&cpus);
	CPU_SET(self->cpu, &cpus);
	require(sched_setaffinity(0, sizeof(cpus), &cpus) == 0, "cannot move to a CPU");
	rcu_register_thread();
	self->operations = take_turn(batch, &self->worker, start, stop, &self->elapsed);
	rcu_unregister_thread();
	return NULL;
}

static void
run_turn(struct Thread *threads, int count)
{
	int64		elapsed = 0;
	uint64		operations = 0;
	uint64		misses = 0;

	for (int i = 0; i < count; i++)
	{
		threads[i].worker.number = i;
		threads[i].worker.count = count;
		require(pthread_create(&threads[i].handle, NULL, run_thread, &threads[i]) == 0,
				"cannot start a thread");
	}
	for (int i = 0; i < count; i++)
	{
		pthread_join(threads[i].handle, NULL);
		elapsed += threads[i].elapsed;
		operations += threads[i].operations;
		misses += threads[i].worker.misses;
	}
	printf(INT64_FORMAT " " UINT64_FORMAT " " UINT64_FORMAT "\n", elapsed, operations, misses);
	fflush(stdout);
}

static void *
allocate(Size size)
{
	void	   *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
							  MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	require(memory != MAP_FAILED, "out of memory");
	return memory;
}

int
main(int argc, char **argv)
{
	int			nthreads = argc - 2;
	struct Thread *threads;
	uint64		nbuckets;
	char		name[32];
	int			count;

	require(nthreads > 0 && atoi(argv[1]) >= nthreads, "usage: lfht KEYS CPU...");
	nkeys = atoi(argv[1]);
	nbuckets = pg_nextpower2_64(2 * (uint64) nkeys);
	table = cds_lfht_new(nbuckets, nbuckets, nbuckets, 0, NULL);
	require(table != NULL, "out of memory");
	unused_nodes = allocate(((Size) nthreads * SPARE_NODES + nkeys) * sizeof(struct Entry));
	threads = allocate(nthreads * sizeof(struct Thread));
	for (int i = 0; i < nthreads; i++)
	{
		threads[i].cpu = atoi(argv[i + 2]);
		for (int spare = 0; spare < SPARE_NODES; spare++)
			threads[i].spares[spare] = unused_nodes++;
	}

	rcu_register_thread();
	insert_all_keys();
	require(all_keys_found(), "a key was lost");
	rcu_unregister_thread();
	printf("ready\n");
	fflush(stdout);

	while (scanf("%31s %d %" SCNd64 " %" SCNd64, name, &count, &start, &stop) == 4)
	{
		load = strcmp(name, "lookup") == 0 ? find_present :
			strcmp(name, "lookup-absent") == 0 ? find_absent :
			strcmp(name, "lookup-writers") == 0 ? find_and_replace : NULL;
		require(load != NULL && count > 0 && count <= nthreads, "no such turn");
		run_turn(threads, count);
	}
	return 0;
}

/*-------------------------------------------------------------------------
 *
 * pages.c
 *	  Loads on the buffer manager: hits, misses and the replay of a trace.
 *
 * The relations are in no catalog, so their tags can follow any pattern.  Only
 * those of the miss loads have files.  The other pages are made in the pool by
 * RBM_ZERO_AND_LOCK, which finds a buffer as a read does; none is ever dirty.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlogutils.h"
#include "bufmicro.h"
#include "catalog/pg_tablespace_d.h"
#include "executor/instrument.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/buf_internals.h"
#include "storage/fd.h"
#include "utils/builtins.h"
#include "utils/rel.h"

/* bufbench/micro/servers.py makes these relations' files. */
#define FILE_RELATION		1000000
#define FILE_RELATIONS		64

/* Relation numbers, far enough apart for each load to have its own pages */
#define HIT_RELATION		2000000
#define STRIDE_RELATION		3000000
#define MANY_RELATIONS		4000000
#define FILLER_RELATION		5000000
#define MANY_DATABASES		6000000

#define HOT_PAGES			64
#define PATTERN_PAGES		Min(4096, NBuffers / 64)
#define PATTERN_STRIDE		65536
#define TIMED_MISSES		256

/* The current load's pages: nblocks, a stride apart, in each relation */
static Relation *relations;
static uint32 nrelations;
static uint32 nblocks;
static uint32 stride;

static Buffer *buffers;			/* where the first relation's pages are */
static BufferAccessStrategy ring;

static int64 reads_when_heated = -1;

static Relation
make_relation(Oid database, RelFileNumber number)
{
	RelFileLocator locator = {DEFAULTTABLESPACE_OID, database, number};
	Relation	relation = CreateFakeRelcacheEntry(locator);

	/* Like a real relation, keep the smgr handle and count the accesses. */
	smgrpin(relation->rd_smgr);
	relation->pgstat_info = palloc0(sizeof(PgStat_TableStatus));
	return relation;
}

static void
choose_pages(RelFileNumber first, uint32 count, uint32 blocks, uint32 step)
{
	nrelations = count;
	nblocks = blocks;
	stride = step;
	relations = palloc(count * sizeof(Relation));
	for (uint32 i = 0; i < count; i++)
		relations[i] = first == MANY_DATABASES ?
			make_relation(first + i, first) : make_relation(MyDatabaseId, first + i);
}

/* Get a page into the pool without any I/O. */
Buffer
make_page(Relation relation, BlockNumber block)
{
	Buffer		buffer = ReadBufferExtended(relation, MAIN_FORKNUM, block,
											RBM_ZERO_AND_LOCK, NULL);

	UnlockReleaseBuffer(buffer);
	return buffer;
}

/* Take this backend's page faults on a buffer. */
static void
map_buffer(Buffer buffer)
{
	for (int offset = 0; offset < BLCKSZ; offset += 4096)
		(void) ((volatile char *) BufferGetBlock(buffer))[offset];
}

/* The operation that is timed: pin, share-lock, read the header, release. */
static inline uint16
visit(Relation relation, BlockNumber block, BufferAccessStrategy strategy)
{
	Buffer		buffer = ReadBufferExtended(relation, MAIN_FORKNUM, block,
											RBM_NORMAL, strategy);
	uint16		lower;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	lower = ((PageHeader) BufferGetPage(buffer))->pd_lower;
	UnlockReleaseBuffer(buffer);
	return lower;
}

static void
visit_at_random(struct Worker *worker)
{
	int64		hits = pgBufferUsage.shared_blks_hit;
	uint64		state = worker->random;

	for (int i = 0; i < BATCH_SIZE; i++)
		state = next_random(state + visit(relations[random_below(state << 20, nrelations)],
										  random_below(state, nblocks) * stride, NULL));
	worker->random = state;
	worker->misses += BATCH_SIZE - (pgBufferUsage.shared_blks_hit - hits);
}

/*
 * Each batch reads on from the last.  A worker has its own slice of each
 * relation, or one that caught up with another would follow it and hit.
 */
static void
visit_in_order(struct Worker *worker)
{
	static uint64 position = 0;
	uint32		slice = nblocks / worker->count;
	int64		hits = pgBufferUsage.shared_blks_hit;

	for (int i = 0; i < BATCH_SIZE; i++, position++)
		visit(relations[position / slice % nrelations],
			  worker->number * slice + position % slice, ring);
	worker->misses += BATCH_SIZE - (pgBufferUsage.shared_blks_hit - hits);
}

/* The floor: the same headers, with no lookup, pin or lock. */
static void
touch_at_random(struct Worker *worker)
{
	uint64		state = worker->random;

	for (int i = 0; i < BATCH_SIZE; i++)
	{
		Page		page = BufferGetPage(buffers[random_below(state, nblocks)]);

		state = next_random(state + ((PageHeader) page)->pd_lower);
	}
	worker->random = state;
}

static void
prepare_hits(RelFileNumber first, uint32 count, uint32 blocks, uint32 step)
{
	choose_pages(first, count, blocks, step);
	buffers = MemoryContextAllocHuge(CurrentMemoryContext, nblocks * sizeof(Buffer));
	for (int i = nrelations - 1; i >= 0; i--)
	{
		for (uint32 block = 0; block < nblocks; block++)
		{
			CHECK_FOR_INTERRUPTS();
			buffers[block] = make_page(relations[i], block * stride);
			map_buffer(buffers[block]);
		}
	}
}

static void
prepare_hot(void)
{
	prepare_hits(HIT_RELATION, 1, HOT_PAGES, 1);
}

/* Leave room for the patterns and the catalogs, so that nothing is evicted. */
static void
prepare_random(void)
{
	prepare_hits(HIT_RELATION, 1, NBuffers - 3 * PATTERN_PAGES - 512, 1);
}

static void
prepare_dense(void)
{
	prepare_hits(HIT_RELATION, 1, PATTERN_PAGES, 1);
}

static void
prepare_stride(void)
{
	prepare_hits(STRIDE_RELATION, 1, PATTERN_PAGES, PATTERN_STRIDE);
}

static void
prepare_relations(void)
{
	prepare_hits(MANY_RELATIONS, PATTERN_PAGES, 1, 1);
}

static void
prepare_databases(void)
{
	prepare_hits(MANY_DATABASES, PATTERN_PAGES, 1, 1);
}

/* Each file is as large as the pool.  Turn the pool over twice. */
static void
prepare_misses(void)
{
	struct Worker worker = {.random = now_ns()};

	choose_pages(FILE_RELATION, FILE_RELATIONS, NBuffers, 1);
	ring = GetAccessStrategy(BAS_BULKREAD);
	for (Buffer buffer = 1; buffer <= NBuffers; buffer++)
		map_buffer(buffer);
	for (int i = 0; i < 2 * NBuffers; i += BATCH_SIZE)
		visit_at_random(&worker);
}

const struct Load page_loads[] = {
	{"hit-hot", prepare_hot, visit_at_random},
	{"hit-hot-floor", prepare_hot, touch_at_random},
	{"hit-random", prepare_random, visit_at_random},
	{"hit-random-floor", prepare_random, touch_at_random},
	{"tags-dense", prepare_dense, visit_at_random},
	{"tags-stride", prepare_stride, visit_at_random},
	{"tags-relations", prepare_relations, visit_at_random},
	{"tags-databases", prepare_databases, visit_at_random},
	{"miss", prepare_misses, visit_at_random},
	{"miss-ring", prepare_misses, visit_in_order},
	{NULL}
};

static bool
is_valid(int buf_id)
{
	return (pg_atomic_read_u32(&GetBufferDescriptor(buf_id)->state) & BM_VALID) != 0;
}

/*
 * Use a buffer's page up to the highest usage count.  A background writer may
 * evict it meanwhile, and only the catalogs' pages can be read back.
 */
static void
heat_buffer(int buf_id)
{
	BufferDesc *desc = GetBufferDescriptor(buf_id);
	uint32		state = LockBufHdr(desc);
	BufferTag	tag = desc->tag;
	bool		has_file = BufTagGetRelNumber(&tag) < HIT_RELATION;

	UnlockBufHdr(desc, state);
	for (int use = 0; use < BM_MAX_USAGE_COUNT && (state & BM_VALID); use++)
	{
		Buffer		buffer = ReadBufferWithoutRelcache(BufTagGetRelFileLocator(&tag),
													   BufTagGetForkNum(&tag), tag.blockNum,
													   has_file ? RBM_NORMAL : RBM_ZERO_AND_LOCK,
													   NULL, true);

		if (has_file)
			ReleaseBuffer(buffer);
		else
			UnlockReleaseBuffer(buffer);
	}
}

/*
 * micro_heat(): fill the empty buffers, and use every page often enough to
 * give it the highest usage count.  No other backend may be busy.
 */
PG_FUNCTION_INFO_V1(micro_heat);
Datum
micro_heat(PG_FUNCTION_ARGS)
{
	Relation	filler = make_relation(MyDatabaseId, FILLER_RELATION);
	int			empty = 0;

	for (int i = 0; i < NBuffers; i++)
		empty += !is_valid(i);
	for (int i = 0; i < empty; i++)
		make_page(filler, i);

	for (int i = 0; i < NBuffers; i++)
	{
		CHECK_FOR_INTERRUPTS();
		map_buffer(i + 1);
		heat_buffer(i);
	}
	reads_when_heated = pgBufferUsage.shared_blks_read;
	PG_RETURN_VOID();
}

/*
 * micro_slowest_miss(): in nanoseconds, of the next TIMED_MISSES.  Once only.
 *
 * The first call of a function reads catalogs, and a miss there would do the
 * long sweep untimed.  So call it before micro_heat() too, when it returns 0.
 */
PG_FUNCTION_INFO_V1(micro_slowest_miss);
Datum
micro_slowest_miss(PG_FUNCTION_ARGS)
{
	Relation	filler = make_relation(MyDatabaseId, FILLER_RELATION + 1);
	int64		slowest = 0;

	if (reads_when_heated < 0)
		PG_RETURN_INT64(0);
	if (pgBufferUsage.shared_blks_read != reads_when_heated)
		elog(ERROR, "the first miss after the pool filled was not timed");

	for (int i = 0; i < TIMED_MISSES; i++)
	{
		int64		began = now_ns();
		int64		elapsed;

		make_page(filler, i);
		elapsed = now_ns() - began;
		slowest = Max(slowest, elapsed);
	}
	PG_RETURN_INT64(slowest);
}

/* The relation whose pages a trace or a synthetic stream refers to */
Relation
replay_relation(void)
{
	return make_relation(MyDatabaseId, HIT_RELATION);
}

/*
 * micro_replay(file): the number of misses on a file of block numbers.
 */
PG_FUNCTION_INFO_V1(micro_replay);
Datum
micro_replay(PG_FUNCTION_ARGS)
{
	char	   *path = text_to_cstring(PG_GETARG_TEXT_PP(0));
	Relation	relation = replay_relation();
	FILE	   *file = AllocateFile(path, PG_BINARY_R);
	int64		hits = pgBufferUsage.shared_blks_hit;
	int64		references = 0;
	BlockNumber block;

	if (file == NULL)
		elog(ERROR, "could not open file \"%s\": %m", path);
	for (; fread(&block, sizeof(block), 1, file) == 1; references++)
	{
		CHECK_FOR_INTERRUPTS();
		make_page(relation, block);
	}
	if (ferror(file))
		elog(ERROR, "could not read file \"%s\": %m", path);
	FreeFile(file);
	PG_RETURN_INT64(references - (pgBufferUsage.shared_blks_hit - hits));
}

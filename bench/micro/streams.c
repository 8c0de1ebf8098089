/*-------------------------------------------------------------------------
 *
 * streams.c
 *	  Synthetic streams of page references, which backends replay together.
 *
 * A load is a number of streams, which share out its positions.  What happens
 * at a position is a function of that and the seed alone.  Backends take
 * positions one at a time from a shared cursor, so any number of them make the
 * same references in nearly the same order.  See docs/replacement-benchmark.md.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "bufmicro.h"
#include "common/hashfn.h"
#include "executor/instrument.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/bufmgr.h"
#include "storage/dsm_registry.h"
#include "utils/builtins.h"

/* The geometry of pgbench_accounts and its index */
#define HEAP_PAGES_PER_LEAF	6
#define LEAVES_PER_INNER	285

/* No age reaches this many means, since a random fraction has 53 bits. */
#define MAX_AGE_IN_MEANS	37

#define MAX_STREAMS			32

struct Stream;
typedef BlockNumber (*Shape) (struct Stream *stream, uint64 position);

struct Stream
{
	/* From begin to end, it has share positions in each round, from offset. */
	uint32		begin;
	uint32		end;
	uint32		round;
	uint32		offset;
	uint32		share;

	Shape		shape;
	uint32		first;			/* the page that the shape calls 0 */
	uint32		touches;		/* references in a row at each position */
	uint32		pages;			/* the size of the data, in most shapes */
	double		parameter;
	uint64		seed;
	double	   *weights;		/* of Zipf's pages, cumulative */
	BufferAccessStrategy ring;	/* of the scan that is under way, if any */
};

struct Shared
{
	pg_atomic_uint32 arrived;
	pg_atomic_uint64 cursor;
};

/* The stream's nth random number, from 0 up to but not including 1 */
static double
fraction(const struct Stream *stream, uint64 n)
{
	return ldexp(murmurhash64(stream->seed + n * UINT64CONST(0x9E3779B97F4A7C15)) >> 11, -53);
}

static BlockNumber
uniform(struct Stream *stream, uint64 position)
{
	return fraction(stream, position) * stream->pages;
}

/* The parameter is the exponent. */
static BlockNumber
zipf(struct Stream *stream, uint64 position)
{
	BlockNumber low = 0;
	BlockNumber high = stream->pages - 1;
	double		wanted;

	if (stream->weights == NULL)
	{
		double		sum = 0;

		stream->weights = MemoryContextAllocHuge(CurrentMemoryContext,
												 stream->pages * sizeof(double));
		for (uint32 i = 0; i < stream->pages; i++)
			stream->weights[i] = sum += pow(i + 1, -stream->parameter);
	}

	wanted = fraction(stream, position) * stream->weights[high];
	while (low < high)
	{
		BlockNumber middle = low + (high - low) / 2;

		if (stream->weights[middle] > wanted)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

static BlockNumber
loop(struct Stream *stream, uint64 position)
{
	return position % stream->pages;
}

/* A loop in which each round is a sequential scan, with a new ring */
static BlockNumber
ring(struct Stream *stream, uint64 position)
{
	if (stream->ring == NULL || position % stream->pages == 0)
	{
		FreeAccessStrategy(stream->ring);
		stream->ring = GetAccessStrategy(BAS_BULKREAD);
	}
	return loop(stream, position);
}

/* Batches of new pages.  The parameter is how often each batch is read. */
static BlockNumber
batches(struct Stream *stream, uint64 position)
{
	uint64		batch = position / stream->pages / (uint64) stream->parameter;

	return batch * stream->pages + loop(stream, position);
}

/* The parameter is a number of readers, each so many pages behind the last. */
static BlockNumber
trail(struct Stream *stream, uint64 position)
{
	uint64		readers = stream->parameter;

	return position / readers + position % readers * stream->pages;
}

/* Uniform, but the parameter's share goes to pages that never come again. */
static BlockNumber
scan(struct Stream *stream, uint64 position)
{
	if (fraction(stream, 2 * position) < stream->parameter)
		return stream->pages + position;
	return uniform(stream, 2 * position + 1);
}

/* Uniform, over new pages after each period.  The parameter is the period. */
static BlockNumber
jump(struct Stream *stream, uint64 position)
{
	return position / (uint64) stream->parameter * stream->pages + uniform(stream, position);
}

/*
 * A new page once in a period, and else one of an exponential age.  The
 * parameter is the period, and the number of pages is the mean age.
 */
static BlockNumber
recent(struct Stream *stream, uint64 position)
{
	uint64		period = stream->parameter;
	BlockNumber newest = MAX_AGE_IN_MEANS * stream->pages + position / period;

	if (position % period == 0)
		return newest;
	return newest - (BlockNumber) (-log(1 - fraction(stream, position)) * stream->pages);
}

/* Lookups of uniform keys, each of four references: root, inner, leaf, heap */
static BlockNumber
btree(struct Stream *stream, uint64 position)
{
	uint32		leaves = stream->pages / (HEAP_PAGES_PER_LEAF + 1);
	uint32		heap_pages = leaves * HEAP_PAGES_PER_LEAF;
	BlockNumber heap_page = fraction(stream, position / 4) * heap_pages;
	BlockNumber leaf = heap_page / HEAP_PAGES_PER_LEAF;

	switch (position % 4)
	{
		case 0:
			return 0;
		case 1:
			return 1 + heap_pages + leaves + leaf / LEAVES_PER_INNER;
		case 2:
			return 1 + heap_pages + leaf;
		default:
			return 1 + heap_page;
	}
}

static Shape
find_shape(const char *name)
{
	static const struct
	{
		const char *name;
		Shape		shape;
	}			shapes[] = {
		{"uniform", uniform}, {"zipf", zipf}, {"loop", loop}, {"scan", scan},
		{"jump", jump}, {"recent", recent}, {"btree", btree}, {"ring", ring},
		{"batches", batches}, {"trail", trail}
	};

	for (int i = 0; i < lengthof(shapes); i++)
	{
		if (strcmp(shapes[i].name, name) == 0)
			return shapes[i].shape;
	}
	elog(ERROR, "there is no shape \"%s\"", name);
	return NULL;
}

/* Streams are separated by commas.  Returns how many there are. */
static int
parse_streams(char *list, uint64 seed, struct Stream *streams)
{
	int			count = 0;

	for (; list != NULL; count++)
	{
		struct Stream stream = {.seed = murmurhash64(seed + ((uint64) count << 32))};
		char	   *entry = strsep(&list, ",");
		char		shape[16];

		if (count == MAX_STREAMS ||
			sscanf(entry, "%u %u %u %u %u %15s %u %u %u %lf", &stream.begin, &stream.end,
				   &stream.round, &stream.offset, &stream.share, shape, &stream.first,
				   &stream.touches, &stream.pages, &stream.parameter) != 10 ||
			stream.round == 0 || stream.pages == 0)
			elog(ERROR, "cannot use the stream \"%s\"", entry);
		stream.shape = find_shape(shape);
		streams[count] = stream;
	}
	return count;
}

/* If this position is the stream's, make its references.  Returns how many. */
static int
play(struct Stream *stream, Relation relation, uint64 position)
{
	uint64		step = position - stream->begin;
	uint32		turn = step % stream->round - stream->offset;
	BlockNumber block;

	if (position < stream->begin || position >= stream->end || turn >= stream->share)
		return 0;

	block = stream->first + stream->shape(stream, step / stream->round * stream->share + turn);
	for (int i = 0; i < stream->touches; i++)
		UnlockReleaseBuffer(ReadBufferExtended(relation, MAIN_FORKNUM, block,
											   RBM_ZERO_AND_LOCK, stream->ring));
	return stream->touches;
}

static void
init_shared(void *memory)
{
	struct Shared *shared = memory;

	pg_atomic_init_u32(&shared->arrived, 0);
	pg_atomic_init_u64(&shared->cursor, 0);
}

/* Wait for the other backends, or the first would run ahead alone. */
static struct Shared *
meet(uint32 backends)
{
	bool		found;
	struct Shared *shared = GetNamedDSMSegment("bufmicro stream", sizeof(struct Shared),
											   init_shared, &found);

	if (pg_atomic_add_fetch_u32(&shared->arrived, 1) > backends)
		elog(ERROR, "this server has replayed a stream already");
	while (pg_atomic_read_u32(&shared->arrived) < backends)
	{
		CHECK_FOR_INTERRUPTS();
		pg_usleep(1000);
	}
	return shared;
}

/*
 * micro_stream(streams, seed, backends, warm_up): this backend's "references
 * misses" after the first warm_up positions.  All of the backends call it with
 * the same arguments, once in the life of a server.
 */
PG_FUNCTION_INFO_V1(micro_stream);
Datum
micro_stream(PG_FUNCTION_ARGS)
{
	struct Stream streams[MAX_STREAMS];
	int			count = parse_streams(text_to_cstring(PG_GETARG_TEXT_PP(0)),
									  PG_GETARG_INT64(1), streams);
	Relation	relation = replay_relation();
	struct Shared *shared = meet(PG_GETARG_INT32(2));
	uint64		warm_up = PG_GETARG_INT64(3);
	uint64		position;
	int64		references = 0;
	int64		misses = 0;

	while ((position = pg_atomic_fetch_add_u64(&shared->cursor, 1)) < streams[count - 1].end)
	{
		int64		hits = pgBufferUsage.shared_blks_hit;
		int			made = 0;

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < count && made == 0; i++)
			made = play(&streams[i], relation, position);
		if (position >= warm_up)
		{
			references += made;
			misses += made - (pgBufferUsage.shared_blks_hit - hits);
		}
	}
	PG_RETURN_TEXT_P(cstring_to_text(psprintf(INT64_FORMAT " " INT64_FORMAT,
											  references, misses)));
}

/*-------------------------------------------------------------------------
 *
 * streams.c
 *	  Synthetic streams of page references, which backends replay together.
 *
 * A reference is a function of the seed and of its position alone.  Backends
 * take positions one at a time from a shared cursor, so any number of them
 * make the same references in nearly the same order.  See
 * docs/replacement-benchmark.md.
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
#include "storage/dsm_registry.h"
#include "utils/builtins.h"

/* The geometry of pgbench_accounts and its index */
#define HEAP_PAGES_PER_LEAF	6
#define LEAVES_PER_INNER	285

/* No age reaches this many means, since a random fraction has 53 bits. */
#define MAX_AGE_IN_MEANS	37

struct Stream
{
	uint32		pages;			/* the size of the data, in most shapes */
	double		parameter;
	uint64		seed;
	double	   *weights;		/* of Zipf's pages, cumulative */
};

struct Shared
{
	pg_atomic_uint32 arrived;
	pg_atomic_uint64 cursor;
};

typedef BlockNumber (*Shape) (struct Stream *stream, uint64 position);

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
		{"jump", jump}, {"recent", recent}, {"btree", btree}
	};

	for (int i = 0; i < lengthof(shapes); i++)
	{
		if (strcmp(shapes[i].name, name) == 0)
			return shapes[i].shape;
	}
	elog(ERROR, "there is no shape \"%s\"", name);
	return NULL;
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
 * micro_stream(shape, pages, parameter, seed, backends, warm_up, measured):
 * this backend's "references misses" after the warm-up.  All of the backends
 * call it with the same arguments, once in the life of a server.
 */
PG_FUNCTION_INFO_V1(micro_stream);
Datum
micro_stream(PG_FUNCTION_ARGS)
{
	Shape		shape = find_shape(text_to_cstring(PG_GETARG_TEXT_PP(0)));
	struct Stream stream = {.pages = PG_GETARG_INT32(1),.parameter = PG_GETARG_FLOAT8(2),
	.seed = murmurhash64(PG_GETARG_INT64(3))};
	Relation	relation = replay_relation();
	struct Shared *shared = meet(PG_GETARG_INT32(4));
	uint64		first = PG_GETARG_INT64(5);
	uint64		end = first + PG_GETARG_INT64(6);
	uint64		position;
	int64		references = 0;
	int64		misses = 0;

	while ((position = pg_atomic_fetch_add_u64(&shared->cursor, 1)) < end)
	{
		int64		hits = pgBufferUsage.shared_blks_hit;

		CHECK_FOR_INTERRUPTS();
		make_page(relation, shape(&stream, position));
		if (position >= first)
		{
			references++;
			misses += pgBufferUsage.shared_blks_hit == hits;
		}
	}
	PG_RETURN_TEXT_P(cstring_to_text(psprintf(INT64_FORMAT " " INT64_FORMAT,
											  references, misses)));
}

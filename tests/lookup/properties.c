/*-------------------------------------------------------------------------
 *
 * properties.c
 *	  Seeded property tests of buf_hints.h; test_properties.py runs them.
 *
 * Usage: properties PROPERTY NBUFFERS SEED
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/mman.h>

#include "check.h"
#include "storage/buf_hash.h"
#include "storage/buf_hints.h"

#define NHASHES		96

/* A hint that the table should hold */
struct Hint
{
	uint32		hash;
	int			id;
};

static BufferHints hints;
static int	nbuffers;

static bool
suggests(uint32 hash, int wanted)
{
	BufferHintSearch search = BufferHintsSearch(&hints, hash);
	int			id;

	while ((id = BufferHintsNext(&hints, &search)) >= 0)
	{
		if (id == wanted)
			return true;
	}
	return false;
}

static int
count_suggestions(uint32 hash)
{
	BufferHintSearch search = BufferHintsSearch(&hints, hash);
	int			count = 0;

	while (BufferHintsNext(&hints, &search) >= 0)
		count++;
	return count;
}

static bool
same_bucket(uint32 a, uint32 b)
{
	return BufferHintsSearch(&hints, a).bucket == BufferHintsSearch(&hints, b).bucket;
}

/* Whether the table cannot tell two hashes apart */
static bool
collide(uint32 a, uint32 b)
{
	return same_bucket(a, b) &&
		BufferHintsSearch(&hints, a).fingerprint == BufferHintsSearch(&hints, b).fingerprint;
}

/* Every set of matching slots, with the others one bit away or random */
static void
check_match(void)
{
	for (uint32 pattern = 0; pattern < 1 << BUFFER_HINTS_PER_BUCKET; pattern++)
	{
		uint32		mask = PG_UINT32_MAX << random32() % 31;
		uint32		value = random32() % 8 == 0 ? 0 : random32() & mask;
		uint32		expected = 0;

		for (int slot = 0; slot < BUFFER_HINTS_PER_BUCKET; slot++)
		{
			uint32		word = value | (random32() & ~mask);

			if ((pattern >> slot & 1) == 0)
				word ^= random32() % 2 ? 1U << random32() % 32 : random32();
			pg_atomic_write_u32(&hints.buckets->slots[slot], word);
			expected |= (uint32) ((word & mask) == value) << slot;
		}
		CHECK(BufferHintsMatch(hints.buckets, mask, value) == expected);
	}
}

/* Insert into the table and into a plain list, and return the list's length. */
static int
insert_in_both(struct Hint *list, int length, struct Hint added)
{
	bool		known = false;
	int			neighbours = 0;
	int			kept = 0;

	for (int i = 0; i < length; i++)
	{
		known |= collide(list[i].hash, added.hash) && list[i].id == added.id;
		neighbours += same_bucket(list[i].hash, added.hash);
	}
	CHECK(BufferHintsInsert(&hints, added.hash, added.id) == !known);
	CHECK(suggests(added.hash, added.id));

	/* One hint is lost if the bucket was full, and otherwise none. */
	for (int i = 0; i < length; i++)
	{
		if (suggests(list[i].hash, list[i].id))
			list[kept++] = list[i];
		else
			CHECK(same_bucket(list[i].hash, added.hash));
	}
	CHECK(length - kept == (!known && neighbours == BUFFER_HINTS_PER_BUCKET));
	if (!known)
		list[kept++] = added;
	return kept;
}

static int
delete_from_both(struct Hint *list, int length, uint32 hash)
{
	int			kept = 0;

	BufferHintsDelete(&hints, hash);
	for (int i = 0; i < length; i++)
	{
		if (!collide(list[i].hash, hash))
			list[kept++] = list[i];
	}
	return kept;
}

/*
 * Random operations on a few hashes.  They crowd the first bucket, the last
 * and one more, and include those whose fingerprint bits are all 0 or all 1.
 */
static void
check_operations(void)
{
	static struct Hint list[NHASHES * BUFFER_HINTS_PER_BUCKET];
	uint32		centres[] = {0, PG_UINT32_MAX, random32()};
	uint32		hashes[NHASHES];
	int			length = 0;
	int			longest = 0;

	for (int i = 0; i < NHASHES; i++)
	{
		BufferHintSearch search;

		hashes[i] = centres[i % 3] ^ (i / 3 % 16) ^ (i / 48 << 29);
		search = BufferHintsSearch(&hints, hashes[i]);
		CHECK(search.bucket >= hints.buckets);
		CHECK((char *) (search.bucket + 1) <= (char *) hints.buckets + BufferHintsSize(nbuffers));
	}

	for (int step = 0; step < 2000; step++)
	{
		int			ids[] = {0, nbuffers - 1, random32() % nbuffers, random32() % nbuffers};
		struct Hint hint = {hashes[random32() % NHASHES], ids[random32() % 4]};
		int			expected = 0;

		/* Fill and drain by turns. */
		if (random32() % 16 < (step / 500 % 2 ? 4 : 15))
			length = insert_in_both(list, length, hint);
		else
			length = delete_from_both(list, length, hint.hash);
		longest = Max(longest, length);

		for (int i = 0; i < length; i++)
		{
			CHECK(suggests(list[i].hash, list[i].id));
			expected += collide(list[i].hash, hint.hash);
		}
		CHECK(count_suggestions(hint.hash) == expected);
	}
	CHECK(longest >= BUFFER_HINTS_PER_BUCKET);
}

/* In a full bucket, the hints added last stay. */
static void
check_full_bucket(void)
{
	uint32		hash = random32();

	for (int id = 0; id < 10 * BUFFER_HINTS_PER_BUCKET; id++)
	{
		CHECK(BufferHintsInsert(&hints, hash, id));
		for (int recent = Max(0, id - BUFFER_HINTS_PER_BUCKET + 1); recent <= id; recent++)
			CHECK(suggests(hash, recent));
	}
}

/* The nth tag of a pattern: one field takes strides, with some blocks each. */
static uint32
pattern_hash(int field, int shift, uint32 blocks, uint32 n)
{
	BufferTag	tag = {.spcOid = 1663,.dbOid = 5,.relNumber = 16384,.blockNum = n % blocks};
	uint32	   *fields[] = {&tag.blockNum, &tag.relNumber, &tag.dbOid, &tag.spcOid};

	*fields[field] += n / blocks * (field == 0 ? blocks : 1) << shift;
	return BufferTagHash(&tag);
}

/* A pool full of tags in a regular pattern fares as with random ones. */
static void
check_pattern(int field, int shift, uint32 blocks)
{
	int			partitions[NUM_BUFFER_PARTITIONS] = {0};
	int			lost = 0;
	int			false_candidates = 0;

	BufferHintsInit(&hints);
	for (int id = 0; id < nbuffers; id++)
		BufferHintsInsert(&hints, pattern_hash(field, shift, blocks, id), id);
	for (int id = 0; id < nbuffers; id++)
	{
		uint32		hash = pattern_hash(field, shift, blocks, id);
		bool		found = suggests(hash, id);

		lost += !found;
		false_candidates += count_suggestions(hash) - found;
		partitions[BufTableHashPartition(hash)]++;
	}
	CHECK(lost < nbuffers / 300);
	CHECK(false_candidates < nbuffers / 1000);
	for (int i = 0; i < NUM_BUFFER_PARTITIONS; i++)
		CHECK(partitions[i] < 1.4 * nbuffers / NUM_BUFFER_PARTITIONS);
}

static void
check_patterns(void)
{
	for (int field = 0; field < 4; field++)
	{
		for (int shift = 0; shift + hints.id_bits <= 32; shift++)
		{
			check_pattern(field, shift, 1);
			check_pattern(field, shift, 64);
		}
	}
}

int
main(int argc, char **argv)
{
	void	   *space;

	CHECK(argc == 4);
	nbuffers = atoi(argv[2]);
	random_state = atoi(argv[3]);

	/* Zero pages are an empty table, and the largest is mostly untouched. */
	space = mmap(NULL, BufferHintsSize(nbuffers), PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	CHECK(space != MAP_FAILED);
	BufferHintsAttach(&hints, space, nbuffers);

	if (strcmp(argv[1], "match") == 0)
		check_match();
	else if (strcmp(argv[1], "operations") == 0)
		check_operations();
	else if (strcmp(argv[1], "full-bucket") == 0)
		check_full_bucket();
	else if (strcmp(argv[1], "patterns") == 0)
		check_patterns();
	else
		return 2;

#if defined(USE_SSE2)
	printf("passed with SSE2\n");
#elif defined(USE_NEON)
	printf("passed with Neon\n");
#else
	printf("passed without vectors\n");
#endif
	return 0;
}

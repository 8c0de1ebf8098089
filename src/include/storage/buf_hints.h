/*-------------------------------------------------------------------------
 *
 * buf_hints.h
 *	  A lossy, lock-free table from hash values to buffer ids.
 *
 * The table suggests where a page may be.  It can forget, and it can be
 * wrong, so the caller verifies each suggestion and has a slower way to be
 * sure; see hint_lookup.c.  This file knows nothing else about buffers, so
 * that it can be tested and measured outside the server.
 *
 * A bucket is 64 bytes, and a hint is one word in it:
 *
 *	 31                      id_bits                      0
 *	+-----------------------+------------------------------+
 *	|      fingerprint      |          buffer id           |
 *	+-----------------------+------------------------------+
 *
 * The hash's high bits choose the bucket and its low bits are the
 * fingerprint.  No fingerprint is zero; a word of zero is an empty slot.
 * Short hints keep the table small enough to stay in the CPU's caches: 8
 * bytes per buffer.  With 2GB of buffers one search in 2,000 meets a false
 * candidate, with 128GB one in 32, and with 1TB one in 4; and as many
 * deletions take another hint with them.
 *
 * There are no locks, no memory barriers and no retries, and an operation
 * touches one bucket.  All that we rely on is:
 *
 * WHOLE WORDS: a slot is written by one atomic store, and a buffer id is taken
 * from one atomic load.  So whatever races occur, each id that we return is
 * zero or was once inserted, and is in range.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/buf_hints.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUF_HINTS_H
#define BUF_HINTS_H

#include "port/atomics.h"
#include "port/pg_bitutils.h"
#include "port/simd.h"

/*
 * With a full pool the buckets are half full on average, and those that
 * overflow lose less than one hint in a thousand.
 */
#define BUFFER_HINTS_PER_BUCKET		16
#define BUFFER_HINTS_MEAN_LOAD		8

typedef struct BufferHintBucket
{
	pg_atomic_uint32 slots[BUFFER_HINTS_PER_BUCKET];
} BufferHintBucket;

/* A process's handle on a table */
typedef struct BufferHints
{
	BufferHintBucket *buckets;
	uint32		nbuckets;
	uint32		id_bits;
	uint32		id_mask;
	uint32		next_to_replace;	/* in a bucket that is full */
} BufferHints;

/* A search in progress */
typedef struct BufferHintSearch
{
	BufferHintBucket *bucket;
	uint32		fingerprint;	/* in its place in the word */
	uint32		matches;		/* a bit for each slot still to be tried */
} BufferHintSearch;

static inline uint32
BufferHintsNumBuckets(int nbuffers)
{
	return (nbuffers + BUFFER_HINTS_MEAN_LOAD - 1) / BUFFER_HINTS_MEAN_LOAD;
}

static inline Size
BufferHintsSize(int nbuffers)
{
	return BufferHintsNumBuckets(nbuffers) * sizeof(BufferHintBucket);
}

/*
 * Make a handle on BufferHintsSize() bytes, aligned on a cache line.  There
 * must be from 2 to 2^30 buffers.
 */
static inline void
BufferHintsAttach(BufferHints *hints, void *space, int nbuffers)
{
	hints->buckets = (BufferHintBucket *) space;
	hints->nbuckets = BufferHintsNumBuckets(nbuffers);
	hints->id_bits = pg_ceil_log2_32(nbuffers);
	hints->id_mask = (1U << hints->id_bits) - 1;
	hints->next_to_replace = 0;
}

/* Empty a new table. */
static inline void
BufferHintsInit(BufferHints *hints)
{
	for (uint32 i = 0; i < hints->nbuckets; i++)
	{
		for (int slot = 0; slot < BUFFER_HINTS_PER_BUCKET; slot++)
			pg_atomic_init_u32(&hints->buckets[i].slots[slot], 0);
	}
}

/*
 * Return a bit for each slot whose word, under mask, equals value.  This only
 * narrows a search down, so it need not see the bucket at one instant.
 */
static inline uint32
BufferHintsMatch(BufferHintBucket *bucket, uint32 mask, uint32 value)
{
#ifndef USE_NO_SIMD
	const uint32 *words = (const uint32 *) bucket;
	Vector32	masks = vector32_broadcast(mask);
	Vector32	values = vector32_broadcast(value);
	Vector32	a,
				b,
				c,
				d;

	StaticAssertDecl(sizeof(BufferHintBucket) == 4 * sizeof(Vector32),
					 "a bucket must be four vectors");

	/* The loads are not volatile, so keep them from being reused. */
	pg_compiler_barrier();
	vector32_load(&a, words);
	vector32_load(&b, words + 4);
	vector32_load(&c, words + 8);
	vector32_load(&d, words + 12);

	/* Compare, narrow each result from a word to a byte, and then to a bit. */
#ifdef USE_SSE2
	a = vector32_eq(_mm_and_si128(a, masks), values);
	b = vector32_eq(_mm_and_si128(b, masks), values);
	c = vector32_eq(_mm_and_si128(c, masks), values);
	d = vector32_eq(_mm_and_si128(d, masks), values);
	return vector8_highbit_mask(_mm_packs_epi16(_mm_packs_epi32(a, b),
												_mm_packs_epi32(c, d)));
#else							/* USE_NEON */
	a = vector32_eq(vandq_u32(a, masks), values);
	b = vector32_eq(vandq_u32(b, masks), values);
	c = vector32_eq(vandq_u32(c, masks), values);
	d = vector32_eq(vandq_u32(d, masks), values);
	return vector8_highbit_mask(vcombine_u8(vmovn_u16(vcombine_u16(vmovn_u32(a), vmovn_u32(b))),
											vmovn_u16(vcombine_u16(vmovn_u32(c), vmovn_u32(d)))));
#endif
#else							/* USE_NO_SIMD */
	uint32		matches = 0;

	for (int slot = 0; slot < BUFFER_HINTS_PER_BUCKET; slot++)
		matches |= (uint32) ((pg_atomic_read_u32(&bucket->slots[slot]) & mask) == value) << slot;
	return matches;
#endif
}

static inline BufferHintBucket *
BufferHintsBucket(const BufferHints *hints, uint32 hashcode)
{
	return &hints->buckets[((uint64) hashcode * hints->nbuckets) >> 32];
}

/* Begin a search for the hints with this hash. */
static inline BufferHintSearch
BufferHintsSearch(const BufferHints *hints, uint32 hashcode)
{
	BufferHintSearch search;
	uint32		fingerprint = hashcode << hints->id_bits;

	search.bucket = BufferHintsBucket(hints, hashcode);
	search.fingerprint = fingerprint != 0 ? fingerprint : ~hints->id_mask;
	search.matches = BufferHintsMatch(search.bucket, ~hints->id_mask,
									  search.fingerprint);
	return search;
}

/* Take the next slot of a search, which must have one left. */
static inline pg_atomic_uint32 *
BufferHintsNextSlot(BufferHintSearch *search)
{
	int			slot = pg_rightmost_one_pos32(search->matches);

	search->matches &= search->matches - 1;
	return &search->bucket->slots[slot];
}

/* Return the next buffer id to try, or -1. */
static inline int
BufferHintsNext(const BufferHints *hints, BufferHintSearch *search)
{
	if (search->matches == 0)
		return -1;

	/* The slot may have changed since it matched; WHOLE WORDS. */
	return (int) (pg_atomic_read_u32(BufferHintsNextSlot(search)) & hints->id_mask);
}

/*
 * Add a hint, and return whether it was missing.  If the bucket is full,
 * another hint is lost; we take the slots in turn, so that two busy pages do
 * not keep displacing each other.
 */
static inline bool
BufferHintsInsert(BufferHints *hints, uint32 hashcode, int buf_id)
{
	BufferHintSearch search = BufferHintsSearch(hints, hashcode);
	uint32		word = search.fingerprint | buf_id;
	uint32		empty;
	int			slot;

	while (search.matches != 0)
	{
		if (pg_atomic_read_u32(BufferHintsNextSlot(&search)) == word)
			return false;
	}

	empty = BufferHintsMatch(search.bucket, PG_UINT32_MAX, 0);
	if (empty != 0)
		slot = pg_rightmost_one_pos32(empty);
	else
	{
		/* Don't let every new process begin with the same slot. */
		if (hints->next_to_replace == 0)
			hints->next_to_replace = buf_id;
		slot = hints->next_to_replace++ % BUFFER_HINTS_PER_BUCKET;
	}

	pg_atomic_write_u32(&search.bucket->slots[slot], word);
	return true;
}

/*
 * Remove the hints with this hash, and with them any that merely share its
 * bucket and fingerprint.
 */
static inline void
BufferHintsDelete(const BufferHints *hints, uint32 hashcode)
{
	BufferHintSearch search = BufferHintsSearch(hints, hashcode);

	while (search.matches != 0)
		pg_atomic_write_u32(BufferHintsNextSlot(&search), 0);
}

#endif							/* BUF_HINTS_H */

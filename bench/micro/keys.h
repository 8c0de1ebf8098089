/*-------------------------------------------------------------------------
 *
 * keys.h
 *	  The load on a lookup structure, the same for every contender.
 *
 * The includer defines the three functions declared here.  Key k is entered
 * with buffer id k.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 *-------------------------------------------------------------------------
 */
#ifndef KEYS_H
#define KEYS_H

#include "storage/buf_internals.h"
#include "turn.h"

/* With writers, one operation in this many is a replacement. */
#define WRITE_INTERVAL	16

static pg_noinline int table_find(const BufferTag *tag);	/* -1 if absent */
static void table_insert(const BufferTag *tag, int id);
static void table_delete(const BufferTag *tag, int id);

static uint32 nkeys;

/* Volatile, or the compiler would do part of the hashing and comparing. */
static volatile BufferTag first_tag = {.spcOid = 1663,.dbOid = 5,.relNumber = 16384};

/* The keys are the consecutive blocks of eight relations. */
static inline BufferTag
key_tag(uint32 key)
{
	BufferTag	tag = first_tag;

	tag.relNumber += key % 8;
	tag.blockNum = key / 8;
	return tag;
}

static void
insert_all_keys(void)
{
	for (uint32 key = 0; key < nkeys; key++)
	{
		BufferTag	tag = key_tag(key);

		table_insert(&tag, key);
	}
}

/* Check the table, which also maps all of it into this process. */
static bool
all_keys_found(void)
{
	for (uint32 key = 0; key < nkeys; key++)
	{
		BufferTag	tag = key_tag(key);

		if (table_find(&tag) != key)
			return false;
	}
	return true;
}

static inline void
find_keys(struct Worker *worker, uint32 first_key, int count)
{
	uint64		state = worker->random;

	for (int i = 0; i < count; i++)
	{
		BufferTag	tag = key_tag(first_key + random_below(state, nkeys));
		int			id = table_find(&tag);

		worker->misses += id < 0;
		state = next_random(state + id);
	}
	worker->random = state;
}

static void
find_present(struct Worker *worker)
{
	find_keys(worker, 0, BATCH_SIZE);
}

static void
find_absent(struct Worker *worker)
{
	find_keys(worker, nkeys, BATCH_SIZE);
}

/* Each worker deletes and enters again only its own share of the keys. */
static void
find_and_replace(struct Worker *worker)
{
	uint32		share = nkeys / worker->count;

	for (int i = 0; i < BATCH_SIZE / WRITE_INTERVAL; i++)
	{
		uint32		key = worker->number * share + random_below(worker->random, share);
		BufferTag	tag = key_tag(key);

		table_delete(&tag, key);
		table_insert(&tag, key);
		worker->random = next_random(worker->random);
		find_keys(worker, 0, WRITE_INTERVAL - 1);
	}
}

#endif							/* KEYS_H */

/*-------------------------------------------------------------------------
 *
 * hash_freelist.h
 *	  Free entries of partitioned dynahash tables.
 *
 * Only dynahash.c may change these structures.  They are visible here for
 * monitoring and for tests.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/utils/hash_freelist.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef HASH_FREELIST_H
#define HASH_FREELIST_H

#include "nodes/pg_list.h"
#include "port/pg_prefetch.h"
#include "storage/spin.h"
#include "utils/hsearch.h"

/*
 * A table has one list per lock partition, within these limits.  Both are
 * powers of two, like the number of partitions.
 */
#define HASH_MIN_FREELISTS	32
#define HASH_MAX_FREELISTS	128

typedef struct HashFreeList
{
	slock_t		mutex;			/* guards every field; see the lock order in
								 * hash_freelist.c */
	HASHELEMENT *head;			/* chain of free elements */
	long		nfree;			/* length of that chain */
	long		nentries;		/* live entries that hash to this list */
	long		nborrows;		/* times it was refilled from another list */
	uint64		narrivals;		/* times it has gained elements */
} HashFreeList;

typedef union HashFreeListPadded
{
	HashFreeList list;
	char		pad[PG_CACHE_LINE_SIZE];
} HashFreeListPadded;

/* The lists of one table.  Constant once the table is created. */
typedef struct HashFreeLists
{
	HashFreeListPadded *lists;
	int			nlists;
} HashFreeLists;

/* An element of the list that hash_freelists_tables() returns */
typedef struct HashFreeListsTable
{
	const char *name;
	HashFreeLists *freelists;
} HashFreeListsTable;

extern Size hash_freelists_size(long num_partitions);
extern bool hash_freelists_init(HashFreeLists *fl, long num_partitions,
								HashAllocFunc alloc);
extern void hash_freelists_add(HashFreeLists *fl, uint32 hashvalue,
							   HASHELEMENT *first, HASHELEMENT *last, long nelem);
extern void hash_freelists_expect_get(const HashFreeLists *fl, uint32 hashvalue,
									  Size keysize);
extern HASHELEMENT *hash_freelists_get(HashFreeLists *fl, uint32 hashvalue);
extern HASHELEMENT *hash_freelists_get_last(HashFreeLists *fl,
											uint32 hashvalue);
extern void hash_freelists_put(HashFreeLists *fl, uint32 hashvalue,
							   HASHELEMENT *element);
extern void hash_freelists_prefetch(const HashFreeLists *fl, uint32 hashvalue);
extern long hash_freelists_num_entries(const HashFreeLists *fl);

extern void hash_freelists_register(HashFreeLists *fl, const char *name);
extern List *hash_freelists_tables(void);

/* in dynahash.c */
extern void hash_prefetch(HTAB *hashp, uint32 hashvalue);
extern void hash_prefetch_entry(HTAB *hashp, uint32 hashvalue);

/* Fetch an element, if there is one, up to the end of its key. */
static inline void
hash_element_prefetch(const HASHELEMENT *element, Size keysize)
{
	if (element != NULL)
	{
		pg_prefetch_line(element);
		pg_prefetch_line((const char *) element + sizeof(HASHELEMENT) + keysize);
	}
}

#endif							/* HASH_FREELIST_H */

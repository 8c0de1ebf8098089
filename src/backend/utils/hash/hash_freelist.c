/*-------------------------------------------------------------------------
 *
 * hash_freelist.c
 *	  Free entries of partitioned dynahash tables.
 *
 * The low bits of an entry's hash value choose both its lock partition and
 * its freelist, and each list has a cache line to itself.  So in a table
 * with a list per partition, backends that hold different partition locks
 * write no common memory here until a list runs empty.  The lists have locks
 * of their own all the same, because an empty one borrows from the others.
 *
 * An insert looks for an element in this order (see get_hash_entry()):
 *
 * 1. its own list							hash_freelists_get()
 * 2. another list, moving a batch			hash_freelists_get()
 * 3. the table's allocator					hash_freelists_add()
 * 4. every list, under its lock			hash_freelists_get_last()
 *
 * Step 2 precedes step 3 because shared memory is never given back, and what
 * one table takes is lost to the others.
 *
 * Callers rely on an insert succeeding whenever any element is free; see
 * RestoreScratchTarget() for one that cannot cope with failure.  Step 2 does
 * not promise that: an element can be freed behind its scan while the one
 * ahead is taken.  Step 4 does, thanks to two rules:
 *
 * NO TRANSIT: elements move between lists only under the locks of both, so a
 * free element is always on some list.
 *
 * ARRIVALS ARE COUNTED: a list counts the times that it has gained elements.
 * If two passes find every list empty and no count changed, then all lists
 * were empty between the passes.
 *
 * LOCK ORDER: a process holds at most two locks, and takes them in ascending
 * list order, so there is no deadlock.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/utils/hash/hash_freelist.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/shmem.h"
#include "utils/hash_freelist.h"
#include "utils/injection_point.h"
#include "utils/memutils.h"

/*
 * The most elements to borrow at once.  A list that borrows N elements lasts
 * about N times as long as one that borrows one, but the chain is walked
 * under two spinlocks.
 */
#define BORROW_BATCH	16

StaticAssertDecl(sizeof(HashFreeListPadded) == PG_CACHE_LINE_SIZE,
				 "HashFreeList must fit in a cache line");

/* The tables that this process created, attached to or inherited */
static List *known_tables = NIL;

static int
num_lists(long num_partitions)
{
	return (int) Min(Max(num_partitions, HASH_MIN_FREELISTS),
					 HASH_MAX_FREELISTS);
}

/* The list for a hash value, or for a list number that may have wrapped */
static inline HashFreeList *
list_for(const HashFreeLists *fl, uint32 hashvalue)
{
	return &fl->lists[hashvalue & (fl->nlists - 1)].list;
}

/* Put n chained elements on a list, which the caller has locked */
static inline void
list_push(HashFreeList *list, HASHELEMENT *first, HASHELEMENT *last, long n)
{
	last->link = list->head;
	list->head = first;
	list->nfree += n;
	list->narrivals++;
}

/* Make an element of a locked list a live entry; NULL if the list is empty */
static inline HASHELEMENT *
list_pop(HashFreeList *list)
{
	HASHELEMENT *element = list->head;

	if (element != NULL)
	{
		Assert(list->nfree > 0);
		list->head = element->link;
		list->nfree--;
		list->nentries++;
	}
	return element;
}

/*
 * If list is empty, move half of donor's elements to it, up to a batch.  The
 * caller has locked both (NO TRANSIT).
 */
static void
list_refill(HashFreeList *list, HashFreeList *donor)
{
	long		n = Min((donor->nfree + 1) / 2, BORROW_BATCH);
	HASHELEMENT *first = donor->head;
	HASHELEMENT *last = first;

	if (list->head != NULL || n == 0)
		return;

	for (long i = 1; i < n; i++)
		last = last->link;
	donor->head = last->link;
	donor->nfree -= n;
	list_push(list, first, last, n);
	list->nborrows++;
}

/*
 * Choose a list to borrow from: the first that can spare a whole batch, else
 * the longest, else NULL.  We take no locks, so the answer is only a hint.
 */
static HashFreeList *
choose_donor(const HashFreeLists *fl, uint32 hashvalue)
{
	HashFreeList *donor = NULL;
	long		most = 0;

	for (int i = 1; i < fl->nlists && most < 2 * BORROW_BATCH; i++)
	{
		HashFreeList *list = list_for(fl, hashvalue + i);
		long		nfree = *(volatile long *) &list->nfree;

		if (nfree > most)
		{
			most = nfree;
			donor = list;
		}
	}
	return donor;
}

/*
 * Take an element for a list, refilling it from donor if it is empty.  Returns
 * NULL if both are empty, and then adds the donor's arrivals to *arrivals.
 */
static HASHELEMENT *
list_borrow(HashFreeList *list, HashFreeList *donor, uint64 *arrivals)
{
	HashFreeList *lower = Min(list, donor);
	HashFreeList *higher = Max(list, donor);
	HASHELEMENT *element;

	SpinLockAcquire(&lower->mutex); /* LOCK ORDER */
	if (higher != lower)
		SpinLockAcquire(&higher->mutex);

	list_refill(list, donor);
	element = list_pop(list);
	if (element == NULL)
		*arrivals += donor->narrivals;

	if (higher != lower)
		SpinLockRelease(&higher->mutex);
	SpinLockRelease(&lower->mutex);

	return element;
}

/* Slow path of hash_freelists_get() */
static pg_noinline HASHELEMENT *
borrow(HashFreeLists *fl, uint32 hashvalue)
{
	HashFreeList *donor;
	HASHELEMENT *element = NULL;
	uint64		arrivals = 0;

	/* We go round again only if someone else has emptied the donor. */
	while (element == NULL && (donor = choose_donor(fl, hashvalue)) != NULL)
		element = list_borrow(list_for(fl, hashvalue), donor, &arrivals);
	return element;
}

/*
 * Memory that hash_freelists_init() will allocate, with room for alignment.
 */
Size
hash_freelists_size(long num_partitions)
{
	return (num_lists(num_partitions) + 1) * sizeof(HashFreeListPadded);
}

/*
 * Create the empty lists of a new table.  Returns false if out of memory.
 */
bool
hash_freelists_init(HashFreeLists *fl, long num_partitions, HashAllocFunc alloc)
{
	void	   *space = alloc(hash_freelists_size(num_partitions));

	if (space == NULL)
		return false;

	fl->lists = (HashFreeListPadded *) CACHELINEALIGN(space);
	fl->nlists = num_lists(num_partitions);
	Assert((fl->nlists & (fl->nlists - 1)) == 0);
	memset(fl->lists, 0, fl->nlists * sizeof(HashFreeListPadded));
	for (int i = 0; i < fl->nlists; i++)
		SpinLockInit(&fl->lists[i].list.mutex);
	return true;
}

/*
 * Put a chain of nelem newly allocated elements on the list for hashvalue.
 */
void
hash_freelists_add(HashFreeLists *fl, uint32 hashvalue,
				   HASHELEMENT *first, HASHELEMENT *last, long nelem)
{
	HashFreeList *list = list_for(fl, hashvalue);

	SpinLockAcquire(&list->mutex);
	list_push(list, first, last, nelem);
	SpinLockRelease(&list->mutex);
}

/*
 * A search has failed, so an insert probably follows.  With so many lists, the
 * element that it will get was freed long ago and has left the CPU's cache.  We
 * take no lock, since a prefetch of the wrong one does no harm.
 */
void
hash_freelists_expect_get(const HashFreeLists *fl, uint32 hashvalue, Size keysize)
{
	if (!bufscale_prefetch)
		return;
	hash_element_prefetch(*(HASHELEMENT *volatile *) &list_for(fl, hashvalue)->head, keysize);
}

/*
 * Get an element for a new entry, and count the entry.  NULL means that the
 * lists looked empty, not that they are.
 */
HASHELEMENT *
hash_freelists_get(HashFreeLists *fl, uint32 hashvalue)
{
	HashFreeList *list = list_for(fl, hashvalue);
	HASHELEMENT *element;

	SpinLockAcquire(&list->mutex);
	element = list_pop(list);
	SpinLockRelease(&list->mutex);

	return likely(element != NULL) ? element : borrow(fl, hashvalue);
}

/*
 * The same as a last resort: NULL means that there was an instant at which
 * no element was free.  This is needed only when the table is all but full and
 * cannot grow.  We repeat a pass only if someone else has freed or moved an
 * element and it is gone again, so the system as a whole makes progress.
 */
HASHELEMENT *
hash_freelists_get_last(HashFreeLists *fl, uint32 hashvalue)
{
	HashFreeList *list = list_for(fl, hashvalue);
	uint64		arrivals = PG_UINT64_MAX;
	uint64		previous;

	INJECTION_POINT("hash-freelists-look-empty", NULL);

	do
	{
		previous = arrivals;
		arrivals = 0;
		for (int i = 0; i < fl->nlists; i++)
		{
			HASHELEMENT *element = list_borrow(list, list_for(fl, i), &arrivals);

			if (element != NULL)
				return element;
		}
		INJECTION_POINT("hash-freelists-after-pass", NULL);
	} while (arrivals != previous); /* ARRIVALS ARE COUNTED */

	return NULL;
}

/*
 * Take back the element of a deleted entry, which is in no bucket any more.
 */
void
hash_freelists_put(HashFreeLists *fl, uint32 hashvalue, HASHELEMENT *element)
{
	HashFreeList *list = list_for(fl, hashvalue);

	SpinLockAcquire(&list->mutex);
	Assert(list->nentries > 0);
	list->nentries--;
	list_push(list, element, element, 1);
	SpinLockRelease(&list->mutex);
}

void
hash_freelists_prefetch(const HashFreeLists *fl, uint32 hashvalue)
{
	pg_prefetch_line(list_for(fl, hashvalue));
}

/*
 * Count the live entries.  Exact if the caller has locked all the table's
 * partitions.
 */
long
hash_freelists_num_entries(const HashFreeLists *fl)
{
	long		sum = 0;

	for (int i = 0; i < fl->nlists; i++)
		sum += fl->lists[i].list.nentries;
	return sum;
}

/*
 * Make a table known to hash_freelists_tables().  The name must last as long
 * as the process.
 */
void
hash_freelists_register(HashFreeLists *fl, const char *name)
{
	HashFreeListsTable *table;
	MemoryContext oldcontext;

	/* Any other memory might go away under us. */
	if (!ShmemAddrIsValid(fl))
		return;

	/* After a crash the postmaster creates each table again. */
	foreach_ptr(HashFreeListsTable, known, known_tables)
	{
		if (strcmp(known->name, name) == 0)
		{
			known->freelists = fl;
			return;
		}
	}

	oldcontext = MemoryContextSwitchTo(TopMemoryContext);
	table = palloc_object(HashFreeListsTable);
	table->name = name;
	table->freelists = fl;
	known_tables = lappend(known_tables, table);
	MemoryContextSwitchTo(oldcontext);
}

/*
 * The partitioned tables in the main shared memory segment, as a list of
 * HashFreeListsTable that the caller must not change.
 */
List *
hash_freelists_tables(void)
{
	return known_tables;
}

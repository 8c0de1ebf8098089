/*-------------------------------------------------------------------------
 *
 * test_check.c
 *	  Checks the buffer manager's shared structures against each other.
 *
 * The checks hold while other backends run, at the price of stopping them:
 * we take many locks at once, and walk lists under spinlocks.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/test/modules/test_bufscale/test_check.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "storage/buf_internals.h"
#include "storage/bufscale_keep_internal.h"
#include "storage/bufscale_lookup.h"
#include "storage/bufscale_lookup_internal.h"
#include "storage/bufscale_pool.h"
#include "storage/bufscale_pool_internal.h"
#include "storage/bufscale_registry.h"
#include "storage/bufscale_resize.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/hash_freelist.h"

/* Note a problem in the function's List **problems.  Hold no spinlock. */
#define PROBLEM(...) (*problems = lappend(*problems, psprintf(__VA_ARGS__)))

/* Partitions must tile the pool. */
static void
check_registry(List **problems, const BufferPartitionRegistry *registry,
			   int nbuffers)
{
	int			next = 0;

	for (int i = 0; i < registry->count; i++)
	{
		const BufferPartition *part = &registry->partitions[i];

		if (part->first != next || part->nbuffers < 1)
			PROBLEM("partition %d has %d buffers from %d, but should begin at %d",
					i, part->nbuffers, part->first, next);
		next = part->first + part->nbuffers;
	}
	if (next != nbuffers)
		PROBLEM("partitions end at %d of %d buffers", next, nbuffers);
}

/* A hash table's freelists must be as long as they claim. */
static void
check_hash_freelists(List **problems, const HashFreeListsTable *table)
{
	for (int i = 0; i < table->freelists->nlists; i++)
	{
		HashFreeList *list = &table->freelists->lists[i].list;
		long		claimed;
		long		length = 0;

		SpinLockAcquire(&list->mutex);
		claimed = list->nfree;
		for (const HASHELEMENT *e = list->head; e && length <= claimed; e = e->link)
			length++;
		SpinLockRelease(&list->mutex);

		if (length != claimed)
			PROBLEM("list %d of \"%s\" does not have %ld free entries",
					i, table->name, claimed);
	}
}

/*
 * Check one descriptor, and that whatever should lead to it does.  Returns
 * whether it has a tag.  The caller holds all mapping locks.
 */
static bool
check_descriptor(List **problems, int buf_id)
{
	BufferDesc *buf = GetBufferDescriptor(buf_id);
	uint32		state = LockBufHdr(buf);
	BufferTag	tag = buf->tag;
	int			mapped;

	UnlockBufHdr(buf, state);

	if (buf->buf_id != buf_id ||
		BUF_STATE_GET_USAGECOUNT(state) > BM_MAX_USAGE_COUNT ||
		((state & BM_DIRTY) && !(state & BM_VALID)) ||
		((state & (BM_VALID | BM_IO_IN_PROGRESS)) && !(state & BM_TAG_VALID)))
		PROBLEM("buffer %d has id %d and state %08x", buf_id, buf->buf_id, state);

	if (!(state & BM_TAG_VALID))
		return false;

	mapped = BufTableLookup(&tag, BufTableHashCode(&tag));
	if (mapped != buf_id)
		PROBLEM("buffer %d holds block %u of relation %u, which maps to %d",
				buf_id, tag.blockNum, BufTagGetRelNumber(&tag), mapped);

	if (BufferRelScanIsSelective() &&
		BufferRelFingerprints[buf_id] != BufferRelFingerprint(BufTagGetRelFileLocator(&tag)))
		PROBLEM("buffer %d lacks the fingerprint of relation %u",
				buf_id, BufTagGetRelNumber(&tag));
	return true;
}

/* No hint may outlive its page.  The caller holds all mapping locks. */
static void
check_hints(List **problems)
{
	const BufferHints *hints = &BufferLookupHints;

	for (uint32 i = 0; i < hints->nbuckets * BUFFER_HINTS_PER_BUCKET; i++)
	{
		BufferHintBucket *bucket = &hints->buckets[i / BUFFER_HINTS_PER_BUCKET];
		uint32		word = pg_atomic_read_u32(&bucket->slots[i % BUFFER_HINTS_PER_BUCKET]);
		int			buf_id = word & hints->id_mask;
		BufferHintSearch search;

		if (word == 0)
			continue;
		if (buf_id >= NBuffers)
		{
			PROBLEM("hint %u names buffer %d, which does not exist", i, buf_id);
			continue;
		}

		search = BufferHintsSearch(hints, BufTableHashCode(&GetBufferDescriptor(buf_id)->tag));
		if (search.bucket != bucket || (search.fingerprint | buf_id) != word)
			PROBLEM("hint %u is not for the page in buffer %d", i, buf_id);
	}
}

/*
 * Entries and tagged buffers must match one to one: each such buffer has its
 * entry, and there are no more entries than that.
 */
static void
check_lookup_table(List **problems)
{
	long		tagged = 0;
	long		entries = -1;

	for (int i = 0; i < NUM_BUFFER_PARTITIONS; i++)
		LWLockAcquire(BufMappingPartitionLockByIndex(i), LW_SHARED);

	for (int i = 0; i < NBuffers; i++)
		tagged += check_descriptor(problems, i);
	check_hints(problems);

	foreach_ptr(HashFreeListsTable, table, hash_freelists_tables())
	{
		if (strcmp(table->name, "Shared Buffer Lookup Table") == 0)
			entries = hash_freelists_num_entries(table->freelists);
	}

	for (int i = NUM_BUFFER_PARTITIONS; --i >= 0;)
		LWLockRelease(BufMappingPartitionLockByIndex(i));

	if (entries != tagged)
		PROBLEM("lookup table has %ld entries for %ld tagged buffers",
				entries, tagged);
}

/*
 * A freelist must consist of exactly those buffers of its partition that say
 * that they are listed.  Returns NULL or the fault.  The list is locked.
 */
static const char *
freelist_fault(int partno)
{
	const BufferPartition *part = GetBufferPartition(partno);
	const BufferFreeList *list = GetBufferFreeList(partno);
	int			end = part->first + part->nbuffers;
	int			length = 0;
	int			listed = 0;

	for (int id = list->head; id != FREENEXT_END_OF_LIST;
		 id = GetBufferDescriptor(id)->freeNext)
	{
		if (id < part->first || id >= end)
			return "leads out of its partition";
		if (++length > part->nbuffers)
			return "has a cycle";
	}
	if (length != list->nfree)
		return "has the wrong length";

	for (int id = part->first; id < end; id++)
		listed += GetBufferDescriptor(id)->freeNext != FREENEXT_NOT_IN_LIST;
	return listed == length ? NULL : "lacks buffers that say they are listed";
}

static void
check_freelists(List **problems)
{
	int			count = BufferPartitions->count;
	const char **faults = palloc_array(const char *, count);
	int			nonempty = 0;
	int			claimed;

	for (int i = 0; i < count; i++)
	{
		SpinLockAcquire(&GetBufferFreeList(i)->mutex);
		faults[i] = freelist_fault(i);
		nonempty += GetBufferFreeList(i)->nfree > 0;
	}
	claimed = pg_atomic_read_u32(&BufferFreeLists->nonempty);
	for (int i = 0; i < count; i++)
		SpinLockRelease(&GetBufferFreeList(i)->mutex);

	for (int i = 0; i < count; i++)
	{
		if (faults[i] != NULL)
			PROBLEM("freelist %d %s", i, faults[i]);
	}
	if (claimed != nonempty)
		PROBLEM("%d freelists hold buffers, not %d", nonempty, claimed);
}

/*
 * The clock reaches every buffer if the partitions tile the pool and no hand
 * is left behind.  Each process may overshoot the margin by one claim.  We
 * find the leader first, so that hands that move meanwhile only close the gap.
 */
static void
check_hands(List **problems)
{
	int			claim = Max(Min(NBuffers / 256, BUFFER_HAND_MAX_CLAIM), 1);
	double		limit = 0;

	for (int i = 0; i < BufferPartitions->count; i++)
	{
		double		overshoot = (double) ProcGlobal->allProcCount * claim /
			GetBufferPartition(i)->active;
		double		laps = BufferHandLaps(i);

		limit = Max(limit, laps - overshoot - BUFFER_HAND_MAX_LEAD);
	}
	pg_read_barrier();			/* pairs with BufferHandClaim()'s addition */

	for (int i = 0; i < BufferPartitions->count; i++)
	{
		double		laps = BufferHandLaps(i);

		if (laps < limit)
			PROBLEM("hand %d has made %g laps, not at least %g", i, laps, limit);
	}
}

static uint64
ticks_before_resize(void)
{
	uint64		ticks;

	SpinLockAcquire(&BufferHands->resize_lock);
	ticks = BufferHands->earlier_ticks;
	SpinLockRelease(&BufferHands->resize_lock);
	return ticks;
}

/* A change of size sets the hands back, so one that overlaps voids the check. */
static void
check_hands_unless_resized(List **problems)
{
	uint64		before = ticks_before_resize();
	List	   *found = NIL;

	check_hands(&found);
	if (ticks_before_resize() == before)
		*problems = list_concat(*problems, found);
}

/*
 * Pages of listed files must be kept_count, and no others.  Kept ones must be counted
 * right, and within the limit.  To stop them changing we lock every header.
 */
static void
check_keep(List **problems)
{
	int			kept_count = 0;
	int			wrong = 0;
	int			counted;
	uint32		version;
	int			nfiles;
	BufferKeepFile *files = BufferKeepCopyFiles(&nfiles);

	for (int i = 1; i < nfiles; i++)
	{
		if (files[i - 1].database > files[i].database ||
			(files[i - 1].database == files[i].database &&
			 files[i - 1].number > files[i].number))
			PROBLEM("kept file %d is out of order", i);
	}

	LWLockAcquire(&BufferKeep->lock, LW_SHARED);
	version = pg_atomic_read_u32(&BufferKeep->version);
	(void) BufferKeepList(version, &nfiles);

	for (int i = 0; i < NBuffers; i++)
	{
		BufferDesc *buf = GetBufferDescriptor(i);
		uint32		state = LockBufHdr(buf);
		bool		listed = (state & BM_TAG_VALID) &&
			BufferKeepHasFile(version, buf->tag.dbOid, BufTagGetRelNumber(&buf->tag));

		/* Whoever brings a page in holds a pin until the page is kept_count. */
		kept_count += BufferKeepStates[i] == BUFFER_KEPT;
		if (BufferKeepStates[i] != BUFFER_NOT_LISTED)
			wrong += !listed;
		else
			wrong += listed && BUF_STATE_GET_REFCOUNT(state) == 0;
	}
	counted = BufferKeepCount();
	for (int i = 0; i < NBuffers; i++)
	{
		BufferDesc *buf = GetBufferDescriptor(i);

		UnlockBufHdr(buf, pg_atomic_read_u32(&buf->state));
	}

	if (wrong > 0)
		PROBLEM("the marks of %d buffers disagree with the list of files", wrong);
	if (kept_count != counted || kept_count > BufferKeepLimit())
		PROBLEM("%d buffers are kept, but the count is %d and the limit %d",
				kept_count, counted, BufferKeepLimit());
	if (BufferKeep->active != (nfiles > 0))
		PROBLEM("keeping is %s with %d files listed",
				BufferKeep->active ? "active" : "inactive",
				nfiles);

	LWLockRelease(&BufferKeep->lock);
}

/*
 * A retired buffer must be empty and pinned, and must not be active.  The
 * header lock keeps its bit from changing.
 */
static void
check_retired(List **problems)
{
	for (int i = 0; i < NBuffers; i++)
	{
		BufferDesc *buf = GetBufferDescriptor(i);
		uint32		state = LockBufHdr(buf);
		bool		retired = BufferIsRetired(i);
		bool		active = BufferIsActive(i);

		UnlockBufHdr(buf, state);
		if (retired && (active || (state & BM_TAG_VALID) || BUF_STATE_GET_REFCOUNT(state) == 0))
			PROBLEM("retired buffer %d is %s and has state %08x",
					i, active ? "active" : "inactive", state);
	}
}

/* Returns a row for each inconsistency. */
PG_FUNCTION_INFO_V1(test_bufscale_check);
Datum
test_bufscale_check(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;
	List	   *problems = NIL;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);

	check_registry(&problems, BufferPartitions, NBuffers);
	foreach_ptr(HashFreeListsTable, table, hash_freelists_tables())
		check_hash_freelists(&problems, table);
	check_lookup_table(&problems);
	check_freelists(&problems);
	check_hands_unless_resized(&problems);
	check_keep(&problems);
	check_retired(&problems);

	foreach_ptr(char, problem, problems)
	{
		Datum		value = CStringGetTextDatum(problem);
		bool		isnull = false;

		tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, &value, &isnull);
	}
	return (Datum) 0;
}

/*
 * Lay out an imaginary pool, check that it is tiled, and return the number of
 * partitions.
 */
PG_FUNCTION_INFO_V1(test_bufscale_layout);
Datum
test_bufscale_layout(PG_FUNCTION_ARGS)
{
	int			nbuffers = PG_GETARG_INT32(1);
	BufferPartitionRegistry registry;
	List	   *problems = NIL;

	BufferPartitionLayout(&registry, PG_GETARG_INT32(0), nbuffers,
						  PG_GETARG_INT32(2));
	check_registry(&problems, &registry, nbuffers);
	if (problems != NIL)
		elog(ERROR, "%s", (char *) linitial(problems));

	PG_RETURN_INT32(registry.count);
}

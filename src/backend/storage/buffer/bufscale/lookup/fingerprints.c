/*-------------------------------------------------------------------------
 *
 * fingerprints.c
 *	  Finds the buffers of relations without reading every descriptor.
 *
 * To drop, truncate or flush a relation, bufmgr.c must find all its buffers.
 * The file's size cannot be trusted for that: a failed extension leaves pages
 * past its end.  So we keep a dense array with a two-byte fingerprint of each
 * buffer's relation, 1/32 of the size of the descriptors, and scan that.  The
 * scan yields candidates, whose tags the caller must check.
 *
 * Yielding too many costs only time.  That none is missed rests on these
 * rules:
 *
 * EVERY TAG HAS ONE: a buffer with a tag has that tag's fingerprint.  Only a
 * successful BufTableInsert() writes one, for a buffer that its caller has
 * pinned and is about to tag.  Nothing clears one.  BufTableDelete() must not:
 * by the time that InvalidateBuffer() calls it, the buffer may have a new
 * page.  Writers of one element are ordered by the buffer's header lock, which
 * each took to pin the buffer and takes again to tag it.  Writers of
 * neighbours do not disturb each other, since every supported CPU can store
 * two bytes.
 * BufTableMove() counts as an insertion here, and no scan overlaps it.
 *
 * STORED BEFORE THE TAG: the scan takes no lock, and relies on what makes bufmgr.c's
 * unlocked look at a tag safe: whoever loaded a page has since released a lock
 * that the caller has since acquired.  The fingerprint is stored before the
 * tag, and both before that release.  LWLocks, on which heavyweight locks are
 * built, are full barriers on both sides, so on Arm and POWER too the scan
 * cannot see an older fingerprint.  Those barriers are cumulative, so this
 * also holds where the loader found the right value there, and stored nothing.
 *
 * GONE BEFORE THE STORE: the scan may see a newer fingerprint, or half of one, but
 * only if the page has left the buffer, after any write of it has ended.  The
 * next owner acquired its mapping lock, a full barrier, between seeing that
 * and its store.  The barrier at the end of the scan pairs with that one, so
 * that the caller's unlink, truncate or fsync comes after the write.
 *
 * An extension could enter a buffer that still has another tag, as the server
 * itself did before version 16.  One fingerprint cannot stand for both, so we
 * keep the old one, for the scans under way, and make all later scans yield
 * every buffer.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/lookup/fingerprints.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/bufscale_lookup_internal.h"
#include "storage/bufscale_modules.h"
#include "storage/bufscale_numa.h"
#include "utils/memutils.h"

/* The run-time check needs the support library of GCC or Clang. */
#if defined(__x86_64__) && defined(__linux__) && !defined(__AVX2__) && \
	__has_attribute(target) && __has_attribute(flatten)
#define USE_AVX2_RELSCAN
#endif

/*
 * Buffers are ruled out in chunks of this many.  That is enough to hide the
 * cost of reducing a vector to one answer, and few enough to go through singly.
 */
#define CHUNK_SIZE		512

/*
 * We fetch every 64 bytes of the array this many buffers ahead.  That costs a
 * little if the array is cached, and saves about a third if it is not.
 */
#define SCAN_DISTANCE	4096

/* A table, its types, constraints and indexes use up a few OIDs each. */
#define RANGE_GAP		16

/* How many buffers ahead to prefetch, to hide one wait for memory */
#define UNMAP_DISTANCE	8

uint16	   *BufferRelFingerprints;

/* Shared.  Cleared, until the next restart, when EVERY TAG HAS ONE may fail. */
static bool *FingerprintsComplete;

static Size
fingerprints_size(void)
{
	return CACHELINEALIGN(mul_size(NBuffers, sizeof(uint16)));
}

Size
BufferRelScanShmemSize(void)
{
	return add_size(fingerprints_size(), CACHELINEALIGN(sizeof(bool)));
}

void
BufferRelScanShmemInit(void)
{
	bool		found;
	char	   *space = ShmemInitStruct("Buffer Relation Fingerprints",
										BufferRelScanShmemSize(), &found);

	BufferRelFingerprints = (uint16 *) space;
	FingerprintsComplete = (bool *) (space + fingerprints_size());
	BufferNumaPlaceArray(BufferRelFingerprints, sizeof(uint16));
	if (!found)
	{
		/* New shared memory is zero, so start-up need not touch the array. */
		Assert(pg_memory_is_all_zeros(space, fingerprints_size()));
		*FingerprintsComplete = true;
	}
}

/*
 * BufTableInsert() has entered a page.
 */
void
BufferRelScanEntered(const BufferTag *tag, int buf_id)
{
	uint16		fingerprint = BufferRelFingerprint(BufTagGetRelFileLocator(tag));

	/* Leave the cache line clean if we can: 32 buffers share it. */
	if (BufferRelFingerprints[buf_id] == fingerprint)
		return;

	if (unlikely(pg_atomic_read_u32(&GetBufferDescriptor(buf_id)->state) & BM_TAG_VALID))
		*FingerprintsComplete = false;	/* ordered as in STORED BEFORE THE TAG */
	else
		BufferRelFingerprints[buf_id] = fingerprint;
}

/*
 * Do scans still go by the fingerprints?
 */
bool
BufferRelScanIsSelective(void)
{
	return *FingerprintsComplete;
}

static inline bool
is_wanted(const BufferRelScan *scan, uint16 fingerprint)
{
	return scan->wanted[fingerprint / BITS_PER_BYTE] & (1 << (fingerprint % BITS_PER_BYTE));
}

/*
 * Make the ranges cover a fingerprint.  It gets a range of its own if it is far
 * from the others and one is left; else the nearest grows.
 */
static void
cover(BufferRelScan *scan, int fingerprint)
{
	BufferRelScanRange *nearest = NULL;
	int			least = PG_INT32_MAX;

	for (int i = 0; i < scan->nranges; i++)
	{
		BufferRelScanRange *range = &scan->ranges[i];
		int			distance = Max(range->low - fingerprint, fingerprint - range->high);

		if (distance < least)
		{
			nearest = range;
			least = distance;
		}
	}

	if (least > RANGE_GAP && scan->nranges < RELSCAN_MAX_RANGES)
	{
		nearest = &scan->ranges[scan->nranges++];
		nearest->low = nearest->high = fingerprint;
	}
	nearest->low = Min(nearest->low, fingerprint);
	nearest->high = Max(nearest->high, fingerprint);
}

static void
want(BufferRelScan *scan, uint16 fingerprint)
{
	scan->wanted[fingerprint / BITS_PER_BYTE] |= 1 << (fingerprint % BITS_PER_BYTE);
	cover(scan, fingerprint);
}

/*
 * Begin a scan for some relations.  The array must last as long as the scan.
 *
 * Without RELSCAN_NO_LOADERS, pages that are loaded meanwhile may be missed.
 */
void
BufferRelScanBegin(BufferRelScan *scan, SMgrRelation *rels, int nrels, int flags)
{
	memset(scan, 0, sizeof(*scan));
	scan->rels = rels;
	scan->nrels = nrels;
	scan->flags = flags;

	if (flags & RELSCAN_NO_LOADERS)
		BufferPassBegin();

	for (int i = 0; i < nrels; i++)
		want(scan, BufferRelFingerprint(rels[i]->smgr_rlocator.locator));

	if (!BufferRelScanIsSelective())
	{
		memset(scan->wanted, 0xFF, sizeof(scan->wanted));
		cover(scan, 0);
		scan->ranges[0].low = 0;
		scan->ranges[0].high = PG_UINT16_MAX;
	}

	/* check_skipped() relies on this. */
	for (int i = 0; i < nrels; i++)
		Assert(is_wanted(scan, BufferRelFingerprint(rels[i]->smgr_rlocator.locator)));
}

/*
 * Make a scan that has not yet yielded anything look for one more relation.
 */
void
BufferRelScanAdd(BufferRelScan *scan, Oid database, RelFileNumber number)
{
	Assert(scan->next == 0);
	want(scan, BufferFileFingerprint(database, number));
}

/*
 * Does a chunk have a fingerprint in a range?  All the time is spent here.
 *
 * This is written for the compiler to vectorize.  We rotate the values so that
 * the range begins at the least int16, and look for the minimum; SSE2 has no
 * unsigned one.  Four are taken at a time, so as not to wait for each result.
 */
static inline bool
chunk_meets_range(const uint16 *chunk, const BufferRelScanRange *range)
{
	uint16		shift = (uint16) (PG_INT16_MIN - range->low);
	int16		least = PG_INT16_MAX;

	for (int i = 0; i < CHUNK_SIZE / 4; i++)
	{
		int16		a = (int16) (chunk[i] + shift);
		int16		b = (int16) (chunk[i + CHUNK_SIZE / 4] + shift);
		int16		c = (int16) (chunk[i + 2 * CHUNK_SIZE / 4] + shift);
		int16		d = (int16) (chunk[i + 3 * CHUNK_SIZE / 4] + shift);

		a = Min(a, b);
		c = Min(c, d);
		a = Min(a, c);
		least = Min(least, a);
	}
	return least - PG_INT16_MIN <= range->high - range->low;
}

/*
 * From the start of a chunk, skip those that hold nothing wanted.  A last,
 * partial chunk is never skipped.
 */
static inline int
skip_chunks_generic(const BufferRelScan *scan, int buf_id)
{
	for (; NBuffers - buf_id >= CHUNK_SIZE; buf_id += CHUNK_SIZE)
	{
		int			ahead = Min(buf_id + SCAN_DISTANCE, NBuffers - CHUNK_SIZE);

		for (int i = 0; i < CHUNK_SIZE; i += 64 / sizeof(uint16))
			BufferRelScanPrefetch(ahead + i);

		for (int i = 0; i < scan->nranges; i++)
		{
			if (chunk_meets_range(&BufferRelFingerprints[buf_id], &scan->ranges[i]))
				return buf_id;
		}
	}
	return buf_id;
}

#ifdef USE_AVX2_RELSCAN
static int	skip_chunks_avx2(const BufferRelScan *scan, int buf_id)
			__attribute__((target("avx2"), flatten));

static int
skip_chunks_avx2(const BufferRelScan *scan, int buf_id)
{
	return skip_chunks_generic(scan, buf_id);
}
#endif

static int
skip_chunks(const BufferRelScan *scan, int buf_id)
{
#ifdef USE_AVX2_RELSCAN
	if (__builtin_cpu_supports("avx2"))
		return skip_chunks_avx2(scan, buf_id);
#endif
	return skip_chunks_generic(scan, buf_id);
}

/* The first candidate from buf_id on, or NBuffers */
static int
find_candidate(const BufferRelScan *scan, int buf_id)
{
	while (buf_id < NBuffers)
	{
		int			end;

		if (buf_id % CHUNK_SIZE == 0)
			buf_id = skip_chunks(scan, buf_id);

		end = Min(buf_id - buf_id % CHUNK_SIZE + CHUNK_SIZE, NBuffers);
		for (; buf_id < end; buf_id++)
		{
			if (is_wanted(scan, BufferRelFingerprints[buf_id]))
				return buf_id;
		}
	}
	return NBuffers;
}

/*
 * In assertion builds, read the descriptors that the scan passes over, as a
 * full scan would.  None may hold a page of the relations.
 */
static void
check_skipped(const BufferRelScan *scan, int first, int end)
{
#ifdef USE_ASSERT_CHECKING
	if (!(scan->flags & RELSCAN_NO_LOADERS))
		return;

	for (int buf_id = first; buf_id < end; buf_id++)
	{
		BufferDesc *buf = GetBufferDescriptor(buf_id);
		uint32		buf_state;
		BufferTag	tag;

		if (BufTagGetRelNumber(&buf->tag) == InvalidRelFileNumber ||
			!is_wanted(scan, BufferRelFingerprint(BufTagGetRelFileLocator(&buf->tag))))
			continue;

		/* The tag may have been changing, or be another relation's. */
		buf_state = LockBufHdr(buf);
		tag = buf->tag;
		UnlockBufHdr(buf, buf_state);

		for (int i = 0; i < scan->nrels; i++)
			Assert(!BufTagMatchesRelFileLocator(&tag, &scan->rels[i]->smgr_rlocator.locator));
	}
#endif
}

/*
 * Return the id of the next buffer that may hold a page of the relations, in
 * ascending order, or -1 at the end.
 */
int
BufferRelScanNext(BufferRelScan *scan)
{
	int			buf_id = find_candidate(scan, scan->next);
	int			ahead = buf_id + UNMAP_DISTANCE;

	check_skipped(scan, scan->next, buf_id);

	if (buf_id == NBuffers)
	{
		/* GONE BEFORE THE STORE: pairs with BufTableInsert()'s mapping lock */
		pg_memory_barrier();
		if (scan->flags & RELSCAN_NO_LOADERS)
			(void) BufferPassEnd();
		return -1;
	}

	if ((scan->flags & RELSCAN_WILL_UNMAP) && bufscale_prefetch && ahead < NBuffers &&
		is_wanted(scan, BufferRelFingerprints[ahead]))
		BufferLookupPrefetchEntry(BufferTagHash(&GetBufferDescriptor(ahead)->tag));

	scan->next = buf_id + 1;
	return buf_id;
}

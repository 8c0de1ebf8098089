/*-------------------------------------------------------------------------
 *
 * search.c
 *	  The bounded search for a victim.
 *
 * A process comes here when it needs a buffer and none is free.  We take
 * the first victim that one of these steps yields:
 *
 * 1. The replacement policy looks for one, and gives up at the latest after
 *    locking and passing over BUFFER_SEARCH_LIMIT buffers.
 * 2. We settle for the least used of those.
 * 3. If none will do, we settle for the least used of some drawn at random.
 * 4. We go over the whole pool.
 *
 * Only the last step takes longer in a larger pool, and it is reached only if
 * nearly every buffer is pinned.
 * It skips kept buffers at first, and is repeated for them if it finds no
 * other.
 *
 * A search holds one header lock at a time.  What it remembers of other
 * buffers may be stale, so it checks again under the lock.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/victim/search.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "storage/bufscale_hotpage.h"
#include "storage/bufscale_keep.h"
#include "storage/bufscale_modules.h"
#include "storage/bufscale_policy.h"
#include "storage/bufscale_pool.h"
#include "storage/bufscale_registry.h"
#include "storage/bufscale_victim_internal.h"
#include "utils/injection_point.h"

/* Step 3 draws this many buffers at a time, until one of them will do ... */
#define DRAW_SIZE		16

/* ... or it has drawn this many. */
#define DRAW_LIMIT	128

BufferSearchStats *BufferSearches = NULL;

Size
BufferSearchShmemSize(void)
{
	return CACHELINEALIGN(sizeof(BufferSearchStats));
}

void
BufferSearchShmemInit(void)
{
	bool		found;

	BufferSearches = ShmemInitStruct("Buffer Search Counters",
									 sizeof(BufferSearchStats), &found);
	if (found)
		return;

	pg_atomic_init_u64(&BufferSearches->cut_short, 0);
	pg_atomic_init_u64(&BufferSearches->pool_searches, 0);
	pg_atomic_init_u32(&BufferSearches->longest, 0);
}

/* Step 1 */
static inline BufferDesc *
run_policy(BufferSearch *search)
{
	BufferDesc *buf = BufferPolicyInForce()->find_victim(search);

	Assert(search->passed <= BUFFER_SEARCH_LIMIT);
	return buf;
}

/*
 * Lock a buffer and count it as a victim, unless it has to stay, or is more used
 * than the best that we saw.  The best one itself can be: a move puts a much used
 * page in the place of just such a one.
 */
static bool
try_to_take(BufferSearch *search, BufferDesc *buf, bool last_resort)
{
	if (BufferSearchLock(search, buf) &&
		BufferSearchUsage(search) <= search->best_usage &&
		(last_resort || BufferSearchMayTake(search, buf)))
	{
		BufferCountVictim(BufferPartitionOf(buf->buf_id));
		return true;
	}
	UnlockBufHdr(buf, search->state);
	return false;
}

/* Step 2 */
static BufferDesc *
settle(BufferSearch *search)
{
	BufferDesc *buf = search->best;

	search->best = NULL;
	return buf != NULL && try_to_take(search, buf, false) ? buf : NULL;
}

/* Draw one of the active buffers. */
static int
random_buffer(void)
{
	int			any = (int) pg_prng_uint64_range(&pg_global_prng_state, 0, NBuffers - 1);
	const BufferPartition *part = GetBufferPartition(BufferPartitionOf(any));

	return part->first + (any - part->first) % part->active;
}

/* Step 3.  The hands may stand in a long run of buffers that cannot go. */
static BufferDesc *
draw_from_pool(BufferSearch *search)
{
	BufferDesc *victim = NULL;

	for (int i = 1; i <= DRAW_LIMIT && victim == NULL; i++)
	{
		BufferDesc *buf = GetBufferDescriptor(random_buffer());

		(void) BufferSearchLock(search, buf);
		BufferSearchPass(search, buf, BufferSearchUsage(search));
		if (i % DRAW_SIZE == 0)
			victim = settle(search);
	}
	return victim;
}

/*
 * Step 4.  Only by looking at each buffer ourselves can we know that all are
 * pinned.  They are too scarce by now to be choosy about the usage count.
 */
static BufferDesc *
search_pool(BufferSearch *search, bool last_resort)
{
	int			buf_id = random_buffer();

	search->best_usage = BM_MAX_USAGE_COUNT;

	for (int i = 0; i < NBuffers; i++)
	{
		BufferDesc *buf = GetBufferDescriptor(buf_id);
		int			retired = BufferPartitionRetiredRun(buf_id);

		if (try_to_take(search, buf, last_resort))
			return buf;

		/* Under a high ceiling, most buffers lie beyond the extents. */
		if (retired > 0)
		{
			i += retired - 1;
			buf_id += retired - 1;
		}
		if (++buf_id == NBuffers)
			buf_id = 0;
	}
	return NULL;
}

static pg_noinline BufferDesc *
cut_short(BufferSearch *search)
{
	BufferDesc *buf;

	pg_atomic_fetch_add_u64(&BufferSearches->cut_short, 1);

	INJECTION_POINT("buffer-search-before-settle", NULL);

	buf = settle(search);
	if (buf == NULL)
		buf = draw_from_pool(search);
	if (buf != NULL)
		return buf;

	pg_atomic_fetch_add_u64(&BufferSearches->pool_searches, 1);

	/* No allocation may fail for the sake of a hot page's standing pins. */
	HotPageRevokeAll();

	/* A kept buffer is taken only if all others are pinned. */
	if (BufferKeepCount() > 0 && (buf = search_pool(search, false)) != NULL)
		return buf;

	return search_pool(search, true);
}

/* We may hold a header lock, so if another raises it first, theirs stands. */
static inline void
note_length(uint32 inspected)
{
	uint32		longest = pg_atomic_read_u32(&BufferSearches->longest);

	if (unlikely(inspected > longest))
		pg_atomic_compare_exchange_u32(&BufferSearches->longest, &longest, inspected);
}

/*
 * Find a victim.  It is returned unpinned, with its header locked and its
 * state in *buf_state.  Returns NULL if we have seen every buffer pinned.
 */
BufferDesc *
BufferSearchVictim(uint32 *buf_state)
{
	BufferSearch search = {0};
	BufferDesc *buf = run_policy(&search);

	if (likely(buf != NULL))
		BufferCountVictim(BufferPartitionOf(buf->buf_id));
	else if ((buf = cut_short(&search)) == NULL)
		return NULL;

	Assert(BUF_STATE_GET_REFCOUNT(search.state) == 0);
	Assert(pg_atomic_read_u32(&buf->state) & BM_LOCKED);
	note_length(search.inspected);
	*buf_state = search.state;
	return buf;
}

/*
 * Find a victim for later, and return its buf_id and state, with no lock held.
 * Nobody is waiting, so rather than settle we return -1.
 */
int
BufferSearchForQueue(uint32 *buf_state)
{
	BufferSearch search = {0};
	BufferDesc *buf = run_policy(&search);

	if (buf == NULL)
		return -1;

	UnlockBufHdr(buf, search.state);
	note_length(search.inspected);
	*buf_state = search.state;
	return buf->buf_id;
}

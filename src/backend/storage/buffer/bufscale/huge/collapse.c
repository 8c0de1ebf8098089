/*-------------------------------------------------------------------------
 *
 * collapse.c
 *	  The background writer moves shared memory onto transparent huge pages.
 *
 * We divide the main segment into "ranges" of one huge page each, and have the
 * kernel collapse them one by one; see huge_system.c.  That commits the whole
 * range, so we wait until it is in use, or is about to be:
 *
 * - The descriptors, the lookup tables and the like are used all over from the
 *   start, and come first.
 * - The blocks of a partition come into use in order, as its freelist hands
 *   them out.  We follow that "frontier", and work a little ahead of it while
 *   it moves.  An empty range needs no copying, and spares the backends its
 *   page faults.  If the frontier outruns us, we catch up later.
 * - Of all other memory, such as an extension's, we ask the kernel how much has
 *   been touched.
 *
 * BOUNDED WASTE: "waste" is memory that we have committed and that nobody has
 * used yet.  Stock has none, so it must not be what gets the server killed.
 * All of it together has one limit, and we add none where memory is short.  A
 * range that is fully used wastes nothing, and can always be collapsed.
 *
 * The kernel may refuse a range because one of its pages is busy, or because
 * it has no huge page.  Each "retry" takes all the refused ranges, after a
 * growing pause.  It may also take a huge page apart, to swap it out or because
 * someone gave the memory back.  An occasional "review" of all ranges notices
 * that.
 *
 * The state here is private to the background writer.  If that is restarted it
 * asks for the same ranges again, which is quick for those that are huge.  Only
 * the waste outside the blocks is in shared memory: the kernel cannot tell a
 * successor which part of a huge page has been used.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/huge/collapse.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "miscadmin.h"
#include "storage/bufscale_duties.h"
#include "storage/bufscale_huge_internal.h"
#include "storage/bufscale_machine.h"
#include "storage/bufscale_numa.h"
#include "storage/bufscale_pool.h"
#include "storage/bufscale_registry.h"
#include "storage/pg_shmem.h"
#include "utils/injection_point.h"
#include "utils/memutils.h"

#define MEGABYTE			((int64) 1024 * 1024)

/*
 * The waste may be this much, plus a hundredth of the pool.  We promise 24MB, and
 * leave the rest for our own arrays, which stock does not have either.
 */
#define BASE_WASTE			(18 * MEGABYTE)
#define POOL_WASTE_DIVISOR	100

/*
 * Memory is short unless the system could still spare this many times the limit
 * once the pool has filled.  Finding out takes several files, so an answer stands
 * for a while.
 */
#define AMPLE_WASTE_LIMITS	8
#define SPARE_INTERVAL_MS	100

#define NEARLY_FULL(size)	((size) - (size) / 8)

/*
 * While frontiers move, we look at them this often.  We stay ahead of each by a
 * part of the way that it has come, but at most by so much.
 */
#define WATCH_INTERVAL_MS	10
#define LEAD_DIVISOR		4
#define MAX_LEAD			(32 * MEGABYTE)

/* The pause between retries doubles for as long as they achieve nothing. */
#define MIN_PAUSE_MS		500
#define MAX_PAUSE_MS		60000

/* A review takes about a microsecond a range, and is done in batches. */
#define MIN_REVIEW_INTERVAL_MS	60000
#define REVIEW_MS_PER_RANGE		2
#define REVIEW_BATCH			256

typedef enum HugeRangeKind
{
	RANGE_OTHER,				/* none of the following */
	RANGE_ARRAY,				/* has part of an array that is used all over */
	RANGE_BLOCKS,				/* has blocks, and nothing else */
	RANGE_LOST,					/* was huge, until part of it left memory */
} HugeRangeKind;

typedef enum HugeRangeState
{
	RANGE_SPLIT,				/* lies in two mappings, so it cannot be huge */
	RANGE_SMALL,				/* is on small pages, and on no list */
	RANGE_INACTIVE,				/* has blocks of buffers that are not active */
	RANGE_LISTED,				/* is on the list "queue" or "refused" */
	RANGE_HUGE,
} HugeRangeState;

typedef struct HugeRange
{
	dlist_node	link;
	int32		unused;			/* bytes of its blocks beyond the frontiers */
	uint16		mapping;		/* the number of its mapping; may wrap */
	uint8		kind;			/* a HugeRangeKind */
	uint8		state;			/* a HugeRangeState */
} HugeRange;

static HugeRange *ranges = NULL;
static int	nranges;
static uint16 nmappings = 0;

/* The ranges to try in this retry, and those that wait for the next */
static dlist_head queue = DLIST_STATIC_INIT(queue);
static dlist_head refused = DLIST_STATIC_INIT(refused);

/* For each partition, the most buffers that we have seen off its freelist */
static int	frontiers[MAX_BUFFER_POOL_PARTITIONS];
static bool may_lead;

static int64 used_block_bytes = 0;
static int64 block_waste = 0;

/*
 * The mappings for which the kernel had no memory in this retry.  Each further
 * attempt would compact in vain, but another mapping may be on another node.
 */
static bool starved[256];
static int	last_error = 0;

/* Times are in milliseconds, by DutyClock(). */
static int64 pause_ms = MIN_PAUSE_MS;
static int64 next_retry;		/* meaningful if some range was refused */
static int64 next_review;
static int	review_position;	/* nranges, between reviews */

/* The range that holds an address.  The segment's tail may be in none. */
static inline int
range_number(const char *address)
{
	return (address - BufferNumaSegment) / BufferHugeCollapseSize;
}

static inline char *
range_start(int number)
{
	return BufferNumaSegment + number * BufferHugeCollapseSize;
}

static inline int64
pool_bytes(void)
{
	return BufferPoolActiveSize() * (int64) BLCKSZ;
}

static inline int64
waste_limit(void)
{
	return BASE_WASTE + pool_bytes() / POOL_WASTE_DIVISOR;
}

static void
enqueue(HugeRange *range, bool urgent)
{
	if (range->state != RANGE_SMALL)
		return;

	range->state = RANGE_LISTED;
	if (urgent)
		dlist_push_head(&queue, &range->link);
	else
		dlist_push_tail(&queue, &range->link);
}

/*
 * Log the one line about this segment's pages, unless that has been done.  Call
 * this when there is a first huge page, or nothing more to try for now.  Tools
 * read the line, so it is not translated.
 */
static void
log_outcome(void)
{
	if (BufferHuge->logged)
		return;
	BufferHuge->logged = true;

	if (huge_pages_status == HUGE_PAGES_ON)
		ereport(LOG, errmsg_internal("bufscale: huge pages on: reserved"));
	else if (BufferHugeCollapseSize == 0)
		ereport(LOG, errmsg_internal("bufscale: huge pages off: %s", BufferHugeObstacle));
	else if (pg_atomic_read_u64(&BufferHuge->bytes) > 0)
		ereport(LOG, errmsg_internal("bufscale: huge pages on: transparent, of %zu kB, taken as the pool fills",
									 BufferHugeCollapseSize / 1024));
	else if (last_error != 0)
		ereport(LOG, errmsg_internal("bufscale: huge pages delayed: the kernel gave none at first (%s), and will be asked again",
									 strerror(last_error)));
	else
		ereport(LOG, errmsg_internal("bufscale: huge pages delayed: no memory that is in use so far can take one"));
}

/* Admit the ranges that lie wholly within one mapping. */
static void
note_mapping(char *start, char *end)
{
	start = Max(start, range_start(0));
	end = Min(end, range_start(nranges));
	if (start >= end)
		return;

	for (int i = range_number(start + BufferHugeCollapseSize - 1); i < range_number(end); i++)
	{
		ranges[i].state = RANGE_SMALL;
		ranges[i].mapping = nmappings;
	}
	nmappings++;
}

/* Has a range no blocks but those of active buffers? */
static bool
is_active(int number)
{
	int64		from = Max(range_start(number) - BufferBlocks, 0);
	int64		to = Min(range_start(number + 1) - BufferBlocks, NBuffers * (int64) BLCKSZ);

	/* Within a partition, the last block decides. */
	for (int id = from / BLCKSZ; id * (int64) BLCKSZ < to;)
	{
		const BufferPartition *part = GetBufferPartition(BufferPartitionOf(id));

		id = part->first + part->nbuffers;
		if (!BufferIsActive(Min(id - 1, (to - 1) / BLCKSZ)))
			return false;
	}
	return true;
}

/*
 * Forget the ranges that have blocks of inactive buffers, since collapsing one
 * would commit those.  Queue the ranges that no longer have any.  Whoever changes
 * the active lengths must call this before our next step, and say if any has grown.
 */
void
BufferCollapseFollowSize(bool grown)
{
	BufferHuge->pool_has_grown |= grown;

	for (int i = 0; ranges != NULL && i < nranges; i++)
	{
		HugeRange  *range = &ranges[i];

		if (range->state == RANGE_SPLIT || is_active(i) == (range->state != RANGE_INACTIVE))
			continue;

		if (range->state == RANGE_INACTIVE)
		{
			/* No frontier tells whether it is in memory, so the kernel must. */
			range->kind = RANGE_LOST;
			range->state = RANGE_SMALL;
			enqueue(range, false);
			continue;
		}

		if (range->state == RANGE_LISTED)
			dlist_delete(&range->link);
		else if (range->state == RANGE_HUGE)
		{
			block_waste -= range->unused;
			pg_atomic_fetch_sub_u64(&BufferHuge->bytes, BufferHugeCollapseSize);
		}
		range->unused = 0;
		range->state = RANGE_INACTIVE;
	}
}

static void
set_up(void)
{
	Size		size = ((PGShmemHeader *) BufferNumaSegment)->totalsize;
	char	   *blocks_end = BufferBlockAddress(NBuffers);

	nranges = size / BufferHugeCollapseSize;
	ranges = MemoryContextAllocExtended(TopMemoryContext, nranges * sizeof(HugeRange),
										MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	pg_atomic_write_u64(&BufferHuge->bytes, 0);

	/* Without a list of mappings, we know them only if nothing is placed. */
	if (!HugeSystemVisitMappings(note_mapping) && !BufferNumaPlaced)
		note_mapping(range_start(0), range_start(nranges));

	/*
	 * BufferNumaRanges lists the blocks and the large arrays, placed or not.
	 * Queue the arrays now.
	 */
	foreach_ptr(BufferNumaRange, array, BufferNumaRanges)
	{
		if (array->start >= BufferBlocks && array->start < blocks_end)
			continue;
		for (int i = range_number(array->start);
			 i < nranges && range_start(i) < array->start + array->size; i++)
		{
			ranges[i].kind = RANGE_ARRAY;
			enqueue(&ranges[i], false);
		}
	}

	for (int i = range_number(BufferBlocks + BufferHugeCollapseSize - 1);
		 i < range_number(blocks_end); i++)
	{
		ranges[i].kind = RANGE_BLOCKS;
		ranges[i].unused = BufferHugeCollapseSize;
	}

	/*
	 * Memory that is not placed lands on the node of whoever touches it
	 * first.  That must remain the backends, or all would land on our node.
	 */
	may_lead = BufferNumaPlaced || !HugeSystemHasSeveralNodes();

	BufferCollapseFollowSize(false);

	/* The first review finds the other memory that is in use. */
	review_position = 0;
}

/* A frontier has moved over some blocks. */
static void
note_used_blocks(char *start, char *end)
{
	used_block_bytes += end - start;

	for (int i = range_number(start); i < nranges && range_start(i) < end; i++)
	{
		HugeRange  *range = &ranges[i];
		int			used = Min(end, range_start(i + 1)) - Max(start, range_start(i));

		if (range->unused > 0)
		{
			Assert(used <= range->unused);
			range->unused -= used;
			if (range->state == RANGE_HUGE)
				block_waste -= used;
		}
		enqueue(range, false);
	}
	Assert(block_waste >= 0);
}

/*
 * Queue the ranges that the frontiers have reached or are about to.  Returns
 * whether any has moved.
 *
 * A freelist begins with its buffers in order, and a buffer that is freed goes
 * to its head.  So the least length that it has had tells how far the partition
 * has been used.  We read that without the lock: a stale value only delays us.
 */
static bool
follow_frontiers(void)
{
	bool		moved = false;
	int64		share = (waste_limit() - BufferHuge->other_waste) / BufferPartitions->count;
	int64		max_lead = Min(share - (int64) BufferHugeCollapseSize, MAX_LEAD);

	if (used_block_bytes == NBuffers * (int64) BLCKSZ)
		return false;

	for (int i = 0; i < BufferPartitions->count; i++)
	{
		const BufferPartition *part = GetBufferPartition(i);
		int			taken = part->active - *(volatile int *) &GetBufferFreeList(i)->nfree;
		char	   *frontier = BufferBlockAddress(part->first + taken);
		int64		lead;

		if (taken <= frontiers[i])
			continue;
		note_used_blocks(BufferBlockAddress(part->first + frontiers[i]), frontier);
		frontiers[i] = taken;
		moved = true;

		/*
		 * The lead grows with the use, so a quiet partition has hardly any.
		 * With the rest of the range in which it ends, it stays within the
		 * partition's share of the waste.
		 */
		lead = Min(taken / LEAD_DIVISOR, part->active - taken) * (int64) BLCKSZ;
		lead = may_lead && max_lead > 0 ? Min(lead, max_lead) : 0;

		/* These go before any backlog, and the nearest of them first. */
		for (int ahead = Min(range_number(frontier + lead - 1), nranges - 1);
			 ahead > range_number(frontier - 1); ahead--)
			enqueue(&ranges[ahead], true);
	}
	return moved;
}

static bool
memory_is_short(void)
{
	static int64 spare;
	static int64 next_reading = 0;

	if (DutyClock() >= next_reading)
	{
		spare = MemoryRoom();
		next_reading = DutyClock() + SPARE_INTERVAL_MS;
	}
	return spare < Max(pool_bytes() - used_block_bytes, 0) + AMPLE_WASTE_LIMITS * waste_limit();
}

/*
 * May a range be collapsed now (BOUNDED WASTE)?  If so, *waste is what that
 * would add to block_waste or other_waste.
 */
static bool
is_worth_collapsing(const HugeRange *range, int *waste)
{
	int			size = BufferHugeCollapseSize;

	if (range->kind == RANGE_BLOCKS)
		*waste = range->unused;
	else
	{
		int			resident = HugeSystemResidentBytes(range_start(range - ranges), size);

		*waste = size - Max(resident, 0);

		if (resident < NEARLY_FULL(size))
		{
			/* We do not bring back what was swapped out or given back. */
			if (range->kind == RANGE_LOST || (range->kind == RANGE_OTHER && resident == 0))
				return false;

			/*
			 * We cannot tell when this memory comes into use, so it counts as
			 * waste for ever.  Leave half of the limit for the blocks.
			 */
			if (BufferHuge->other_waste + *waste > waste_limit() / 2)
				return false;
		}
	}

	return *waste == 0 ||
		(block_waste + BufferHuge->other_waste + *waste <= waste_limit() && !memory_is_short());
}

/*
 * Keep a range for the next retry.  One that was tried goes behind those that
 * were not, so that all get their turn.
 */
static void
postpone(HugeRange *range, bool tried)
{
	if (dlist_is_empty(&refused))
		next_retry = DutyClock() + pause_ms;
	if (tried)
		dlist_push_tail(&refused, &range->link);
	else
		dlist_push_head(&refused, &range->link);
}

/* Deal with the first range of the queue. */
static void
collapse_next(void)
{
	/* cppcheck-suppress nullPointer ; the macro only checks a type there */
	HugeRange  *range = dlist_container(HugeRange, link, dlist_pop_head_node(&queue));
	bool	   *no_memory = &starved[range->mapping % lengthof(starved)];
	int			waste;
	int			error;

	Assert(range->state == RANGE_LISTED);

	if (*no_memory)
	{
		postpone(range, false);
		return;
	}

	/*
	 * Restored buffers go to the head of a freelist.  From then on a frontier
	 * passes over blocks that are still untouched, so we ask the kernel.
	 */
	if (BufferHuge->pool_has_grown && range->kind == RANGE_BLOCKS)
	{
		range->kind = RANGE_LOST;
		range->unused = 0;
	}

	/* A frontier or a review will queue it again. */
	if (!is_worth_collapsing(range, &waste))
	{
		range->state = RANGE_SMALL;
		return;
	}

	if (IS_INJECTION_POINT_ATTACHED("buffer-collapse-no-memory"))
		error = ENOMEM;
	else
		error = HugeSystemCollapse(range_start(range - ranges), BufferHugeCollapseSize);

	if (error != 0)
	{
		/* EBUSY means that the memory cgroup is at its limit. */
		*no_memory = (error == ENOMEM || error == EBUSY);
		last_error = error;
		pg_atomic_fetch_add_u64(&BufferHuge->refusals, 1);
		postpone(range, true);
		return;
	}

	range->state = RANGE_HUGE;
	if (range->kind == RANGE_BLOCKS)
		block_waste += waste;
	else
		BufferHuge->other_waste += waste;
	Assert(waste == 0 || block_waste + BufferHuge->other_waste <= waste_limit());

	/* A range that is refused for ever must not make the others wait long. */
	pause_ms = MIN_PAUSE_MS;
	next_retry = Min(next_retry, DutyClock() + pause_ms);

	pg_atomic_fetch_add_u64(&BufferHuge->bytes, BufferHugeCollapseSize);
	log_outcome();
}

static void
begin_retry(void)
{
	while (!dlist_is_empty(&refused))
		dlist_push_tail(&queue, dlist_pop_head_node(&refused));
	memset(starved, 0, sizeof(starved));
	pause_ms = Min(2 * pause_ms, MAX_PAUSE_MS);
}

/*
 * Find the huge pages that are gone, and queue the ranges that may have filled
 * without a frontier to tell us.  A huge page is in memory wholly or not at all.
 */
static void
review_batch(void)
{
	int			size = BufferHugeCollapseSize;
	int			end = Min(review_position + REVIEW_BATCH, nranges);

	for (; review_position < end; review_position++)
	{
		HugeRange  *range = &ranges[review_position];

		if (range->state == RANGE_HUGE)
		{
			int			resident = HugeSystemResidentBytes(range_start(review_position), size);

			if (resident < 0 || resident == size)
				continue;
			block_waste -= range->unused;
			range->unused = 0;
			range->kind = RANGE_LOST;
			range->state = RANGE_SMALL;
			pg_atomic_fetch_sub_u64(&BufferHuge->bytes, size);
		}
		else if (range->kind != RANGE_BLOCKS)
			enqueue(range, false);
	}

	if (review_position == nranges)
		next_review = DutyClock() + Max((int64) nranges * REVIEW_MS_PER_RANGE,
										MIN_REVIEW_INTERVAL_MS);
}

/*
 * The duty of huge pages.  A step deals with one range, or reviews a batch of them.
 */
long
BufferCollapseStep(WritebackContext *wb_context)
{
	static int64 next_look = 0;
	static bool watching = false;
	int64		now = DutyClock();

	if (BufferHugeCollapseSize == 0)
	{
		log_outcome();
		return DUTY_NEXT_CYCLE;
	}
	if (ranges == NULL)
		set_up();

	if (now >= next_look)
	{
		watching = follow_frontiers();
		next_look = now + WATCH_INTERVAL_MS;
	}
	if (!dlist_is_empty(&refused) && now >= next_retry)
		begin_retry();

	if (!dlist_is_empty(&queue))
	{
		collapse_next();
		return 0;
	}
	if (review_position < nranges)
	{
		review_batch();
		return 0;
	}

	log_outcome();
	if (now >= next_review || IS_INJECTION_POINT_ATTACHED("buffer-collapse-review"))
		review_position = 0;

	BufferHuge->unfinished = watching || !dlist_is_empty(&refused);
	if (watching)
		return next_look - now;
	return dlist_is_empty(&refused) ? DUTY_NEXT_CYCLE : Max(next_retry - now, 0);
}

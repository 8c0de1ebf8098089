/*-------------------------------------------------------------------------
 *
 * hands.c
 *	  A clock hand for each partition of the pool.
 *
 * A hand goes round the buffers of its partition.  A step is a "tick", and a
 * whole turn a "lap".  The replacement policies get from here the buffers that
 * they are to inspect, and the background writer stays ahead of the hands.
 *
 * A process takes a run of ticks, a "claim", from one hand with an atomic
 * addition, and then inspects those buffers at its own pace, over as many
 * calls as it takes.  A tick confers no right to the buffer: who gets it is
 * decided under the header lock.  So nothing here depends on the order in
 * which others see our writes, and a process that sleeps or exits with ticks
 * in hand only makes a few buffers wait a lap, or have their turn out of
 * order.
 *
 * LEVEL HANDS: a page's chance to stay must not depend on the partition that
 * it landed in, so every hand has to make laps at the same rate, whoever is
 * busy.  Each claim goes to the slowest hand on the node of the process's home
 * partition, unless that leads the slowest of all by more than
 * BUFFER_HAND_MAX_LEAD; then it goes to the latter.  Hands never go back, so
 * a choice made on old readings overshoots by at most one claim per process.
 * The same rule takes a process out of a partition that is all in use or all
 * pinned, in the middle of a search.
 *
 * A change of the pool's size sets all hands back together, which keeps them
 * level.
 *
 * Within a node there is no margin.  It would gain no locality, and hands that
 * move in bursts overtake the background writer.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/pool/hands.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/bufscale_modules.h"
#include "storage/bufscale_numa.h"
#include "storage/bufscale_pool_internal.h"
#include "storage/bufscale_registry.h"

/*
 * Ticks that are claimed but not yet used make the order of inspection
 * inexact, so a claim is at most the process's "share": the ticks that it has
 * lately used in a lap.  Connections that are idle or unused do not lower that.
 * Very many busy ones do, so the share counts as at least this.
 */
#define MIN_SHARE			16

/*
 * A claim is also at most one part in this many of the partition.  A hand that
 * moves in large steps overtakes the background writer now and then.
 */
#define CLAIMS_PER_LAP		256

/*
 * But choosing a hand for every tick or two would slow a miss by several
 * percent.  So in a small partition a claim may grow to MIN_SHARE ticks, as
 * long as a lap still has this many claims.
 */
#define MIN_CLAIMS_PER_LAP	32

/*
 * And it is at most one part in this many of what the process has claimed
 * before.  With claims of a fixed size, connections that miss once and exit
 * could skip the same buffers on every lap.
 */
#define CLAIM_RAMP			8

/*
 * Victims are counted one by one, so the counters come in this many copies,
 * among which the processes are spread.  Each copy is a row of whole cache
 * lines, with a counter per partition.  Very many partitions spread the writes
 * by themselves, and get fewer rows.
 */
#define COUNTER_ROWS(npartitions)	((npartitions) > 512 ? 16 : 32)

BufferHandsControl *BufferHands = NULL;
BufferClaim BufferClaims[NUM_BUFFER_HANDS];

/* This is set in a process that finds victims for all nodes. */
bool		BufferHandsIgnoreNodes = false;

static pg_atomic_uint64 *victim_counters = NULL;
static int	row_count;			/* a power of two */
static int	row_length;

static Size
control_size(int npartitions)
{
	return offsetof(BufferHandsControl, partitions) +
		npartitions * sizeof(BufferPartitionHands);
}

static Size
row_size(int npartitions)
{
	return CACHELINEALIGN(npartitions * sizeof(pg_atomic_uint64));
}

Size
BufferHandsShmemSize(void)
{
	int			count = BufferPartitionPlannedCount();

	return control_size(count) + COUNTER_ROWS(count) * row_size(count);
}

void
BufferHandsShmemInit(void)
{
	int			count = BufferPartitions->count;
	bool		found;

	BufferHands = ShmemInitStruct("Buffer Clocks", control_size(count), &found);
	victim_counters = ShmemInitStruct("Buffer Clock Counters",
									  COUNTER_ROWS(count) * row_size(count), &found);
	row_count = COUNTER_ROWS(count);
	row_length = row_size(count) / sizeof(pg_atomic_uint64);
	if (found)
		return;

	pg_atomic_init_u64(&BufferHands->allocations_reported, 0);
	SpinLockInit(&BufferHands->resize_lock);
	for (int i = 0; i < count; i++)
	{
		for (int hand = 0; hand < NUM_BUFFER_HANDS; hand++)
			pg_atomic_init_u64(&BufferHands->partitions[i].hands[hand], 0);
	}
	for (int i = 0; i < row_count * row_length; i++)
		pg_atomic_init_u64(&victim_counters[i], 0);
}

/*
 * Set the partitions' active lengths.  The ticks so far would no longer come to
 * equal laps, so all hands start again from zero.  A claim that was taken before
 * is used up as ever: it may name retired buffers, which are passed over.
 */
void
BufferHandsResize(const int *lengths)
{
	SpinLockAcquire(&BufferHands->resize_lock);
	BufferPartitionsSetActive(lengths);
	for (int i = 0; i < BufferPartitions->count; i++)
	{
		for (int hand = 0; hand < NUM_BUFFER_HANDS; hand++)
		{
			uint64		ticks = pg_atomic_exchange_u64(&BufferHands->partitions[i].hands[hand], 0);

			if (hand == BUFFER_MAIN_HAND)
				BufferHands->earlier_ticks += ticks;
		}
	}
	SpinLockRelease(&BufferHands->resize_lock);
}

static inline double
laps_of(int partno, BufferHand hand)
{
	uint64		ticks = pg_atomic_read_u64(&BufferHands->partitions[partno].hands[hand]);

	return (double) (int64) ticks / GetBufferPartition(partno)->active;
}

/*
 * Returns the laps that a main hand has made, with the fraction of the current one.
 */
double
BufferHandLaps(int partno)
{
	return laps_of(partno, BUFFER_MAIN_HAND);
}

/* Choose the hand to claim from; see LEVEL HANDS. */
static int
choose_partition(BufferHand hand)
{
	int			home = BufferPartitionHome();
	int			node = GetBufferPartition(home)->node;
	int			chosen = home;
	double		least = laps_of(home, hand);
	double		margin = BUFFER_HAND_MAX_LEAD;

	if (BufferHandsIgnoreNodes)
		margin = 0;

	for (int i = 0; i < BufferPartitions->count; i++)
	{
		double		laps = laps_of(i, hand);

		if (GetBufferPartition(i)->node != node)
			laps += margin;
		if (laps < least)
		{
			least = laps;
			chosen = i;
		}
	}
	return chosen;
}

/*
 * Returns the size of a claim that is about to be made, cut down to the share;
 * see MIN_SHARE.  The hands are level, so any of them tells the laps.
 */
static int64
limit_to_share(BufferHand hand, int partno, int64 nticks)
{
	static double last_laps[NUM_BUFFER_HANDS];
	static int64 last_nticks[NUM_BUFFER_HANDS];
	double		laps = laps_of(partno, hand);
	double		elapsed = laps - last_laps[hand];

	if (nticks > MIN_SHARE && nticks * elapsed > last_nticks[hand])
		nticks = Max((int64) (last_nticks[hand] / elapsed), MIN_SHARE);

	last_laps[hand] = laps;
	last_nticks[hand] = nticks;
	return nticks;
}

/*
 * Claim more ticks.
 */
void
BufferHandClaim(BufferHand hand)
{
	BufferClaim *claim = &BufferClaims[hand];
	int			partno = choose_partition(hand);
	const BufferPartition *part = GetBufferPartition(partno);
	int			size = part->active;
	int64		nticks;
	uint64		ticks;

	Assert(claim->left == 0);

	nticks = Max(size / CLAIMS_PER_LAP, Min(size / MIN_CLAIMS_PER_LAP, MIN_SHARE));
	nticks = Min(nticks, BUFFER_HAND_MAX_CLAIM);
	nticks = Max(Min(nticks, claim->total / CLAIM_RAMP), 1);
	nticks = limit_to_share(hand, partno, nticks);

	ticks = pg_atomic_fetch_add_u64(&BufferHands->partitions[partno].hands[hand], nticks);

	/* A claim can run past the end of the partition, and then wraps. */
	claim->first = part->first;
	claim->end = part->first + size;
	claim->next = part->first + (int) (ticks % size);
	claim->left = (int) nticks;
	claim->total += nticks;
}

/*
 * Count a victim that is being handed out from a partition.  The caller may hold
 * a spinlock.
 */
void
BufferCountVictim(int partno)
{
	uint32		row = (uint32) MyProcNumber & (row_count - 1);

	Assert(partno >= 0 && partno < BufferPartitions->count);
	pg_atomic_fetch_add_u64(&victim_counters[row * row_length + partno], 1);
	if (BufferNumaPlaced)
		BufferNumaCountAllocation(partno);
}

/*
 * Returns the first of the *count consecutive buffers that this process will inspect
 * next.  The count may be zero.
 */
int
BufferHandUpcoming(int *count)
{
	const BufferClaim *claim = &BufferClaims[BUFFER_MAIN_HAND];

	*count = Min(claim->left, claim->end - claim->next);
	return claim->next;
}

/*
 * Returns how many victims have been handed out from a partition.
 */
uint64
BufferPartitionVictims(int partno)
{
	uint64		victims = 0;

	for (int row = 0; row < row_count; row++)
		victims += pg_atomic_read_u64(&victim_counters[row * row_length + partno]);
	return victims;
}

/*
 * Returns how many buffers a partition has handed out, from its freelist or as victims.
 */
uint64
BufferPartitionAllocations(int partno)
{
	return pg_atomic_read_u64(&GetBufferFreeList(partno)->allocations) +
		BufferPartitionVictims(partno);
}

/*
 * Returns how many buffers the pool has handed out since anyone last asked.
 */
uint32
BufferRecentAllocations(void)
{
	uint64		total = 0;
	uint64		reported;

	for (int i = 0; i < BufferPartitions->count; i++)
		total += BufferPartitionAllocations(i);

	/* A concurrent caller may have reported a later total than ours. */
	reported = pg_atomic_read_u64(&BufferHands->allocations_reported);
	while (reported < total)
	{
		if (pg_atomic_compare_exchange_u64(&BufferHands->allocations_reported,
										   &reported, total))
			return (uint32) (total - reported);
	}
	return 0;
}

/*
 * Returns the sum of the main hands.  Successive calls in one process never go back.
 */
uint64
BufferHandsTotalTicks(void)
{
	uint64		ticks = 0;

	SpinLockAcquire(&BufferHands->resize_lock);
	ticks += BufferHands->earlier_ticks;
	for (int i = 0; i < BufferPartitions->count; i++)
		ticks += BufferHandPosition(i);
	SpinLockRelease(&BufferHands->resize_lock);
	return ticks;
}

/*
 * Express that sum as the position of a single hand over the whole
 * pool, and as its completed passes unless passes is NULL.  The position
 * measures progress; it is not a buffer that any hand points to.
 */
int
BufferHandsPoolPosition(uint32 *passes)
{
	uint64		ticks = BufferHandsTotalTicks();

	if (passes != NULL)
		*passes = (uint32) (ticks / NBuffers);
	return (int) (ticks % NBuffers);
}

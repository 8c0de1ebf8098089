/*-------------------------------------------------------------------------
 *
 * buf_clock.c
 *	  A clock hand for each partition of the pool.
 *
 * buf_search.c comes here for a victim, and buf_hotcold.c for ticks.  The
 * latter uses a second set of hands too, which follows the same rules.
 * buf_cleaner.c keeps the background writer ahead of the main hands.
 *
 * A process claims a run of ticks from one hand with an atomic addition, and
 * then inspects those buffers at its own pace, over as many calls as it
 * takes.  A tick confers no right to the buffer: who gets it is decided under
 * the header lock.  So nothing here depends on the order in which others see
 * our writes, and a process that sleeps or exits with ticks in hand only
 * makes a few buffers wait a lap, or have their turn out of order.
 *
 * LEVEL HANDS: a page's chance to stay must not depend on the partition that
 * it landed in, so every hand has to make laps at the same rate, whoever is
 * busy.  Each claim goes to the slowest hand on the node of the process's home
 * partition, unless that leads the slowest of all by more than
 * BUFFER_CLOCK_MAX_LEAD; then it goes to the latter.  Hands never go back, so
 * a choice made on old readings overshoots by at most one claim per process.
 * The same rule takes a process out of a partition that is all hot or all
 * pinned, in the middle of a search.
 *
 * Within a node there is no margin.  It would gain no locality, and hands that
 * move in bursts overtake the background writer.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/buf_clock.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/buf_clock.h"
#include "storage/buf_freelist.h"
#include "storage/buf_partition.h"

/*
 * Ticks that are claimed but not yet used make the order of inspection
 * inexact, so a claim is at most the process's share of the pool.
 *
 * It is also at most one part in this many of the partition, unless stretched.
 * A hand that moves in large steps overtakes the background writer now and then.
 */
#define CLAIMS_PER_LAP		256

/*
 * And it is at most one part in this many of what the process has claimed
 * before.  With claims of a fixed size, connections that miss once and exit
 * could skip the same buffers on every lap.
 */
#define CLAIM_RAMP			8

/*
 * Victims are counted one by one, so the counters come in this many copies,
 * among which the processes are spread.  Each copy is a row of whole cache
 * lines, with a counter per partition.
 */
#define COUNTER_ROWS	32

BufferClockControl *BufferClocks = NULL;
BufferClaim BufferClaims[NUM_BUFFER_HANDS];

/* Set in a process that finds victims for others, and so allows no margin */
bool		BufferClockIgnoresNodes = false;

static pg_atomic_uint64 *victim_counters = NULL;
static int	row_length;

static Size
control_size(int npartitions)
{
	return offsetof(BufferClockControl, clocks) +
		npartitions * sizeof(BufferClock);
}

static Size
row_size(int npartitions)
{
	return CACHELINEALIGN(npartitions * sizeof(pg_atomic_uint64));
}

Size
BufferClockShmemSize(void)
{
	int			count = BufferPartitionPlannedCount();

	return control_size(count) + COUNTER_ROWS * row_size(count);
}

void
BufferClockShmemInit(void)
{
	int			count = BufferPartitions->count;
	bool		found;

	BufferClocks = ShmemInitStruct("Buffer Clocks", control_size(count), &found);
	victim_counters = ShmemInitStruct("Buffer Clock Counters",
									  COUNTER_ROWS * row_size(count), &found);
	row_length = row_size(count) / sizeof(pg_atomic_uint64);
	if (found)
		return;

	pg_atomic_init_u64(&BufferClocks->allocations_reported, 0);
	for (int i = 0; i < count; i++)
	{
		for (int hand = 0; hand < NUM_BUFFER_HANDS; hand++)
			pg_atomic_init_u64(&BufferClocks->clocks[i].hands[hand], 0);
	}
	for (int i = 0; i < COUNTER_ROWS * row_length; i++)
		pg_atomic_init_u64(&victim_counters[i], 0);
}

static inline double
laps_of(int partno, BufferHand hand)
{
	uint64		ticks = pg_atomic_read_u64(&BufferClocks->clocks[partno].hands[hand]);

	return (double) (int64) ticks / GetBufferPartition(partno)->nbuffers;
}

/*
 * The laps that a main hand has made, with the fraction of the current one.
 */
double
BufferClockLaps(int partno)
{
	return laps_of(partno, BUFFER_MAIN_HAND);
}

/* Choose the hand to claim from; see LEVEL HANDS. */
static int
choose_partition(BufferHand hand, double margin)
{
	int			home = BufferPartitionHome();
	int			node = GetBufferPartition(home)->node;
	int			chosen = home;
	double		least = laps_of(home, hand);

	for (int i = 0; i < BufferPartitions->count; i++)
	{
		double		laps = laps_of(i, hand);

		if (GetBufferPartition(i)->node != node && !BufferClockIgnoresNodes)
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
 * Claim more ticks.  stretch is 1 or BUFFER_CLOCK_STRETCH.
 */
void
BufferClockClaim(BufferHand hand, int stretch)
{
	BufferClaim *claim = &BufferClaims[hand];
	int			partno = choose_partition(hand, BUFFER_CLOCK_MAX_LEAD * stretch);
	const BufferPartition *part = GetBufferPartition(partno);
	int64		nticks;
	uint64		ticks;

	nticks = Max(part->nbuffers / CLAIMS_PER_LAP, 1);
	nticks = Min(nticks, BUFFER_CLOCK_MAX_CLAIM) * stretch;
	nticks = Min(nticks, NBuffers / MaxBackends);
	nticks = Max(Min(nticks, claim->total / CLAIM_RAMP), 1);

	ticks = pg_atomic_fetch_add_u64(&BufferClocks->clocks[partno].hands[hand], nticks);

	/* A claim can run past the end of the partition, and then wraps. */
	claim->partno = partno;
	claim->first = part->first;
	claim->end = part->first + part->nbuffers;
	claim->next = part->first + (int) (ticks % part->nbuffers);
	claim->left = (int) nticks;
	claim->total += nticks;
}

/*
 * Count a victim that is being handed out.
 */
void
BufferClockCountVictim(int buf_id)
{
	const BufferClaim *claim = &BufferClaims[BUFFER_MAIN_HAND];
	bool		in_claim = buf_id >= claim->first && buf_id < claim->end;
	int			partno = in_claim ? claim->partno : BufferPartitionOf(buf_id);
	uint32		row = (uint32) MyProcNumber % COUNTER_ROWS;

	pg_atomic_fetch_add_u64(&victim_counters[row * row_length + partno], 1);
}

/*
 * Run the clock until it finds a victim, which is returned locked, or until
 * the search reaches its limit.
 */
BufferDesc *
BufferClockSweep(BufferSearch *search)
{
	while (search->passed < BUFFER_SEARCH_LIMIT)
	{
		BufferDesc *buf = GetBufferDescriptor(BufferClockTick(BUFFER_MAIN_HAND, 1));
		bool		unpinned = BufferSearchLock(search, buf);
		uint32		usage = BufferSearchUsage(search);

		if (unpinned && usage == 0 && !BufferSearchSpares(search, buf))
			return buf;
		BufferSearchPass(search, buf, unpinned && usage > 0 ? usage - 1 : usage);
	}
	return NULL;
}

/*
 * The first of the *count consecutive buffers that this process will inspect
 * next.  The count may be zero.
 */
int
BufferClockUpcoming(int *count)
{
	const BufferClaim *claim = &BufferClaims[BUFFER_MAIN_HAND];

	*count = Min(claim->left, claim->end - claim->next);
	return claim->next;
}

/*
 * Victims that have been handed out from a partition.
 */
uint64
BufferClockVictims(int partno)
{
	uint64		victims = 0;

	for (int row = 0; row < COUNTER_ROWS; row++)
		victims += pg_atomic_read_u64(&victim_counters[row * row_length + partno]);
	return victims;
}

/*
 * Buffers that a partition has handed out, from its freelist or as victims.
 */
uint64
BufferClockAllocations(int partno)
{
	return pg_atomic_read_u64(&GetBufferFreeList(partno)->allocations) +
		BufferClockVictims(partno);
}

/*
 * Buffers that the pool has handed out since anyone last asked.
 */
uint32
BufferClockRecentAllocations(void)
{
	uint64		total = 0;
	uint64		reported;

	for (int i = 0; i < BufferPartitions->count; i++)
		total += BufferClockAllocations(i);

	/* A concurrent caller may have reported a later total than ours. */
	reported = pg_atomic_read_u64(&BufferClocks->allocations_reported);
	while (reported < total)
	{
		if (pg_atomic_compare_exchange_u64(&BufferClocks->allocations_reported,
										   &reported, total))
			return (uint32) (total - reported);
	}
	return 0;
}

/*
 * The sum of the hands.  Successive calls in one process never go back.
 */
uint64
BufferClockTotalTicks(void)
{
	uint64		ticks = 0;

	for (int i = 0; i < BufferPartitions->count; i++)
		ticks += BufferClockHand(i);
	return ticks;
}

/*
 * Express a sum of hands as the position of a single hand over the whole
 * pool, and as its completed passes unless passes is NULL.  The position
 * measures progress; it is not a buffer that any hand points to.
 */
int
BufferClockPoolPosition(uint64 ticks, uint32 *passes)
{
	if (passes != NULL)
		*passes = (uint32) (ticks / NBuffers);
	return (int) (ticks % NBuffers);
}

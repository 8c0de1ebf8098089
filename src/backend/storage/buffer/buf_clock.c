/*-------------------------------------------------------------------------
 *
 * buf_clock.c
 *	  A clock hand for each partition of the pool.
 *
 * StrategyGetBuffer() in freelist.c comes here for a victim when the lists
 * of buf_freelist.c are empty.  buf_cleaner.c keeps the background writer
 * ahead of the hands.
 *
 * A process claims a run of ticks from one hand with an atomic addition, and
 * then inspects those buffers at its own pace, over as many calls as it
 * takes.  A tick confers no right to the buffer: who gets it is decided under
 * the header lock.  So nothing here depends on the order in which others see
 * our writes, and a process that sleeps or exits with ticks in hand only
 * spares a few buffers for one lap.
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
 * It is also at most one part in this many of the partition.  A hand that
 * moves in large steps overtakes the background writer now and then.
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

static pg_atomic_uint64 *victim_counters = NULL;
static int	row_length;

/* This process's claim */
static int	claim_partno;		/* the partition that it is in */
static int	claim_next;			/* the next buffer to inspect */
static int	claim_left = 0;		/* ticks not yet used */
static int64 ticks_claimed = 0; /* all that this process has ever claimed */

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
	pg_atomic_init_u64(&BufferClocks->pool_searches, 0);
	for (int i = 0; i < count; i++)
		pg_atomic_init_u64(&BufferClocks->clocks[i].hand, 0);
	for (int i = 0; i < COUNTER_ROWS * row_length; i++)
		pg_atomic_init_u64(&victim_counters[i], 0);
}

/*
 * The laps that a hand has made, with the fraction of the current one.
 */
double
BufferClockLaps(int partno)
{
	return (double) (int64) BufferClockHand(partno) /
		GetBufferPartition(partno)->nbuffers;
}

/* Choose the hand to claim from; see LEVEL HANDS. */
static int
choose_partition(void)
{
	int			home = BufferPartitionHome();
	int			node = GetBufferPartition(home)->node;
	int			chosen = home;
	double		least = BufferClockLaps(home);

	for (int i = 0; i < BufferPartitions->count; i++)
	{
		double		laps = BufferClockLaps(i);

		if (GetBufferPartition(i)->node != node)
			laps += BUFFER_CLOCK_MAX_LEAD;
		if (laps < least)
		{
			least = laps;
			chosen = i;
		}
	}
	return chosen;
}

static pg_noinline void
claim_ticks(void)
{
	int			partno = choose_partition();
	const BufferPartition *part = GetBufferPartition(partno);
	int64		nticks;
	uint64		hand;

	nticks = Min(part->nbuffers / CLAIMS_PER_LAP, ticks_claimed / CLAIM_RAMP);
	nticks = Min(nticks, NBuffers / MaxBackends);
	nticks = Max(Min(nticks, BUFFER_CLOCK_MAX_CLAIM), 1);

	hand = pg_atomic_fetch_add_u64(&BufferClocks->clocks[partno].hand, nticks);

	/* A claim can run past the end of the partition; tick() wraps it. */
	claim_partno = partno;
	claim_next = part->first + (int) (hand % part->nbuffers);
	claim_left = (int) nticks;
	ticks_claimed += nticks;
}

/* Return the next buffer to inspect, which lies in claim_partno. */
static inline BufferDesc *
tick(void)
{
	const BufferPartition *part;
	int			buf_id;

	if (claim_left == 0)
		claim_ticks();

	part = GetBufferPartition(claim_partno);
	buf_id = claim_next++;
	if (claim_next == part->first + part->nbuffers)
		claim_next = part->first;
	claim_left--;

	return GetBufferDescriptor(buf_id);
}

static inline void
count_victim(int partno)
{
	uint32		row = (uint32) MyProcNumber % COUNTER_ROWS;

	pg_atomic_fetch_add_u64(&victim_counters[row * row_length + partno], 1);
}

/*
 * We have met a poolful of pinned buffers in a row.  That does not prove that
 * all are pinned, since others had their share of the ticks and we may have
 * seen some buffers twice.  So look at each buffer ourselves.  Buffers are too
 * scarce by now to be choosy about the usage count.
 */
static pg_noinline BufferDesc *
search_pool(uint32 *buf_state)
{
	int			buf_id = claim_next;

	pg_atomic_fetch_add_u64(&BufferClocks->pool_searches, 1);

	for (int i = 0; i < NBuffers; i++)
	{
		BufferDesc *buf = GetBufferDescriptor(buf_id);
		int			partno = BufferPartitionOf(buf_id);
		uint32		state = LockBufHdr(buf);

		if (BUF_STATE_GET_REFCOUNT(state) == 0)
		{
			count_victim(partno);
			*buf_state = state;
			return buf;
		}
		UnlockBufHdr(buf, state);

		if (++buf_id == NBuffers)
			buf_id = 0;
	}

	elog(ERROR, "no unpinned buffers available");
	return NULL;				/* keep compiler quiet */
}

/*
 * Run the clock until it finds a victim.  That is returned unpinned, with its
 * header locked and its state in *buf_state.
 */
BufferDesc *
BufferClockSweep(uint32 *buf_state)
{
	int			pinned_in_a_row = 0;

	while (pinned_in_a_row < NBuffers)
	{
		BufferDesc *buf = tick();
		uint32		state = LockBufHdr(buf);

		if (BUF_STATE_GET_REFCOUNT(state) != 0)
			pinned_in_a_row++;
		else if (BUF_STATE_GET_USAGECOUNT(state) != 0)
		{
			state -= BUF_USAGECOUNT_ONE;
			pinned_in_a_row = 0;
		}
		else
		{
			count_victim(claim_partno);
			*buf_state = state;
			return buf;
		}
		UnlockBufHdr(buf, state);
	}

	return search_pool(buf_state);
}

/*
 * The first of the *count consecutive buffers that this process will inspect
 * next.  The count may be zero.
 */
int
BufferClockUpcoming(int *count)
{
	const BufferPartition *part = GetBufferPartition(claim_partno);

	*count = Min(claim_left, part->first + part->nbuffers - claim_next);
	return claim_next;
}

/*
 * Victims that the clock has found in a partition.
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
 * Buffers that a partition has handed out, from its freelist or by its clock.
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

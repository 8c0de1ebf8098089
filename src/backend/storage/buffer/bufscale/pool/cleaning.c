/*-------------------------------------------------------------------------
 *
 * cleaning.c
 *	  Keeps the background writer ahead of every clock hand.
 *
 * BgBufferSync() in bufmgr.c decides how much to scan and write in a cycle.
 * Its estimates and its limit, bgwriter_lru_maxpages, apply to the pool as a
 * whole.  We keep a cleaning point for each partition, tell it how far those
 * are ahead of the hands, and name the buffer to look at next.
 *
 * All state here is private to the background writer.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/pool/cleaning.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <float.h>

#include "miscadmin.h"
#include "storage/bufscale_pool_internal.h"
#include "storage/bufscale_registry.h"
#include "utils/memutils.h"

/*
 * A hand that stood still in the last cycle may move in the next, so we credit
 * each with this share of the average hand's movement, on top of its own.
 */
#define IDLE_PACE_SHARE		0.25

/*
 * To choose a partition we look at all of them.  To bound the cost per buffer,
 * we stay for one further buffer per this many partitions.
 */
#define PARTITIONS_PER_STEP	8

/*
 * The buffers just behind a hand may be claimed but not yet inspected, and
 * then we pass them over for a usage count that they are about to lose.  So if
 * we get into this last part of a lap, we do it again once the hand has moved
 * on.  It need be no longer than all claims together.
 */
#define TAIL_DIVISOR		16

/*
 * Positions are in ticks, like the hands.  At all times,
 *
 *		hand <= cleaned <= hand + size
 */
typedef struct CleaningPoint
{
	int			size;			/* the partition's active length */
	uint64		hand;			/* the hand at the start of this cycle */
	uint64		cleaned;		/* the next buffer to look at */
	double		pace;			/* ticks expected in a cycle; above zero */
} CleaningPoint;

static CleaningPoint *points = NULL;
static int	current_partno = 0;
static int	steps_left = 0;

/* Returns how many more buffers of a partition we may look at in this cycle. */
static inline int
left_in(int partno)
{
	int			size = points[partno].size;
	int			lead = (int) (points[partno].cleaned - points[partno].hand);

	Assert(lead >= 0 && lead <= size);
	return size - lead;
}

/*
 * Begin a cycle.  With restart, forget what was cleaned before.
 *
 * Returns how many ticks all hands together will have made when the first of them
 * reaches its cleaning point.  What we have cleaned ahead of an idle hand is no
 * use to a busy one.
 */
int
BufferCleaningStartCycle(bool restart)
{
	int			count = BufferPartitions->count;
	double		sum_moves = 0;
	double		sum_paces = 0;
	double		cycles_ahead = DBL_MAX;

	if (points == NULL)
		points = MemoryContextAllocZero(TopMemoryContext,
										count * sizeof(CleaningPoint));

	for (int i = 0; i < count; i++)
	{
		CleaningPoint *point = &points[i];
		uint64		hand = BufferHandPosition(i);
		int			size = GetBufferPartition(i)->active;
		int			tail = Min(size / TAIL_DIVISOR, MaxBackends * BUFFER_HAND_MAX_CLAIM);

		/* On a dial of another size, our old positions mean nothing. */
		if (size != point->size || hand < point->hand)
			point->cleaned = point->hand = hand;
		point->size = size;

		if (hand != point->hand)
			point->cleaned = Min(point->cleaned, point->hand + size - tail);

		point->pace = restart ? 0 : (double) (hand - point->hand);
		point->hand = hand;
		if (restart || point->cleaned < hand)
			point->cleaned = hand;

		sum_moves += point->pace;
	}

	for (int i = 0; i < count; i++)
	{
		CleaningPoint *point = &points[i];

		point->pace += 1 + IDLE_PACE_SHARE * sum_moves / count;
		sum_paces += point->pace;
		cycles_ahead = Min(cycles_ahead,
						   (point->cleaned - point->hand) / point->pace);
	}
	steps_left = 0;

	/* But for rounding, this is at most the sum of the leads. */
	return (int) Min(cycles_ahead * sum_paces, BufferPoolActiveSize());
}

/*
 * How often BufferCleaningNext() may be called until the next cycle.
 */
int
BufferCleaningLeft(void)
{
	int			left = 0;

	for (int i = 0; i < BufferPartitions->count; i++)
		left += left_in(i);
	return left;
}

/* The partition whose hand would be the first to reach its cleaning point */
static int
most_urgent_partition(void)
{
	int			chosen = -1;
	double		soonest = 0;

	for (int i = 0; i < BufferPartitions->count; i++)
	{
		double		cycles;

		if (left_in(i) == 0)
			continue;

		cycles = (points[i].cleaned - points[i].hand + 1) / points[i].pace;
		if (chosen < 0 || cycles < soonest)
		{
			chosen = i;
			soonest = cycles;
		}
	}

	if (chosen < 0)
		elog(ERROR, "background writer has lapped every clock hand");
	return chosen;
}

/*
 * Return the buf_id of the next buffer to clean.
 */
int
BufferCleaningNext(void)
{
	CleaningPoint *point;

	if (--steps_left < 0 || left_in(current_partno) == 0)
	{
		current_partno = most_urgent_partition();
		steps_left = BufferPartitions->count / PARTITIONS_PER_STEP;
	}

	point = &points[current_partno];
	return GetBufferPartition(current_partno)->first + (int) (point->cleaned++ % point->size);
}

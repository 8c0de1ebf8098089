/*-------------------------------------------------------------------------
 *
 * buf_cleaner.c
 *	  Keeps the background writer ahead of every clock hand.
 *
 * BgBufferSync() in bufmgr.c decides how much to scan and write in a cycle,
 * by comparing one clock hand with one cleaning point.  We show it the sum of
 * the hands of buf_clock.c and a summary of our cleaning points, one per
 * partition, and tell it which buffer to look at next.  Its estimates and its
 * limit, bgwriter_lru_maxpages, thus apply to the pool as a whole.
 *
 * All state here is private to the background writer.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/buf_cleaner.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <float.h>

#include "storage/buf_cleaner.h"
#include "storage/buf_clock.h"
#include "storage/buf_hotcold.h"
#include "storage/buf_partition.h"
#include "utils/memutils.h"

/*
 * A hand that stood still in the last cycle may move in the next, so we credit
 * each with this share of the average hand's movement, on top of its own.
 */
#define IDLE_PACE_SHARE		0.25

/*
 * Choosing a partition takes a pass over all of them.  To bound the cost per
 * buffer, we stay for one further buffer per this many partitions.
 */
#define PARTITIONS_PER_STEP	8

/*
 * We stay this share of a lap short of a hand's tail.  The buffers just behind
 * a hand may be claimed but not yet inspected: we would pass them over for
 * their usage count, which they are about to lose.  With hot and cold pages
 * the same holds for all that the shadow has yet to reach.
 */
#define TAIL_DIVISOR		(BufferHotColdIsOn() ? 2 : 4)

StaticAssertDecl(BUFFER_SHADOW_SIXTEENTHS < 16 / 2, "the tail must cover the shadow");

/*
 * Positions are in ticks, like the hands.  Unless the tail has just grown,
 *
 *		hand <= cleaned <= hand + the partition's size, less the tail
 */
typedef struct CleaningPoint
{
	uint64		hand;			/* the hand at the start of this cycle */
	uint64		cleaned;		/* the next buffer to look at */
	double		pace;			/* ticks expected in a cycle; above zero */
} CleaningPoint;

static CleaningPoint *points = NULL;
static int	current_partno = 0;
static int	steps_left = 0;

/* How many more buffers of a partition we may look at in this cycle */
static inline int
room_in(int partno)
{
	int			size = GetBufferPartition(partno)->nbuffers;
	int			lead = (int) (points[partno].cleaned - points[partno].hand);

	return Max(size - size / TAIL_DIVISOR - lead, 0);
}

/*
 * Begin a cycle.  With restart, forget what was cleaned before.
 *
 * Returns the summed hands, as StrategySyncStart() would.  In the same form,
 * *cleaned and *cleaned_passes say where that sum will stand when the first
 * hand reaches its cleaning point; what we have cleaned ahead of an idle hand
 * is no use to a busy one.
 */
int
BufferCleanerStartCycle(bool restart, uint32 *hand_passes,
						int *cleaned, uint32 *cleaned_passes)
{
	int			count = BufferPartitions->count;
	uint64		sum_hands = 0;
	double		sum_moves = 0;
	double		sum_paces = 0;
	double		cycles_ahead = DBL_MAX;

	if (points == NULL)
		points = MemoryContextAllocZero(TopMemoryContext,
										count * sizeof(CleaningPoint));

	for (int i = 0; i < count; i++)
	{
		CleaningPoint *point = &points[i];
		uint64		hand = BufferClockHand(i);

		point->pace = restart ? 0 : (double) (hand - point->hand);
		point->hand = hand;
		if (restart || point->cleaned < hand)
			point->cleaned = hand;

		sum_hands += hand;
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

	/* This is no more than the sum of the leads, so within one pass. */
	*cleaned = BufferClockPoolPosition(sum_hands + (uint64) (cycles_ahead * sum_paces),
									   cleaned_passes);
	return BufferClockPoolPosition(sum_hands, hand_passes);
}

/*
 * How often BufferCleanerNext() may be called until the next cycle.
 */
int
BufferCleanerRoom(void)
{
	int			room = 0;

	for (int i = 0; i < BufferPartitions->count; i++)
		room += room_in(i);
	return room;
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

		if (room_in(i) == 0)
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
BufferCleanerNext(void)
{
	const BufferPartition *part;

	if (--steps_left < 0 || room_in(current_partno) == 0)
	{
		current_partno = most_urgent_partition();
		steps_left = BufferPartitions->count / PARTITIONS_PER_STEP;
	}

	part = GetBufferPartition(current_partno);
	return part->first + (int) (points[current_partno].cleaned++ % part->nbuffers);
}

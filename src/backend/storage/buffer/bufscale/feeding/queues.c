/*-------------------------------------------------------------------------
 *
 * queues.c
 *	  Victims that the background writer has found ahead of demand.
 *
 * Each partition has a circular queue.  feeding/feeding.c fills them, and a
 * process that needs a victim tries them before it searches.  There is one
 * writer and there are many takers, and no lock.
 *
 * ENTRIES MAY BE STALE: an entry holds no pin.  Its buffer may have been used,
 * taken by a ring or a hand, or entered twice, so the taker decides under the
 * header lock, by the policy's own test.  A victim whose entry is lost waits
 * for the hand's next lap.  Likewise a lost wakeup, or "supplied" cleared at
 * the wrong moment, only leaves backends to search until the writer's next
 * cycle.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/feeding/queues.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "port/pg_bitutils.h"
#include "storage/bufscale_feeding_internal.h"
#include "storage/bufscale_keep.h"
#include "storage/bufscale_modules.h"
#include "storage/bufscale_policy.h"
#include "storage/bufscale_pool.h"
#include "storage/bufscale_registry.h"
#include "storage/proc.h"

/*
 * A queue has room for this part of an average partition: its share of the
 * largest supply, and then a whole claim of ticks that were all victims.
 */
#define QUEUE_DIVISOR		16

/* Smaller partitions are not fed.  They would have a supply of one or two. */
#define MIN_PARTITION_SIZE	128

VictimQueuesControl *VictimQueues = NULL;

static pg_atomic_uint32 *slots = NULL;
static int	nqueues;			/* as many as partitions, or none */
static uint32 capacity;			/* of each; a power of two */

static int
queue_count(int npartitions)
{
	return NBuffers / npartitions >= MIN_PARTITION_SIZE ? npartitions : 0;
}

static uint32
queue_capacity(int npartitions)
{
	return pg_nextpower2_32(Max(NBuffers / npartitions / QUEUE_DIVISOR, 1));
}

static Size
control_size(int npartitions)
{
	return offsetof(VictimQueuesControl, queues) +
		queue_count(npartitions) * sizeof(VictimQueuePadded);
}

static Size
total_size(int npartitions)
{
	return control_size(npartitions) + sizeof(pg_atomic_uint32) *
		queue_count(npartitions) * queue_capacity(npartitions);
}

static inline VictimQueue *
get_queue(int partno)
{
	return &VictimQueues->queues[partno].queue;
}

static inline pg_atomic_uint32 *
get_slot(int partno, uint64 position)
{
	return &slots[(Size) partno * capacity + (position & (capacity - 1))];
}

Size
VictimQueuesShmemSize(void)
{
	return CACHELINEALIGN(total_size(BufferPartitionPlannedCount()));
}

void
VictimQueuesShmemInit(void)
{
	int			count = BufferPartitions->count;
	bool		found;

	VictimQueues = ShmemInitStruct("Buffer Feed", total_size(count), &found);
	slots = (pg_atomic_uint32 *) ((char *) VictimQueues + control_size(count));
	nqueues = queue_count(count);
	capacity = queue_capacity(count);
	if (found)
		return;

	pg_atomic_init_u32(&VictimQueues->supplied, 0);
	pg_atomic_init_u32(&VictimQueues->sleeper, INVALID_PROC_NUMBER);
	pg_atomic_init_u64(&VictimQueues->wakeups, 0);
	for (int i = 0; i < nqueues; i++)
	{
		pg_atomic_init_u64(&get_queue(i)->head, 0);
		pg_atomic_init_u64(&get_queue(i)->stale, 0);
		pg_atomic_init_u64(&get_queue(i)->tail, 0);
		pg_atomic_init_u64(&get_queue(i)->wakeup_at, 0);
		for (uint32 position = 0; position < capacity; position++)
			pg_atomic_init_u32(get_slot(i, position), 0);
	}
}

/* The number of entries in a queue, a moment ago, and where they began */
static inline uint64
queue_length(VictimQueue *queue, uint64 *head)
{
	uint64		tail = pg_atomic_read_u64(&queue->tail);

	*head = pg_atomic_read_u64(&queue->head);
	return tail > *head ? tail - *head : 0;
}

VictimQueueTotals
VictimQueuesCounts(void)
{
	VictimQueueTotals totals = {0};

	for (int i = 0; i < nqueues; i++)
	{
		uint64		in_vain = pg_atomic_read_u64(&get_queue(i)->stale);
		uint64		head;

		totals.waiting += queue_length(get_queue(i), &head);
		totals.taken += head - Min(in_vain, head);
		totals.stale += in_vain;
	}
	return totals;
}

bool
VictimQueuesExist(void)
{
	return nqueues > 0;
}

static inline void
set_supplied(void)
{
	if (pg_atomic_read_u32(&VictimQueues->supplied) == 0)
		pg_atomic_write_u32(&VictimQueues->supplied, 1);
}

/*
 * Can a buffer be queued?  Only the caller can change a yes.
 */
bool
VictimQueueHasRoom(int buf_id)
{
	uint64		head;

	return queue_length(get_queue(BufferPartitionOf(buf_id)), &head) < capacity;
}

/*
 * Append an entry to its partition's queue, which has room.
 */
void
VictimQueuePut(uint32 entry)
{
	int			partno = BufferPartitionOf(entry & ~VICTIM_QUEUE_EMPTIED);
	VictimQueue *queue = get_queue(partno);
	uint64		tail = pg_atomic_read_u64(&queue->tail);

	Assert(VictimQueuesExist());
	Assert(tail - pg_atomic_read_u64(&queue->head) < capacity);

	pg_atomic_write_u32(get_slot(partno, tail), entry);
	pg_write_barrier();			/* pairs with the read barrier in pop() */
	pg_atomic_write_u64(&queue->tail, tail + 1);
	set_supplied();
}

/*
 * Have our latch set when the supply runs low, unless there is none.  Takers go
 * round the queues, so that is when the longest has lost half of its length.
 */
bool
VictimQueuesRequestWakeup(void)
{
	uint64		longest = 0;
	uint64		head;

	for (int i = 0; i < nqueues; i++)
	{
		uint64		length = queue_length(get_queue(i), &head);

		longest = Max(longest, length);
	}
	if (longest == 0)
		return false;

	for (int i = 0; i < nqueues; i++)
	{
		VictimQueue *queue = get_queue(i);

		pg_atomic_write_u64(&queue->wakeup_at,
							pg_atomic_read_u64(&queue->head) + longest / 2);
	}
	pg_atomic_write_u32(&VictimQueues->sleeper, MyProcNumber);
	set_supplied();
	return true;
}

/*
 * Withdraw that request.  Returns whether it was still open.
 */
bool
VictimQueuesCancelWakeup(void)
{
	return pg_atomic_exchange_u32(&VictimQueues->sleeper, INVALID_PROC_NUMBER) !=
		(uint32) INVALID_PROC_NUMBER;
}

/* As in StrategyGetBuffer(), setting the wrong process's latch is harmless. */
static void
wake_writer(void)
{
	ProcNumber	sleeper = pg_atomic_read_u32(&VictimQueues->sleeper);

	if (sleeper != INVALID_PROC_NUMBER && VictimQueuesCancelWakeup())
	{
		pg_atomic_fetch_add_u64(&VictimQueues->wakeups, 1);
		SetLatch(&GetPGProcByNumber(sleeper)->procLatch);
	}
}

/*
 * Remove a queue's first entry.  The writer reuses a slot only once the head
 * has passed it, and the head never goes back, so if we get to move the head
 * then the entry that we read was the one at that position.
 */
static bool
pop(int partno, uint32 *entry)
{
	VictimQueue *queue = get_queue(partno);
	uint64		head;

	do
	{
		if (queue_length(queue, &head) == 0)
			return false;
		pg_read_barrier();		/* pairs with VictimQueuePut() */
		*entry = pg_atomic_read_u32(get_slot(partno, head));
	} while (!pg_atomic_compare_exchange_u64(&queue->head, &head, head + 1));

	if (head == pg_atomic_read_u64(&queue->wakeup_at))
		wake_writer();
	return true;
}

/*
 * Remove an entry from the next queue in turn that has one, on our node or else
 * off it.  Returns the partition, or -1.  Emptying one queue first would leave
 * the entries of the others to grow old.
 */
static int
pop_in_turn(bool local, uint32 *entry)
{
	static int	partno = 0;
	int			node = GetBufferPartition(BufferPartitionHome())->node;

	for (int i = 0; i < nqueues; i++)
	{
		if (++partno == nqueues)
			partno = 0;
		if ((GetBufferPartition(partno)->node == node) == local && pop(partno, entry))
			return partno;
	}
	return -1;
}

/*
 * Take a victim from the queues.  It is returned unpinned, with its header
 * locked and its state in *buf_state.  Returns NULL if there is none, or after
 * as many useless entries as a search would put up with.
 */
BufferDesc *
VictimQueuesTake(BufferAccessStrategy strategy, uint32 *buf_state)
{
	for (int i = 0; i < BUFFER_SEARCH_LIMIT; i++)
	{
		uint32		entry;
		int			partno = pop_in_turn(true, &entry);
		BufferDesc *buf;

		if (partno < 0 && (partno = pop_in_turn(false, &entry)) < 0)
		{
			pg_atomic_write_u32(&VictimQueues->supplied, 0);
			wake_writer();
			break;
		}

		/* pg_stat_io has no evictions by the background writer. */
		if (entry & VICTIM_QUEUE_EMPTIED)
			pgstat_count_io_op(IOOBJECT_RELATION, IOContextForStrategy(strategy),
							   IOOP_EVICT, 1, 0);

		buf = GetBufferDescriptor(entry & ~VICTIM_QUEUE_EMPTIED);
		*buf_state = LockBufHdr(buf);
		(void) BufferKeepIfListed(buf);
		if (BufferPolicyWouldEvict(buf->buf_id, *buf_state))
		{
			BufferCountVictim(partno);
			return buf;
		}
		UnlockBufHdr(buf, *buf_state);
		pg_atomic_fetch_add_u64(&get_queue(partno)->stale, 1);
	}
	return NULL;
}

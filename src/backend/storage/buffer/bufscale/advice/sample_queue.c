/*-------------------------------------------------------------------------
 *
 * sample_queue.c
 *	  The queue that takes batches of samples to the background writer.
 *
 * The queue is a circle of slots.  A batch takes one for its header and one for
 * each sample.  Positions count slots, and wrap around at 2^32.
 *
 *	         head                  tail                  limit
 *	----------|---------------------|----------------------|----------
 *	   zero     reserved or filled    zero, may be reserved    zero
 *
 * A process reserves slots by advancing the tail, fills them, and stores the
 * header's length last.  Nobody waits: a batch that would pass the limit is
 * thrown away, and the background writer stops at a length of zero.
 *
 * THE BUDGET: the limit also bounds the cost of the advice.  The writer grants
 * slots at a fixed rate, and can save some up.  If processes use them faster,
 * the queue closes until enough for a long stretch has been saved, and nothing
 * is sampled meanwhile.  After such a "gap" the models are out of date, so the
 * first part of the next stretch serves only to let them catch up.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/advice/sample_queue.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "portability/instr_time.h"
#include "storage/bufscale_advice_internal.h"
#include "storage/bufscale_modules.h"
#include "storage/proc.h"
#include "storage/shmem.h"

/* This must be a power of two, for positions to wrap around. */
#define QUEUE_SLOTS			(1 << 17)

/* See THE BUDGET.  The rate comes to under a hundredth of one CPU. */
#define SLOTS_PER_SECOND	10000
#define MOST_SAVED			(4 * QUEUE_SLOTS)
#define SHORTEST_STRETCH	(QUEUE_SLOTS / 2)
#define CATCH_UP_SLOTS		(SHORTEST_STRETCH / 4)

/*
 * The writer is woken when so many slots are in use, which THE BUDGET keeps
 * rare.  From hibernation it may be woken much sooner.
 */
#define WAKEUP_SLOTS		(QUEUE_SLOTS / 2)
#define HIBERNATION_SLOTS	2048

#define MAX_BATCH_SLOTS		(1 + BUFFER_BATCH_MAX_SAMPLES)

/* The length shares a word with the misses, of which there are far fewer. */
#define LENGTH_BITS			8

StaticAssertDecl(MAX_BATCH_SLOTS < 1 << LENGTH_BITS, "a batch's length must fit");

typedef union BufferSampleSlot
{
	struct
	{
		pg_atomic_uint32 misses_and_length;
		uint32		requests;
		uint32		pool_size;
	}			header;
	BufferSample sample;
} BufferSampleSlot;

typedef struct BufferSampleQueue
{
	/* Every batch writes this cache line, once. */
	pg_atomic_uint32 tail;
	char		pad[PG_CACHE_LINE_SIZE - sizeof(pg_atomic_uint32)];

	/* The background writer sets these, once in a cycle. */
	pg_atomic_uint32 head;
	pg_atomic_uint32 limit;
	pg_atomic_uint32 pool_size; /* to sample for, or zero for no samples */
	pg_atomic_uint32 writer;	/* its ProcNumber */
	pg_atomic_uint32 wakeup_slots;	/* whoever wakes it sets this to zero */
	char		pad2[PG_CACHE_LINE_SIZE - 5 * sizeof(pg_atomic_uint32)];

	/*
	 * This is the writer's alone.  It is here in case the writer is
	 * restarted.
	 */
	uint32		next_to_get;
	char		pad3[PG_CACHE_LINE_SIZE - sizeof(uint32)];

	BufferSampleSlot slots[QUEUE_SLOTS];
} BufferSampleQueue;

static BufferSampleQueue *queue = NULL;

/* The rest is the background writer's. */
static double saved = MOST_SAVED;	/* slots, including those granted */
static bool resting = false;	/* are we saving up for a stretch? */
static instr_time last_saved;
static int	catch_up_slots = 0; /* still to come after the last gap */

Size
BufferSampleQueueShmemSize(void)
{
	return sizeof(BufferSampleQueue);
}

/* New shared memory is zero, which is an empty queue that wants nothing. */
void
BufferSampleQueueShmemInit(void)
{
	bool		found;

	queue = ShmemInitStruct("Buffer Samples", sizeof(BufferSampleQueue), &found);
}

static inline BufferSampleSlot *
slot_at(uint32 position)
{
	return &queue->slots[position % QUEUE_SLOTS];
}

/* The answer may be negative, if the tail is newer than the limit we read. */
static inline int32
room_after(uint32 tail)
{
	return (int32) (pg_atomic_read_u32(&queue->limit) - tail);
}

/*
 * Returns the size of the pool to sample for, or zero if a batch would be of no
 * use at present.
 */
int
BufferSampleQueueWants(void)
{
	if (room_after(pg_atomic_read_u32(&queue->tail)) < MAX_BATCH_SLOTS)
		return 0;
	return pg_atomic_read_u32(&queue->pool_size);
}

/*
 * Returns how many slots hold batches that the advice does not yet reflect.
 */
int
BufferSampleQueueBacklog(void)
{
	return (int32) (pg_atomic_read_u32(&queue->tail) - pg_atomic_read_u32(&queue->head));
}

/*
 * Add a batch, if there is room.  This may be called with any lock held, and in
 * a critical section.
 */
void
BufferSampleQueuePut(const BufferSampleBatch *batch)
{
	int			length = 1 + batch->nsamples;
	uint32		tail = pg_atomic_read_u32(&queue->tail);
	BufferSampleSlot *first;
	uint32		wakeup_slots;

	Assert(length <= MAX_BATCH_SLOTS && batch->misses < 1 << (32 - LENGTH_BITS));

	/*
	 * The exchange is a full barrier.  With the one in
	 * BufferSampleQueueOpen(), it puts our stores after the clearing of the
	 * slots.
	 */
	do
	{
		if (room_after(tail) < length)
			return;
	} while (!pg_atomic_compare_exchange_u32(&queue->tail, &tail, tail + length));

	first = slot_at(tail);
	Assert(pg_atomic_read_u32(&first->header.misses_and_length) == 0);
	first->header.requests = batch->requests;
	first->header.pool_size = batch->pool_size;
	for (int i = 0; i < batch->nsamples; i++)
		slot_at(tail + 1 + i)->sample = batch->samples[i];

	/* This pairs with the barrier in BufferSampleQueueGet(). */
	pg_write_barrier();
	pg_atomic_write_u32(&first->header.misses_and_length,
						batch->misses << LENGTH_BITS | length);

	/* A wakeup too many or too few only changes when the writer looks. */
	wakeup_slots = pg_atomic_read_u32(&queue->wakeup_slots);
	if (wakeup_slots != 0 && BufferSampleQueueBacklog() >= (int) wakeup_slots)
	{
		pg_atomic_write_u32(&queue->wakeup_slots, 0);
		SetLatch(&GetPGProcByNumber(pg_atomic_read_u32(&queue->writer))->procLatch);
	}
}

/*
 * Take the oldest batch, if it is complete, and say whether it came soon after a
 * gap.  Its slots are not used again before BufferSampleQueueOpen(), so a loop
 * over this function comes to an end.
 */
bool
BufferSampleQueueGet(BufferSampleBatch *batch, bool *after_gap)
{
	uint32		position = queue->next_to_get;
	BufferSampleSlot *first = slot_at(position);
	uint32		word = pg_atomic_read_u32(&first->header.misses_and_length);
	int			length = word & ((1 << LENGTH_BITS) - 1);

	Assert(AmBackgroundWriterProcess() && length <= MAX_BATCH_SLOTS);
	if (length == 0)
		return false;

	/* This pairs with the write barrier in BufferSampleQueuePut(). */
	pg_read_barrier();
	batch->pool_size = first->header.pool_size;
	batch->requests = first->header.requests;
	batch->misses = word >> LENGTH_BITS;
	batch->nsamples = length - 1;
	for (int i = 0; i < batch->nsamples; i++)
		batch->samples[i] = slot_at(position + 1 + i)->sample;

	/* Any of the slots may hold a header next time. */
	for (int i = 0; i < length; i++)
		pg_atomic_write_u32(&slot_at(position + i)->header.misses_and_length, 0);
	queue->next_to_get += length;
	saved -= length;

	*after_gap = catch_up_slots > 0;
	catch_up_slots = room_after(queue->next_to_get) < MAX_BATCH_SLOTS ?
		CATCH_UP_SLOTS : Max(catch_up_slots - length, 0);
	return true;
}

/*
 * Ask for samples for a pool of this size, or with zero for none, and grant as
 * many slots as THE BUDGET allows.
 */
void
BufferSampleQueueOpen(int pool_size)
{
	instr_time	now;
	instr_time	elapsed;

	Assert(AmBackgroundWriterProcess() && saved >= 0);

	INSTR_TIME_SET_CURRENT(now);
	elapsed = now;
	INSTR_TIME_SUBTRACT(elapsed, last_saved);
	last_saved = now;

	if (saved < MAX_BATCH_SLOTS + 1)
		resting = true;
	saved = Min(saved + Max(INSTR_TIME_GET_DOUBLE(elapsed), 0) * SLOTS_PER_SECOND, MOST_SAVED);
	if (saved >= SHORTEST_STRETCH)
		resting = false;

	pg_atomic_write_u32(&queue->pool_size, pool_size);
	pg_atomic_write_u32(&queue->writer, MyProcNumber);
	pg_atomic_write_u32(&queue->wakeup_slots, WAKEUP_SLOTS);

	/* This pairs with the exchange in BufferSampleQueuePut(). */
	pg_memory_barrier();
	pg_atomic_write_u32(&queue->head, queue->next_to_get);
	if (!resting)
		pg_atomic_write_u32(&queue->limit, queue->next_to_get + (uint32) Min(saved, QUEUE_SLOTS));
}

/*
 * The background writer is about to hibernate, since no buffers are being
 * allocated.  A load that only hits still needs advice, so have it woken for
 * that too.
 */
void
BufferSampleQueueRequestWakeup(void)
{
	Assert(AmBackgroundWriterProcess());

	if (resting || BufferSampleQueueBacklog() >= HIBERNATION_SLOTS)
		SetLatch(MyLatch);
	else
		pg_atomic_write_u32(&queue->wakeup_slots, HIBERNATION_SLOTS);
}

/*-------------------------------------------------------------------------
 *
 * feeding.c
 *	  The background writer's search for victims ahead of demand.
 *
 * BgBufferSync() runs once per bgwriter_delay, as ever, and cleans ahead of
 * the hands.  Under bufscale.bgwriter_feed the writer spends the time in
 * between here: it runs the replacement policy as a backend would, writes the
 * victims that are dirty, and queues them in queues.c.  Then it sleeps until
 * the stock runs low.  Both kinds of writing share one bgwriter_lru_maxpages.
 *
 * The "stock" is the victims that wait in all the queues.
 *
 * With "clean" a victim stays in the pool until it is taken, and a hit saves
 * it.  With "evict" its page goes at once, which spares the taker a mapping
 * lock.
 *
 * All state here is private to the background writer.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/bgwriter/feeding.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "portability/instr_time.h"
#include "postmaster/bgwriter.h"
#include "postmaster/interrupt.h"
#include "storage/bufscale_bgwriter.h"
#include "storage/bufscale_pool.h"
#include "storage/bufscale_victim.h"
#include "storage/latch.h"

/*
 * The largest stock, as a part of the pool.  A queued victim has been chosen
 * early, and an evicted one is lost to the cache altogether.
 */
#define CLEAN_STOCK_DIVISOR		64
#define EVICT_STOCK_DIVISOR		128

/* A refill ends after this many victims, so that interrupts get their turn ... */
#define MAX_REFILL				512

/* ... or after this many searches that yield none. */
#define MAX_FRUITLESS_SEARCHES	64

/* GUC variable */
int			bufscale_bgwriter_feed = BUFSCALE_FEED_OFF;

static int	wanted_stock = 0;
static int	writes_left = 0;	/* in this cycle */

static inline bool
evicting(void)
{
	return bufscale_bgwriter_feed == BUFSCALE_FEED_EVICT;
}

static void
want_stock(int stock)
{
	int			divisor = evicting() ? EVICT_STOCK_DIVISOR : CLEAN_STOCK_DIVISOR;

	wanted_stock = Min(stock, BufferPoolActiveSize() / divisor);
}

/*
 * Until the next cycle, demand buffers are expected to be allocated, and we may
 * write so many.
 */
void
BufferFeedingStartCycle(int demand, int may_write)
{
	want_stock(demand);
	writes_left = may_write;
}

static bool
may_feed(void)
{
	return bufscale_bgwriter_feed != BUFSCALE_FEED_OFF && VictimQueuesExist() &&
		bgwriter_lru_maxpages > 0 && writes_left > 0;
}

/* Make a victim ready, and return its entry. */
static uint32
prepare_victim(int buf_id, uint32 buf_state, WritebackContext *wb_context)
{
	Assert(writes_left > 0);

	if ((buf_state & BM_DIRTY) && BgWriteVictim(buf_id, wb_context))
	{
		PendingBgWriterStats.buf_written_clean++;
		if (--writes_left == 0)
			PendingBgWriterStats.maxwritten_clean++;
	}

	if (evicting() && BgEvictVictim(buf_id))
		return buf_id | VICTIM_QUEUE_EMPTIED;
	return buf_id;
}

/*
 * Add to the stock, towards what is wanted.  Returns whether to call again at
 * once, because the stock is large or is going as fast as it comes.
 */
bool
BufferFeedingRefill(WritebackContext *wb_context)
{
	int			missing = Min(wanted_stock - VictimQueuesLength(), MAX_REFILL);
	int			queued = 0;
	int			fruitless = 0;

	/* Every node needs its share, wherever we happen to run. */
	BufferHandsIgnoreNodes = true;

	while (queued < missing && fruitless < MAX_FRUITLESS_SEARCHES &&
		   may_feed() && BufferFreeListsAreEmpty())
	{
		uint32		buf_state;
		int			buf_id = BufferSearchForQueue(&buf_state);

		if (buf_id < 0)
			fruitless++;
		else if (!VictimQueueHasRoom(buf_id))
			break;
		else
		{
			VictimQueuePut(prepare_victim(buf_id, buf_state, wb_context));
			queued++;
		}
	}
	BufferPoliciesFlush();

	return queued > 0 && queued == missing &&
		(queued == MAX_REFILL || VictimQueuesLength() <= wanted_stock / 2);
}

/*
 * Wait for bgwriter_delay, feeding meanwhile.  As with WaitLatch(), the result
 * is WL_TIMEOUT only if nobody woke us.
 */
int
BufferFeedingSleep(WritebackContext *wb_context)
{
	const int	events = WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH;
	int			result = WL_TIMEOUT;
	instr_time	start;

	if (!may_feed())
		return BufferCollapseWaitLatch(MyLatch, events, BgWriterDelay, WAIT_EVENT_BGWRITER_MAIN);

	INSTR_TIME_SET_CURRENT(start);
	for (;;)
	{
		bool		busy = BufferFeedingRefill(wb_context);
		instr_time	elapsed;
		long		timeout;

		INSTR_TIME_SET_CURRENT(elapsed);
		INSTR_TIME_SUBTRACT(elapsed, start);
		timeout = BgWriterDelay - (long) INSTR_TIME_GET_MILLISEC(elapsed);
		if (timeout <= 0)
		{
			/* If we never get to wait, huge pages must still make progress. */
			if (busy)
				(void) BufferCollapseWaitLatch(MyLatch, events, 0, WAIT_EVENT_BGWRITER_MAIN);
			return result;
		}

		if (!busy)
		{
			bool		requested = may_feed() && VictimQueuesRequestWakeup();
			int			rc = BufferCollapseWaitLatch(MyLatch, events, timeout, WAIT_EVENT_BGWRITER_MAIN);

			/* If the stock is low already, demand is higher than we thought. */
			if (requested && !VictimQueuesCancelWakeup())
				want_stock(2 * wanted_stock);
			if (rc == WL_TIMEOUT)
				return result;
		}

		/* New settings begin a new cycle, as they do without feeding. */
		result = WL_LATCH_SET;
		ResetLatch(MyLatch);
		if (ConfigReloadPending)
			return result;
		ProcessMainLoopInterrupts();
	}
}

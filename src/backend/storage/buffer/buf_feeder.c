/*-------------------------------------------------------------------------
 *
 * buf_feeder.c
 *	  The background writer's search for victims ahead of demand.
 *
 * BgBufferSync() runs once per bgwriter_delay, as ever, and cleans ahead of the
 * hands.  Under bufscale.bgwriter_feed the writer spends the time in between
 * here: it runs the replacement policy as a backend would, writes the victims
 * that are dirty, and queues them in buf_feed.c.  Then it sleeps until the stock
 * runs low.  Both kinds of writing share one bgwriter_lru_maxpages.
 *
 * With "clean" a victim stays in the pool until it is taken, and a hit saves it.
 * With "evict" its page goes at once, which spares the taker a mapping lock.
 *
 * All state here is private to the background writer.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/buf_feeder.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "portability/instr_time.h"
#include "postmaster/bgwriter.h"
#include "postmaster/interrupt.h"
#include "storage/buf_clock.h"
#include "storage/buf_feed.h"
#include "storage/buf_feeder.h"
#include "storage/buf_freelist.h"
#include "storage/buf_search.h"
#include "storage/buf_split.h"
#include "storage/bufscale.h"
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
	wanted_stock = Min(stock, NBuffers / (evicting() ? EVICT_STOCK_DIVISOR :
										  CLEAN_STOCK_DIVISOR));
}

/*
 * Until the next cycle, demand buffers are expected to be allocated, and we may
 * write so many.
 */
void
BufferFeederStartCycle(int demand, int may_write)
{
	want_stock(demand);
	writes_left = may_write;
}

static bool
may_feed(void)
{
	return bufscale_bgwriter_feed != BUFSCALE_FEED_OFF && BufferFeedExists() &&
		bgwriter_lru_maxpages > 0 && writes_left > 0;
}

/* Make a victim ready, and return its entry. */
static uint32
prepare_victim(int buf_id, uint32 buf_state, WritebackContext *wb_context)
{
	if ((buf_state & BM_DIRTY) && BgWriteVictim(buf_id, wb_context))
	{
		PendingBgWriterStats.buf_written_clean++;
		if (--writes_left == 0)
			PendingBgWriterStats.maxwritten_clean++;
	}

	if (evicting() && BgEvictVictim(buf_id))
		return buf_id | BUFFER_FEED_EMPTIED;
	return buf_id;
}

/*
 * Add to the stock, towards what is wanted.  Returns whether to call again at
 * once, because the stock is large or is going as fast as it comes.
 */
bool
BufferFeederRefill(WritebackContext *wb_context)
{
	int			missing = Min(wanted_stock - BufferFeedStock(), MAX_REFILL);
	int			queued = 0;
	int			fruitless = 0;

	/* Every node needs its share, wherever we happen to run. */
	BufferClockIgnoresNodes = true;

	while (queued < missing && fruitless < MAX_FRUITLESS_SEARCHES &&
		   may_feed() && BufferFreeListsAreEmpty())
	{
		uint32		buf_state;
		int			buf_id = BufferSearchAhead(&buf_state);

		if (buf_id < 0)
			fruitless++;
		else if (!BufferFeedHasRoom(buf_id))
			break;
		else
		{
			BufferFeedPut(prepare_victim(buf_id, buf_state, wb_context));
			queued++;
		}
		BufferSplitChanged();
	}
	BufferSplitFlush();

	return queued > 0 && queued == missing &&
		(queued == MAX_REFILL || BufferFeedStock() <= wanted_stock / 2);
}

/*
 * Wait for bgwriter_delay, feeding meanwhile.  As with WaitLatch(), the result
 * is WL_TIMEOUT only if nobody woke us.
 */
int
BufferFeederSleep(WritebackContext *wb_context)
{
	const int	events = WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH;
	int			result = WL_TIMEOUT;
	instr_time	start;

	if (!may_feed())
		return WaitLatch(MyLatch, events, BgWriterDelay, WAIT_EVENT_BGWRITER_MAIN);

	INSTR_TIME_SET_CURRENT(start);
	for (;;)
	{
		bool		busy = BufferFeederRefill(wb_context);
		instr_time	elapsed;
		long		timeout;

		INSTR_TIME_SET_CURRENT(elapsed);
		INSTR_TIME_SUBTRACT(elapsed, start);
		timeout = BgWriterDelay - (long) INSTR_TIME_GET_MILLISEC(elapsed);
		if (timeout <= 0)
			return result;

		if (!busy)
		{
			bool		requested = may_feed() && BufferFeedRequestWakeup();
			int			rc = WaitLatch(MyLatch, events, timeout, WAIT_EVENT_BGWRITER_MAIN);

			/* If the stock is low already, demand is higher than we thought. */
			if (requested && !BufferFeedCancelWakeup())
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

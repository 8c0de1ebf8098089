/*-------------------------------------------------------------------------
 *
 * feeding.c
 *	  The background writer's search for victims ahead of demand.
 *
 * BgBufferSync() runs once per bgwriter_delay, as ever.  Under
 * bufscale.bgwriter_feed the writer has a further duty in between: it runs the
 * replacement policy as a backend would, writes the victims that are dirty, and
 * queues them in queues.c.  Then it sleeps until the supply runs low.  Feeding
 * and cleaning share one bgwriter_lru_maxpages.
 *
 * The "supply" is the victims that wait in all the queues.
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
 *	  src/backend/storage/buffer/bufscale/feeding/feeding.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/bufscale_duties.h"
#include "storage/bufscale_feeding_internal.h"
#include "storage/bufscale_policy.h"
#include "storage/bufscale_pool.h"
#include "storage/bufscale_registry.h"
#include "storage/bufscale_victim.h"

/*
 * The largest supply, as a part of the pool.  A queued victim has been chosen
 * early, and an evicted one is lost to the cache altogether.
 */
#define CLEAN_SUPPLY_DIVISOR		64
#define EVICT_SUPPLY_DIVISOR		128

/* A refill ends after this many victims, so that other duties get their turn ... */
#define MAX_REFILL				512

/* ... or after this many searches that yield none. */
#define MAX_FRUITLESS_SEARCHES	64

/* The limit on writes is scarce if the last cycle used over this part of it. */
#define SCARCITY_DIVISOR		4

/* GUC variable */
int			bufscale_bgwriter_feed = BUFSCALE_FEED_OFF;

static int	wanted_supply = 0;
static int	writes_left = 0;	/* in this cycle */

static inline bool
evicting(void)
{
	return bufscale_bgwriter_feed == BUFSCALE_FEED_EVICT;
}

static void
want_supply(int supply)
{
	int			divisor = evicting() ? EVICT_SUPPLY_DIVISOR : CLEAN_SUPPLY_DIVISOR;

	wanted_supply = Min(supply, BufferPoolActiveSize() / divisor);
}

/*
 * Until the next cycle, demand buffers are expected to be allocated, and we may
 * write so many.
 */
void
BufferFeedingStartCycle(int demand, int may_write)
{
	want_supply(demand);
	writes_left = may_write;
}

static bool
is_enabled(void)
{
	return bufscale_bgwriter_feed != BUFSCALE_FEED_OFF && VictimQueuesExist() &&
		bgwriter_lru_maxpages > 0;
}

static bool
may_feed(void)
{
	return is_enabled() && writes_left > 0;
}

/*
 * Should BgBufferSync() leave this cycle's writes to us?  So many buffers were
 * allocated in the last.
 *
 * Where the limit is scarce, cleaning would use it up, and we could not feed when
 * that is needed most.  Its writes also make a cycle longer, whereas ours fall
 * within the sleep: if a write takes 1 ms, the default settings let it write 333
 * pages a second, and us 500.  Otherwise it is welcome, as it works further ahead.
 */
bool
BufferFeedingReplacesCleaning(uint32 recent_alloc)
{
	int			written = bgwriter_lru_maxpages - writes_left;

	return is_enabled() && recent_alloc > 0 && written > bgwriter_lru_maxpages / SCARCITY_DIVISOR;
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
 * Add to the supply, towards what is wanted.  Returns whether to call again at
 * once, because the supply is large or is going as fast as it comes.
 */
bool
BufferFeedingRefill(WritebackContext *wb_context)
{
	int			missing = Min(wanted_supply - (int) VictimQueuesCounts().waiting, MAX_REFILL);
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
		(queued == MAX_REFILL || (int) VictimQueuesCounts().waiting <= wanted_supply / 2);
}

/*
 * The duty of feeding.
 */
long
BufferFeedingStep(WritebackContext *wb_context)
{
	static bool wakeup_requested = false;

	/* If the supply has run low already, demand is higher than we thought. */
	if (wakeup_requested && !VictimQueuesCancelWakeup())
		want_supply(2 * wanted_supply);
	wakeup_requested = false;

	if (may_feed() && BufferFeedingRefill(wb_context))
		return 0;
	wakeup_requested = may_feed() && VictimQueuesRequestWakeup();
	return DUTY_NEXT_CYCLE;
}

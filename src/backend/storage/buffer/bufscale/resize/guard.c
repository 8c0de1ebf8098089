/*-------------------------------------------------------------------------
 *
 * guard.c
 *	  Keeps the pool within the memory limit of its control group.
 *
 * The kernel kills a process when a group's memory that cannot be reclaimed reaches
 * the limit.  The pool is the only such memory that the server can give up.  We decide
 * how many buffers are "allowed", and resize.c keeps the pool to that.
 *
 * The pool's "capacity" is the size at which it would leave nothing of the limit, once
 * it has filled.  That falls when processes take memory, and does not depend on the
 * pool's size or on the kernel's cache.  We keep a "margin" below it:
 *
 * 		 0                                          capacity
 * 		 |-----------------------|---------|---|--------|
 * 		             shrink to here^         ^   ^shrink if the pool is larger
 * 		                     grow back to here
 *
 * A pool that would not fit even with idle processes starts at half the limit, and
 * grows no further.  To follow the capacity would leave it always about to shrink.
 *
 * NO SWINGING: the pool grows back in steps, each by no more than was unused all
 * through a period of waiting.  That period doubles whenever a step has to be taken
 * back, so a load that keeps returning finds the memory still free.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/resize/guard.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/bufscale_duties.h"
#include "storage/bufscale_machine.h"
#include "storage/bufscale_modules.h"
#include "storage/bufscale_numa.h"
#include "storage/bufscale_resize_internal.h"
#include "storage/latch.h"
#include "storage/pg_shmem.h"
#include "storage/shmem.h"
#include "utils/injection_point.h"

/*
 * The margin is a tenth of the limit, up to this.  It is also at most half the
 * pool: a small pool in a large group could free too little to be worth losing.
 */
#define MARGIN_DIVISOR		10
#define MAX_MARGIN			((INT64CONST(2) << 30) / BLCKSZ)

/* These are the margins that a shrink and a growth leave. */
#define SHRINK_MARGINS		2.0
#define GROWTH_MARGINS		1.25

/* This part of the pool is never given up, and one step of growth is as large. */
#define POOL_DIVISOR		8

/* See NO SWINGING.  A shrink counts as taking a step back for the longest period. */
#define MIN_PERIOD_MS		5000
#define MAX_PERIOD_MS		(10 * 60 * 1000)

/*
 * We look again before processes that take so many bytes a millisecond could have
 * used up all but the margin.  But we look sooner than MIN_INTERVAL_MS only while
 * the capacity is falling, since each look wakes an idle server.
 */
#define FASTEST_GROWTH		(2 * 1024 * 1024)
#define ALERT_INTERVAL_MS	10
#define MIN_INTERVAL_MS		50
#define MAX_INTERVAL_MS		1000

/* GUC variable */
bool		bufscale_memory_guard = true;

BufferGuardStatus *BufferGuard = NULL;

/* The rest is the background writer's.  Sizes are in buffers. */
static int64 period_ms = MIN_PERIOD_MS;
static int64 period_ends = 0;
static int64 least_capacity;	/* in this period */
static int64 grown_at = -1;		/* unless the pool has shrunk since */

static inline long long
megabytes(int64 buffers)
{
	return buffers * BLCKSZ >> 20;
}

/* Returns a limit of PG_INT64_MAX if there is nothing for us to do. */
static MemoryLimit
read_limit(void)
{
	MemoryLimit none = {PG_INT64_MAX, PG_INT64_MAX};

	/* Reserved huge pages do not count against the limit. */
	if (!bufscale_memory_guard || BufferMemoryIsReserved() || BufferMemoryReleaseHasFailed())
		return none;
	return MemoryLimitRead();
}

static int64
margin_of(int64 limit)
{
	return Min(Min(limit / BLCKSZ / MARGIN_DIVISOR, MAX_MARGIN), BufferSizeConfigured() / 2);
}

/* The size up to which the pool may grow when processes need little */
static int
resting_size(int64 limit)
{
	int64		arrays = ((PGShmemHeader *) BufferNumaSegment)->totalsize / BLCKSZ - NBuffers;
	int64		buffers = limit / BLCKSZ;
	int			size = BufferSizeConfigured();

	if (size + arrays + margin_of(limit) > buffers)
		size = Min(size, Max((buffers - arrays) / 2, BufferSizeSmallest()));
	return size;
}

static void
log_too_large(void)
{
	ereport(WARNING,
			errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			errmsg("memory guard holds the buffer pool at %lld MB, since %lld MB do not fit in the memory limit of %lld MB",
				   megabytes(BufferGuard->allowed), megabytes(BufferSizeConfigured()),
				   (long long) (pg_atomic_read_u64(&BufferGuard->limit) >> 20)));
}

/* Every change of what is allowed is made here. */
static void
allow(int size)
{
	Assert(size >= BufferSizeSmallest() && size <= NBuffers);

	if (size < Min(BufferGuard->allowed, BufferSizes->in_service))
		pg_atomic_fetch_add_u64(&BufferGuard->shrinks, 1);

	/* What the setting itself holds back is none of our business. */
	BufferGuard->allowed = size < BufferSizeConfigured() ? size : NBuffers;
}

Size
BufferGuardShmemSize(void)
{
	return CACHELINEALIGN(sizeof(BufferGuardStatus));
}

/*
 * This may make the pool smaller, so it must come before anybody reads its size.
 */
void
BufferGuardShmemInit(void)
{
	MemoryLimit memory;
	bool		found;

	BufferGuard = ShmemInitStruct("Buffer Memory Guard", sizeof(BufferGuardStatus), &found);
	if (found)
		return;

	memory = read_limit();
	pg_atomic_init_u64(&BufferGuard->limit, memory.limit);
	pg_atomic_init_u64(&BufferGuard->shrinks, 0);
	BufferGuard->allowed = NBuffers;
	allow(resting_size(memory.limit));

	/* sizes.c may have found less room yet. */
	BufferSizeStartWith(Min(BufferGuard->allowed, BufferSizes->in_service));

	/* In single-user mode there is no startup process to do this. */
	if (!IsPostmasterEnvironment)
		BufferGuardLogStartup();
}

void
BufferGuardLogStartup(void)
{
	if (BufferGuard->allowed < NBuffers)
		log_too_large();
}

static void
begin_period(int64 capacity)
{
	period_ends = DutyClock() + period_ms;
	least_capacity = capacity;
}

static void
shrink(int size, int smaller, MemoryLimit memory)
{
	ereport(LOG,
			errmsg("memory guard shrinks the buffer pool from %lld MB to %lld MB, with %lld MB left of the memory limit of %lld MB",
				   megabytes(size), megabytes(smaller),
				   (long long) (memory.left >> 20), (long long) (memory.limit >> 20)));
	allow(smaller);

	if (grown_at >= 0)
		period_ms = DutyClock() - grown_at < MAX_PERIOD_MS ? Min(2 * period_ms, MAX_PERIOD_MS) : MIN_PERIOD_MS;
	grown_at = -1;
}

static void
grow(int size, int larger)
{
	ereport(LOG,
			errmsg("memory guard lets the buffer pool grow from %lld MB to %lld MB",
				   megabytes(size), megabytes(larger)));
	allow(larger);
	grown_at = DutyClock();
}

/* Decide what is allowed, and return by how much the capacity may yet fall. */
static int64
decide(MemoryLimit memory, int64 capacity)
{
	int			size = Min(BufferSizeConfigured(), BufferGuard->allowed);
	int			resting = resting_size(memory.limit);
	int			step = Max(resting / POOL_DIVISOR, 1);
	int			floor = Max(step, BufferSizeSmallest());
	int64		margin = margin_of(memory.limit);

	Assert(floor <= resting);
	least_capacity = Min(least_capacity, capacity);

	/* The pool is about to grow, as it does when the setting has been raised. */
	if (size > BufferSizes->in_service && size > Min(resting, capacity - margin))
	{
		size = Max(Min(resting, capacity - GROWTH_MARGINS * margin), BufferSizes->in_service);
		allow(size);
		log_too_large();
	}

	if (size > capacity - margin && size > floor)
	{
		shrink(size, Max(capacity - SHRINK_MARGINS * margin, floor), memory);
		begin_period(capacity);
	}
	else if (DutyClock() >= period_ends)
	{
		int64		larger = Min(least_capacity - GROWTH_MARGINS * margin, Min(size + step, resting));

		/* The machine must have the memory too, or resize.c would refuse. */
		if (larger > size)
		{
			int64		room = MemoryRoom() / BLCKSZ - BufferSizes->untouched;

			larger = Min(larger, BufferSizes->in_service + room);
		}

		/* A crumb is not worth a change of size, unless it is the last. */
		if (larger > size && (larger == resting || larger - size >= step / 4))
			grow(size, larger);
		begin_period(capacity);
	}
	return capacity - margin - Min(BufferSizeConfigured(), BufferGuard->allowed);
}

/*
 * The duty of the guard.  It must come before that of resizing in each round, so
 * that a larger setting gets no memory without its consent.
 */
long
BufferGuardStep(WritebackContext *wb_context)
{
	static int64 next_look = 0;
	static int64 last_capacity = 0;
	static int	configured = 0;
	int			in_memory = BufferSizes->in_service - BufferSizeUntouched();
	int			allowed = BufferGuard->allowed;
	long		delay = DUTY_NEXT_CYCLE;
	MemoryLimit memory;

	/* Without a limit, we only have to notice if one is set. */
	if (DutyClock() < next_look && configured == BufferSizeConfigured())
		return DUTY_NEXT_CYCLE;
	configured = BufferSizeConfigured();

	memory = read_limit();
	if (bufscale_memory_guard)
		INJECTION_POINT("buffer-guard-limit", &memory);
	pg_atomic_write_u64(&BufferGuard->limit, memory.limit);

	if (memory.limit == PG_INT64_MAX)
	{
		if (allowed < configured)
			grow(allowed, configured);
		next_look = DutyClock() + MAX_INTERVAL_MS;
	}
	else
	{
		int64		capacity = in_memory + memory.left / BLCKSZ;
		int64		slack = decide(memory, capacity);
		bool		falling = last_capacity - capacity > margin_of(memory.limit) / 16;

		delay = Min(slack * BLCKSZ / FASTEST_GROWTH, MAX_INTERVAL_MS);
		delay = Max(delay, falling ? ALERT_INTERVAL_MS : MIN_INTERVAL_MS);
		last_capacity = capacity;
	}

	if (BufferGuard->allowed != allowed)
		SetLatch(MyLatch);
	return delay;
}

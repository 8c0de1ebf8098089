/*-------------------------------------------------------------------------
 *
 * block_memory.c
 *	  Gives back the memory of retired buffers, and takes it again.
 *
 * The kernel deals in whole memory pages, which may hold part of a block or many
 * blocks.  Three rules keep processes away from memory that is not there:
 *
 * ONLY RETIRED: a memory page is released only if it holds nothing but blocks of
 * retired buffers.  Where a touch could fail, BufferMemoryCommit() comes before one of
 * them is put back in service.  So a process can use any buffer that it has pinned.
 *
 * PEEKS ARE ANNOUNCED: fetching ahead and the NUMA views "peek" at blocks that
 * they have not pinned.  A peek at released memory would bring in an ordinary
 * page, which does no harm.  But on reserved huge pages it would raise SIGBUS if
 * none is free.  There, a process
 *
 * 1. writes the buffer's number into a slot of its own,
 * 2. checks that the buffer is active, and only if so reads the block,
 * 3. clears the slot.
 *
 * Before a buffer is retired, the background writer
 *
 * a. makes it inactive,
 * b. lets BUFFER_PEEK_GRACE_MS pass,
 * c. waits until it has seen no inactive buffer in any slot.
 *
 * A CPU may let the load of step 2 overtake the store of step 1.  A barrier there
 * would be paid for each row of a scan, so step b stands in for it: a store
 * becomes visible within microseconds, and at once if its process loses the CPU.
 * So a peek that saw the buffer active before step a has ended, or shows in step
 * c, however long its process is held up.
 *
 * ONLY ACTIVE IS DUMPED: a core dump reads all of the segment, and so would commit
 * the whole ceiling.  Only a process itself can exclude memory from its dump.  The
 * postmaster, which never looks at a block, excludes them all.  Each child includes
 * the active ones when it starts, and follows a change of size when it next
 * processes interrupts, by way of a ProcSignal barrier that nobody waits for.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/resize/block_memory.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/bufscale_huge.h"
#include "storage/bufscale_machine.h"
#include "storage/bufscale_modules.h"
#include "storage/bufscale_registry.h"
#include "storage/bufscale_resize_internal.h"
#include "storage/pg_shmem.h"
#include "storage/proc.h"
#include "storage/shmem.h"
#include "utils/injection_point.h"

#define NUM_SLOTS	(MaxBackends + NUM_AUXILIARY_PROCS)

static Size page_size;
static bool release_has_failed = false;

bool
BufferMemoryIsReserved(void)
{
	return huge_pages_status == HUGE_PAGES_ON;
}

/* The size of the memory pages that the blocks lie on */
Size
BufferMemoryPageSize(void)
{
	return page_size;
}

/*
 * Include a range of buffers in this process's core dump, or exclude it.  The
 * kernel splits the mapping at both ends, which must not cut a huge page.  So the
 * blocks at either end of the pool are always included.  Where inactive buffers
 * begin there is no huge page, but the background writer must be able to make one
 * there later.
 */
static void
set_dumped(int from, int to, bool dumped)
{
	Size		huge = Max(BufferHugeCollapseSize, page_size);
	Size		unit = AmBackgroundWriterProcess() ? huge : page_size;
	uintptr_t	start = Max(TYPEALIGN_DOWN(unit, BufferBlockAddress(from)),
							TYPEALIGN(huge, BufferBlockAddress(0)));
	uintptr_t	end = Min(TYPEALIGN(unit, BufferBlockAddress(to)),
						  TYPEALIGN_DOWN(huge, BufferBlockAddress(NBuffers)));

	/* A dump skips reserved huge pages that are not there. */
	if (start < end && !BufferMemoryIsReserved())
		MemorySystemSetDumped((char *) start, end - start, dumped);
}

/*
 * Make this process's core dump follow the size; see ONLY ACTIVE IS DUMPED.  If
 * the size changes meanwhile, another barrier brings us here again.
 */
void
BufferMemoryDumpActive(void)
{
	bool		whole = BufferPoolActiveSize() == NBuffers;

	set_dumped(0, NBuffers, whole);
	for (int i = 0; !whole && i < BufferPartitions->count; i++)
	{
		const BufferPartition *part = GetBufferPartition(i);

		set_dumped(part->first, part->first + part->active, true);
	}
}

Size
BufferMemoryShmemSize(void)
{
	return CACHELINEALIGN(mul_size(NUM_SLOTS, sizeof(BufferPeekSlot)));
}

void
BufferMemoryShmemInit(void)
{
	bool		found;

	/* New shared memory is zero, which means that nobody is peeking. */
	BufferPeekSlots = ShmemInitStruct("Buffer Peek Slots", BufferMemoryShmemSize(), &found);

	/* Builds with assertions always announce, so that their tests cover it. */
#ifndef USE_ASSERT_CHECKING
	if (!BufferMemoryIsReserved())
		BufferPeekSlots = NULL;
#endif

	MemorySystemInit();

	/* On Windows, GetHugePageSize() gives zero. */
	if (BufferMemoryIsReserved())
		GetHugePageSize(&page_size, NULL);
	if (!BufferMemoryIsReserved() || page_size == 0)
		page_size = MemorySystemPageSize();

	set_dumped(0, NBuffers, false);
}

/*
 * Step c: is it true that no process is peeking at an inactive buffer?
 */
bool
BufferMemoryPeeksAreOver(void)
{
	for (int i = 0; BufferPeekSlots != NULL && i < NUM_SLOTS; i++)
	{
		Buffer		buffer = BufferPeekSlots[i].buffer;

		if (buffer != InvalidBuffer && !BufferIsActive(buffer - 1))
			return false;
	}
	return true;
}

/*
 * Commit the memory pages that overlap a range of the blocks.  The caller means
 * to go on until it has so many more bytes, and we refuse at once if those would
 * starve the machine.  Returns NULL, or what went wrong.
 */
const char *
BufferMemoryCommit(char *start, char *end, int64 wanted)
{
	static char problem[128];
	int64		spare = BufferMemoryIsReserved() ? PG_INT64_MAX : MemoryRoom();
	int			error;

	if (wanted > spare)
	{
		snprintf(problem, sizeof(problem), _("It needs %lld MB more, and the system can spare %lld MB."),
				 (long long) (wanted >> 20), (long long) (spare >> 20));
		return problem;
	}

	start = (char *) TYPEALIGN_DOWN(page_size, start);
	if (IS_INJECTION_POINT_ATTACHED("buffer-commit-no-memory"))
		error = ENOMEM;
	else
		error = MemorySystemCommit(start, TYPEALIGN(page_size, end - start));

	/* Where we cannot commit, we have released only what a touch brings back. */
	if (error == 0 || error == ENOSYS)
		return NULL;
	if (error == ENOMEM && BufferMemoryIsReserved())
		return _("No huge page is free.");
	snprintf(problem, sizeof(problem), _("The kernel refused the memory: %s."), strerror(error));
	return problem;
}

/* See ONLY RETIRED. */
static bool
may_release(char *page)
{
	int64		from = page - BufferBlocks;
	int64		to = from + page_size;

	if (from < 0 || to > NBuffers * (int64) BLCKSZ)
		return false;
	for (int64 id = from / BLCKSZ; id * BLCKSZ < to; id++)
	{
		if (!BufferIsRetired(id))
			return false;
	}
	return true;
}

static void
release_pages(char *start, Size size)
{
	int			error;

	/*
	 * A huge page that was never used stays reserved for us unless we take it
	 * first.  This also finds out whether we could safely get it back.
	 */
	if (BufferMemoryIsReserved() && MemorySystemCommit(start, size) == ENOSYS)
		error = ENOSYS;
	else
		error = MemorySystemRelease(start, size);

	if (error != 0 && !release_has_failed)
	{
		release_has_failed = true;
		errno = error;
		ereport(WARNING,
				errmsg("could not give the memory of unused shared buffers back to the system: %m"));
	}
}

/*
 * Of the memory pages that overlap a range of the blocks, release those that
 * nobody needs.
 */
void
BufferMemoryRelease(char *start, char *end)
{
	char	   *page = (char *) TYPEALIGN_DOWN(page_size, start);

	while (page < end)
	{
		char	   *run = page;

		while (page < end && may_release(page))
			page += page_size;
		if (page > run)
			release_pages(run, page - run);
		page += page_size;
	}
}

bool
BufferMemoryReleaseHasFailed(void)
{
	return release_has_failed;
}

/*-------------------------------------------------------------------------
 *
 * page_copies.c
 *	  Lets a scan look at a page that it has not come to yet.
 *
 * To learn which pages come next, we may need the contents of another, such as the
 * parent of some leaves.  ReadBuffer() would count a use, and might evict a page
 * for it.  So we make a private copy: from the pool if the page is there, and else
 * from its file.  The pool is left as it was.
 *
 * A WHOLE VERSION: a copy may be out of date at once, but it is never half of one
 * version and half of another.  So its items can be given to a comparator.  In the
 * pool, the content lock sees to that.  A file has no lock, and checksums may be
 * off.  But only a page that is in the pool is ever written, and it cannot leave
 * before the write has ended.  So a writer
 *
 * a. advances a counter that the page's number leads to, and
 * b. writes the page,
 *
 * and we
 *
 * 1. read that counter,
 * 2. see that the page is not in the pool,
 * 3. read it from the file, and
 * 4. give up if the counter has changed.
 *
 * A write that took step a before step 1 had ended by step 2.  Any other write that
 * overlaps step 3 shows in step 4.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/readahead/page_copies.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "storage/buf_internals.h"
#include "storage/bufscale_modules.h"
#include "storage/bufscale_readahead_internal.h"
#include "storage/shmem.h"
#include "utils/injection_point.h"
#include "utils/wait_event.h"

/* With this many, the write of another page seldom makes us give up. */
#define NUM_WRITE_COUNTERS	4096

static pg_atomic_uint32 *write_counters;

Size
ReadAheadCopyShmemSize(void)
{
	return NUM_WRITE_COUNTERS * sizeof(pg_atomic_uint32);
}

void
ReadAheadCopyShmemInit(void)
{
	bool		found;

	write_counters = ShmemInitStruct("Read Ahead Write Counters",
									 ReadAheadCopyShmemSize(), &found);
	for (int i = 0; !found && i < NUM_WRITE_COUNTERS; i++)
		pg_atomic_init_u32(&write_counters[i], 0);
}

static inline pg_atomic_uint32 *
write_counter(const RelFileLocator *locator, BlockNumber block)
{
	return &write_counters[(murmurhash32(locator->relNumber) + block) % NUM_WRITE_COUNTERS];
}

/*
 * Step a.  The caller has the page pinned.  The addition is a full barrier, whose
 * partners follow steps 1 and 3.
 */
void
ReadAheadBeforeWrite(const RelFileLocator *locator, BlockNumber block)
{
	pg_atomic_fetch_add_u32(write_counter(locator, block), 1);
}

/* We do not wait for a lock, or for a read that somebody else has begun. */
static bool
copy_from_pool(Relation rel, BlockNumber block, Buffer buffer, Page copy)
{
	LWLock	   *lock = BufferDescriptorGetContentLock(GetBufferDescriptor(buffer - 1));
	bool		locked;

	if (!PinBufferQuietly(buffer, rel, block))
		return false;
	if ((locked = LWLockConditionalAcquire(lock, LW_SHARED)))
	{
		memcpy(copy, BufferGetPage(buffer), BLCKSZ);
		LWLockRelease(lock);
	}
	ReleaseBuffer(buffer);
	return locked;
}

static bool
copy_from_file(Relation rel, BlockNumber block, Page copy)
{
	off_t		offset;
	File		file = ReadAheadFindFile(rel, block, &offset);
	int			fd = file < 0 ? -1 : FileGetRawDesc(file);
	ssize_t		result;

	if (fd < 0)
		return false;

	pgstat_report_wait_start(WAIT_EVENT_DATA_FILE_PREFETCH);
	result = ReadAheadReadPage(&rel->rd_locator, fd, copy, offset);
	pgstat_report_wait_end();
	return result == BLCKSZ;
}

/*
 * Copy a page of the main fork, and return false if there is no good copy to be
 * had.  This may wait for the disk, so give the hints for all pages first.
 */
bool
ReadAheadCopyPage(Relation rel, BlockNumber block, Page copy)
{
	pg_atomic_uint32 *counter = write_counter(&rel->rd_locator, block);
	uint32		writes;
	Buffer		buffer;

	/* Steps 1 and 2 */
	writes = pg_atomic_read_u32(counter);
	pg_read_barrier();
	buffer = ReadAheadFindBuffer(rel, MAIN_FORKNUM, block);

	if (BufferIsValid(buffer))
		return copy_from_pool(rel, block, buffer, copy) && !PageIsNew(copy);

	INJECTION_POINT("read-ahead-before-copy", NULL);

	/* Steps 3 and 4 */
	if (!copy_from_file(rel, block, copy))
		return false;
	pg_read_barrier();
	if (pg_atomic_read_u32(counter) != writes)
		return false;

	return !PageIsNew(copy) && PageIsVerified(copy, block, 0, NULL);
}

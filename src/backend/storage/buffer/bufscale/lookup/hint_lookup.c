/*-------------------------------------------------------------------------
 *
 * hint_lookup.c
 *	  Finding and pinning a page without its mapping lock.
 *
 * The table in buf_table.c stays exact, and under its locks.  In front of it
 * we keep a table of hints (buf_hints.h).  A reader, in PinBufferByHint():
 *
 * 1. gets a buffer id from the hints;
 * 2. compares that buffer's tag with its own, with no lock;
 * 3. pins the buffer, unless it is not valid or its header is locked;
 * 4. compares the tags again, and unpins if they differ.
 *
 * If any step fails, the reader takes the mapping lock.  Steps 1 and 2 may see
 * anything, even half of a tag: they only make it likely that step 4 succeeds.
 * The result is right because of these rules:
 *
 * PINNED TAGS STAY: a valid buffer loses its tag only under its header lock,
 * to a process that saw there no pin but its own.  Step 3 fails while that
 * lock is held, so it is ordered before the check, which then fails, or after
 * the unlock, which has cleared BM_VALID.
 *
 * TAG BEFORE VALID: a buffer gets its tag before the write barrier in
 * UnlockBufHdr(), and becomes valid later.  The compare-and-swap of step 3,
 * which saw BM_VALID, is a full barrier.  So on weakly ordered CPUs too, step
 * 4 sees the tag of the page that was pinned, and the caller sees its
 * contents.
 * A move stores the contents and the tag before one such barrier, and sets
 * BM_VALID after it.
 *
 * VALID IS MAPPED: a page is in the exact table from before its buffer gets
 * the tag until after it has lost it.  So a valid buffer with the right tag is
 * the one that the exact table would name.  An entry there may briefly outlive
 * the tag, so that a buffer has two, but we never look at entries.
 *
 * ONLY VALID: between steps 2 and 3 the buffer can be evicted and filled with
 * another page, and the state word need not show it.  The reader then holds a
 * stray pin until step 4, and leaves one use counted.  On a valid buffer that
 * is harmless: any process may pin a valid page that it has no lock on, as the
 * checkpointer does, so all code has to put up with foreign pins.  On another
 * buffer it is not: the taker of a victim counts on having the only pin.
 *
 * BRIEF STRAYS: no interrupt is processed between steps 3 and 4, or a standby
 * could cancel a query for a pin on a page that it never wanted.  The pin is
 * dropped by UnpinBuffer(), which wakes a waiter for a cleanup lock.
 *
 * A hint is added when a page is entered and removed when it is deleted.  One
 * that was lost, to a full bucket, a race or the deletion of a look-alike,
 * comes back at the next locked hit.  A page's hint is added, restored and
 * removed under its mapping lock, so no hint outlives its page.
 *
 * A process keeps no cache of its last pages in front of the hints.  That gains
 * a few percent at most, as does inlining the search of its private pins.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/lookup/hint_lookup.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/bufscale_lookup.h"
#include "storage/bufscale_modules.h"
#include "storage/bufscale_numa.h"
#include "utils/memutils.h"

/*
 * GUC variable.  Hints are added and removed regardless, so processes need not
 * agree on it.
 */
bool		bufscale_lockfree_lookup = true;

/* GUC variable, which governs the code in prefetch/ too */
bool		bufscale_prefetch = true;

BufferHints BufferLookupHints;
HTAB	   *BufferLookupTable = NULL;

int			BufferLookupRecent[BUFFER_LOOKUP_RECENT];

Size
BufferLookupShmemSize(void)
{
	return CACHELINEALIGN(BufferHintsSize(NBuffers));
}

void
BufferLookupShmemInit(void)
{
	bool		found;
	void	   *space = ShmemInitStruct("Buffer Lookup Hints",
										BufferHintsSize(NBuffers), &found);

	BufferNumaInterleave(space, BufferHintsSize(NBuffers));
	BufferHintsAttach(&BufferLookupHints, space, NBuffers);

	/* New shared memory is zero, which is an empty table. */
	Assert(found || pg_memory_is_all_zeros(space, BufferHintsSize(NBuffers)));
}

/*
 * BufTableInsert() has entered a page.
 */
void
BufferLookupEntered(uint32 hashcode, int buf_id)
{
	Assert(buf_id < NBuffers);
	(void) BufferHintsInsert(&BufferLookupHints, hashcode, buf_id);
}

/*
 * BufTableDelete() is about to delete a page.
 */
void
BufferLookupRemoved(uint32 hashcode)
{
	INJECTION_POINT("buffer-lookup-before-delete", NULL);
	BufferHintsDelete(&BufferLookupHints, hashcode);
}

/*
 * BufTableLookup() has found a page.  This writes nothing unless its hint is
 * missing.
 */
void
BufferLookupFound(uint32 hashcode, int buf_id)
{
	if (bufscale_lockfree_lookup)
		(void) BufferHintsInsert(&BufferLookupHints, hashcode, buf_id);
}

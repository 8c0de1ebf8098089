/*-------------------------------------------------------------------------
 *
 * moves.c
 *	  Moves a page from one buffer to another.
 *
 * To those who look a page up, a move is like an eviction followed at once by a
 * read.  It differs from those in two ways: the page may be dirty, and the mover
 * has no lock on the relation.  These rules make it safe:
 *
 * NOBODY IS LOOKING: the page leaves its buffer as an evicted one does, under
 * the exclusive mapping lock, and only if the header shows no pin but ours.
 * Whoever uses a page, locks it or does I/O on it has a pin.  From then on the
 * old buffer is not valid, so nobody can pin it by a hint, and the others wait
 * for the mapping lock.  So the page cannot change while we copy it.
 *
 * NO PASS IS UNDER WAY: dropping, flushing and the start of a checkpoint go over
 * the pool in "passes", which must find every page that they are after.  A page
 * that moved from before a pass to behind it would be missed.  So each pass
 * holds the "move lock" in share mode, and a move holds it exclusively.  A mover
 * never waits for that lock, and while it has it waits only for a mapping lock,
 * whose holders begin no pass.  So the lock cannot be part of a deadlock.
 *
 * NO CHECKPOINT IS WAITING: after its pass, a checkpoint remembers the pages
 * that it has to write by their buffers, which it has marked with
 * BM_CHECKPOINT_NEEDED.  Such a page does not move until it has been written.
 *
 * NOTHING CAN FAIL: from the moment that the page leaves one buffer until it is
 * in the other, we allocate nothing and do no I/O.  Its entry in the exact table
 * is changed in place.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/lookup/moves.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/bufscale_lookup.h"
#include "storage/shmem.h"

static LWLock *move_lock = NULL;

Size
BufferMoveShmemSize(void)
{
	return sizeof(LWLockPadded);
}

void
BufferMoveShmemInit(void)
{
	bool		found;

	move_lock = ShmemInitStruct("Buffer Move Lock", BufferMoveShmemSize(), &found);
	if (!found)
		LWLockInitialize(move_lock, LWTRANCHE_BUFFER_EVICT);
}

/*
 * Keep all pages in their buffers until BufferMovesAllow(), or until an error.
 * Pages can still be evicted.
 */
void
BufferMovesForbid(void)
{
	LWLockAcquire(move_lock, LW_SHARED);
}

void
BufferMovesAllow(void)
{
	LWLockRelease(move_lock);
}

/*
 * Is a pass under way, so that a move would fail?  The answer may be out of date
 * at once.
 */
bool
BufferMovesAreForbidden(void)
{
	if (!LWLockConditionalAcquire(move_lock, LW_EXCLUSIVE))
		return true;
	LWLockRelease(move_lock);
	return false;
}

/* Do the move, or return false.  The caller holds both LWLocks. */
static bool
move_locked(BufferDesc *from, BufferDesc *to, uint32 hashcode,
			void (*leaving) (BufferDesc *buf))
{
	const uint32 page_bits = (BUF_FLAG_MASK & ~BM_LOCKED) | BUF_USAGECOUNT_MASK;
	BufferTag	tag = from->tag;
	uint32		from_state = LockBufHdr(from);
	uint32		to_state;

	if (BUF_STATE_GET_REFCOUNT(from_state) != 1 ||
		(from_state & (BM_VALID | BM_CHECKPOINT_NEEDED)) != BM_VALID)
	{
		UnlockBufHdr(from, from_state);
		return false;
	}
	Assert(!(from_state & BM_IO_IN_PROGRESS));

	/* Were anything to fail after all, recovery would bring the page back. */
	START_CRIT_SECTION();

	ClearBufferTag(&from->tag);
	leaving(from);
	UnlockBufHdr(from, from_state & ~page_bits);

	memcpy(BufferGetBlock(BufferDescriptorGetBuffer(to)),
		   BufferGetBlock(BufferDescriptorGetBuffer(from)), BLCKSZ);
	BufTableMove(&tag, hashcode, to->buf_id);

	/* The barrier of the unlock pairs with a pin by hint; TAG BEFORE VALID. */
	to_state = LockBufHdr(to);
	Assert(BUF_STATE_GET_REFCOUNT(to_state) == 1 && !(to_state & BM_TAG_VALID));
	to->tag = tag;
	UnlockBufHdr(to, (to_state & ~page_bits) |
				 (from_state & page_bits & ~BM_PIN_COUNT_WAITER));

	END_CRIT_SECTION();
	return true;
}

/*
 * Move a page, with its usage count and whether it is dirty, to an empty buffer.
 * The caller has pinned both buffers, once each.  We call leaving() for the old
 * one as the page leaves it, under its header lock.
 *
 * Returns false, having changed nothing, if the page cannot move just now.
 */
bool
BufferMovePage(BufferDesc *from, BufferDesc *to, void (*leaving) (BufferDesc *buf))
{
	uint32		hashcode = BufTableHashCode(&from->tag);
	LWLock	   *mapping_lock = BufMappingPartitionLock(hashcode);
	volatile char *block = BufferGetBlock(BufferDescriptorGetBuffer(to));
	bool		moved;

	/* If the buffer was never used, take its page faults under no lock. */
	block[0] = block[BLCKSZ - 1] = 0;

	INJECTION_POINT("buffer-move-before-lock", NULL);

	if (!LWLockConditionalAcquire(move_lock, LW_EXCLUSIVE))
		return false;
	LWLockAcquire(mapping_lock, LW_EXCLUSIVE);
	moved = move_locked(from, to, hashcode, leaving);
	LWLockRelease(mapping_lock);
	LWLockRelease(move_lock);

	return moved;
}

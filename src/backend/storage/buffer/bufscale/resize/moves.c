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
 * NO PASS IS UNDER WAY: a page that moved from before a pass to behind it would be
 * missed.  So a move holds the move lock of lookup/passes.c.  While it has that, it
 * waits only for a mapping lock, whose holders begin no pass.
 *
 * NO CHECKPOINT IS WAITING: after its pass, a checkpoint remembers the pages
 * that it has to write by their buffers, which it has flagged with
 * BM_CHECKPOINT_NEEDED.  Such a page does not move until it has been written.
 *
 * NOTHING CAN FAIL: from the moment that the page leaves one buffer until it is
 * in the other, we allocate nothing and do no I/O.  Its entry in the exact table
 * is changed in place.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/resize/moves.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/bufscale_keep.h"
#include "storage/bufscale_lookup.h"
#include "storage/bufscale_policy.h"
#include "storage/bufscale_resize_internal.h"
#include "utils/injection_point.h"

/* Do the move, or return false.  The caller holds both LWLocks. */
static bool
move_locked(BufferDesc *from, BufferDesc *to, uint32 hashcode)
{
	const uint32 page_bits = (BUF_FLAG_MASK & ~BM_LOCKED) | BUF_USAGECOUNT_MASK;
	BufferTag	tag = from->tag;
	uint32		from_state = LockBufHdr(from);
	uint32		to_state;

	Assert(LWLockHeldByMeInMode(BufMappingPartitionLock(hashcode), LW_EXCLUSIVE));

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
	BufferKeepForget(from);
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
 * Move a page to an empty buffer.  It stays dirty or kept if it was, and the
 * policies remember it.  The caller has pinned both buffers, once each.
 *
 * Returns false, having changed nothing, if the page cannot move just now.
 */
bool
BufferMovePage(BufferDesc *from, BufferDesc *to)
{
	uint32		hashcode = BufTableHashCode(&from->tag);
	LWLock	   *mapping_lock = BufMappingPartitionLock(hashcode);
	volatile char *block = BufferGetBlock(BufferDescriptorGetBuffer(to));
	bool		moved;

	/* If the buffer was never used, take its page faults under no lock. */
	block[0] = block[BLCKSZ - 1] = 0;

	INJECTION_POINT("buffer-move-before-lock", NULL);

	if (!BufferPassesTryExclude())
		return false;
	LWLockAcquire(mapping_lock, LW_EXCLUSIVE);
	moved = move_locked(from, to, hashcode);
	LWLockRelease(mapping_lock);
	BufferPassesAdmit();
	if (!moved)
		return false;

	if (BufferKeep->active)
		BufferKeepPageCameIn(to);
	BufferPoliciesPageMoved(from->buf_id, to->buf_id);
	return true;
}

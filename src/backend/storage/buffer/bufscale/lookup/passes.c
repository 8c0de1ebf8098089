/*-------------------------------------------------------------------------
 *
 * passes.c
 *	  Keeps pages in their buffers while somebody goes over the pool.
 *
 * Dropping, flushing and the start of a checkpoint go over the pool in "passes",
 * which must find every page that they are after.  So a pass holds the "move lock" in
 * share mode, and whoever moves a page to another buffer holds it exclusively.  A
 * mover never waits for it.  Pages can still be evicted during a pass.
 *
 * Nobody takes the lock by hand for a pass.  Both kinds of loop do it: that of
 * foreach_in_pass(), and that of BufferRelScanNext() if the scan has the flag
 * RELSCAN_NO_LOADERS.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/lookup/passes.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/bufscale_lookup.h"
#include "storage/bufscale_modules.h"
#include "storage/shmem.h"

static LWLock *move_lock = NULL;

Size
BufferPassShmemSize(void)
{
	return sizeof(LWLockPadded);
}

void
BufferPassShmemInit(void)
{
	bool		found;

	move_lock = ShmemInitStruct("Buffer Move Lock", BufferPassShmemSize(), &found);
	if (!found)
		LWLockInitialize(move_lock, LWTRANCHE_BUFFER_MOVE);
}

void
BufferPassBegin(void)
{
	/* This also catches an earlier loop that was left before its end. */
	Assert(!LWLockHeldByMe(move_lock));

	LWLockAcquire(move_lock, LW_SHARED);
}

/* Returns false, so that it can stand in the condition of a loop. */
bool
BufferPassEnd(void)
{
	Assert(LWLockHeldByMeInMode(move_lock, LW_SHARED));

	LWLockRelease(move_lock);
	return false;
}

/*
 * Unless a pass is under way, keep any from beginning, and return true.
 */
bool
BufferPassesTryExclude(void)
{
	return LWLockConditionalAcquire(move_lock, LW_EXCLUSIVE);
}

void
BufferPassesAdmit(void)
{
	Assert(LWLockHeldByMeInMode(move_lock, LW_EXCLUSIVE));

	LWLockRelease(move_lock);
}

/*-------------------------------------------------------------------------
 *
 * test_hotpage.c
 *	  Functions for tests of hot pages.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/test/modules/test_bufscale/test_hotpage.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/relation.h"
#include "fmgr.h"
#include "storage/bufscale_hotpage.h"
#include "test_bufscale.h"
#include "utils/builtins.h"
#include "utils/injection_point.h"

/* Hit a page so many times, taking every hit as a sample.  Returns its buffer. */
PG_FUNCTION_INFO_V1(test_bufscale_sample);
Datum
test_bufscale_sample(PG_FUNCTION_ARGS)
{
	Relation	rel = relation_open(PG_GETARG_OID(0), AccessShareLock);
	Buffer		buffer = ReadBuffer(rel, PG_GETARG_INT32(1));

	for (int i = 0; i < PG_GETARG_INT32(2); i++)
		HotPageReport(GetBufferDescriptor(buffer - 1));
	ReleaseBuffer(buffer);
	relation_close(rel, NoLock);
	PG_RETURN_INT32(buffer);
}

/* Keep this session from sampling its hits, so that it marks nothing unasked. */
PG_FUNCTION_INFO_V1(test_bufscale_stop_sampling);
Datum
test_bufscale_stop_sampling(PG_FUNCTION_ARGS)
{
	HotPageHitsToSkip = PG_INT32_MAX;
	PG_RETURN_VOID();
}

/* Describe a buffer's mark and its counted holds. */
PG_FUNCTION_INFO_V1(test_bufscale_holds);
Datum
test_bufscale_holds(PG_FUNCTION_ARGS)
{
	BufferDesc *buf = GetBufferDescriptor(buf_id_of(PG_GETARG_INT32(0)));
	uint32		state = pg_atomic_read_u32(&buf->state);
	uint32		lock = pg_atomic_read_u32(&buf->content_lock.state);

	PG_RETURN_TEXT_P(cstring_to_text(psprintf("%s%u pins, %u sharers",
											  HotPageIsMarked(buf) ? "marked, " : "",
											  BUF_STATE_GET_REFCOUNT(state),
											  lock & MAX_BACKENDS)));
}

static bool
acquire(Buffer buffer, LWLock *lock, const char *how)
{
	if (strcmp(how, "share") == 0 || strcmp(how, "disowned") == 0)
	{
		uint32		holdoff = InterruptHoldoffCount;

		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		return LWLockHeldByMeInMode(lock, LW_SHARED) && InterruptHoldoffCount == holdoff + 1;
	}
	if (strcmp(how, "share thrice") == 0)
		return LWLockAcquire(lock, LW_SHARED) && LWLockAcquire(lock, LW_SHARED) &&
			LWLockConditionalAcquire(lock, LW_SHARED);
	if (strcmp(how, "exclusive") == 0)
		return LWLockAcquire(lock, LW_EXCLUSIVE);
	if (strcmp(how, "conditional") == 0)
		return LWLockConditionalAcquire(lock, LW_EXCLUSIVE);
	if (strcmp(how, "or wait") == 0)
		return LWLockAcquireOrWait(lock, LW_EXCLUSIVE);
	if (strcmp(how, "critical") == 0)
	{
		START_CRIT_SECTION();
		LWLockAcquire(lock, LW_EXCLUSIVE);
		END_CRIT_SECTION();
		return true;
	}
	if (strcmp(how, "cleanup") == 0)
	{
		LockBufferForCleanup(buffer);
		return true;
	}
	if (strcmp(how, "conditional cleanup") == 0)
		return ConditionalLockBufferForCleanup(buffer);
	if (strcmp(how, "cleanup ok") == 0)
		return ConditionalLockBuffer(buffer) && IsBufferCleanupOK(buffer);
	if (strcmp(how, "pin") != 0)
		elog(ERROR, "unknown way to hold a page: %s", how);
	return true;
}

/*
 * Pin a page and lock it in some way, across an injection point.  Returns what
 * the locking function returned.
 */
PG_FUNCTION_INFO_V1(test_bufscale_hold);
Datum
test_bufscale_hold(PG_FUNCTION_ARGS)
{
	Relation	rel = relation_open(PG_GETARG_OID(0), AccessShareLock);
	const char *how = PG_GETARG_CSTRING(2);
	Buffer		buffer = ReadBuffer(rel, PG_GETARG_INT32(1));
	LWLock	   *lock = BufferDescriptorGetContentLock(GetBufferDescriptor(buffer - 1));
	bool		result = acquire(buffer, lock, how);

	if (BufferGetBlockNumber(buffer) != PG_GETARG_INT32(1))
		elog(ERROR, "got the wrong page");

	if (strcmp(how, "disowned") == 0)
		LWLockDisown(lock);

	INJECTION_POINT(PG_GETARG_CSTRING(3), NULL);

	if (strcmp(how, "disowned") == 0)
		LWLockReleaseDisowned(lock, LW_SHARED);
	while (LWLockHeldByMe(lock))
		LWLockRelease(lock);
	ReleaseBuffer(buffer);
	relation_close(rel, NoLock);
	PG_RETURN_BOOL(result);
}

/* Hit a page so many times, and give it a new LSN after every few if asked to. */
PG_FUNCTION_INFO_V1(test_bufscale_hammer);
Datum
test_bufscale_hammer(PG_FUNCTION_ARGS)
{
	Relation	rel = relation_open(PG_GETARG_OID(0), AccessShareLock);
	int			write_every = PG_GETARG_INT32(3);
	Buffer		buffer = InvalidBuffer;

	HotPageHitsToSkip = 0;
	for (int i = 1; i <= PG_GETARG_INT32(2); i++)
	{
		bool		write = write_every > 0 && i % write_every == 0;

		buffer = ReadBuffer(rel, PG_GETARG_INT32(1));
		LockBuffer(buffer, write ? BUFFER_LOCK_EXCLUSIVE : BUFFER_LOCK_SHARE);
		if (write && PG_GETARG_BOOL(4))
			PageSetLSN(BufferGetPage(buffer), PageGetLSN(BufferGetPage(buffer)) + 8);
		UnlockReleaseBuffer(buffer);
	}
	relation_close(rel, NoLock);
	PG_RETURN_INT32(buffer);
}

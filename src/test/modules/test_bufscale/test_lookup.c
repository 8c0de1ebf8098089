/*-------------------------------------------------------------------------
 *
 * test_lookup.c
 *	  Functions for tests of looking pages up.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/test/modules/test_bufscale/test_lookup.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/relation.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/aio.h"
#include "storage/bufscale_lookup.h"
#include "utils/rel.h"

/* Hold every mapping lock exclusively, across an injection point. */
PG_FUNCTION_INFO_V1(test_bufscale_hold_mapping_locks);
Datum
test_bufscale_hold_mapping_locks(PG_FUNCTION_ARGS)
{
	for (int i = 0; i < NUM_BUFFER_PARTITIONS; i++)
		LWLockAcquire(BufMappingPartitionLockByIndex(i), LW_EXCLUSIVE);
	INJECTION_POINT("test-bufscale-mapping-locks-held", NULL);
	LWLockReleaseAll();
	PG_RETURN_VOID();
}

/* Returns the buffer in which PrefetchBuffer() sees a page, or 0. */
PG_FUNCTION_INFO_V1(test_bufscale_prefetch);
Datum
test_bufscale_prefetch(PG_FUNCTION_ARGS)
{
	Relation	rel = relation_open(PG_GETARG_OID(0), AccessShareLock);
	PrefetchBufferResult result = PrefetchBuffer(rel, MAIN_FORKNUM, PG_GETARG_INT32(1));

	relation_close(rel, NoLock);
	PG_RETURN_INT32(result.recent_buffer);
}

static uint32
page_hash(Oid relid, BlockNumber block)
{
	Relation	rel = relation_open(relid, AccessShareLock);
	BufferTag	tag;

	InitBufferTag(&tag, &rel->rd_locator, MAIN_FORKNUM, block);
	relation_close(rel, NoLock);
	return BufTableHashCode(&tag);
}

/* Replace the hints for a page with count others, true or not. */
PG_FUNCTION_INFO_V1(test_bufscale_set_hints);
Datum
test_bufscale_set_hints(PG_FUNCTION_ARGS)
{
	uint32		hashcode = page_hash(PG_GETARG_OID(0), PG_GETARG_INT32(1));
	uint32		first_id = PG_GETARG_INT32(2) - 1;

	BufferHintsDelete(&BufferLookupHints, hashcode);
	for (int i = 0; i < PG_GETARG_INT32(3); i++)
		(void) BufferHintsInsert(&BufferLookupHints, hashcode, (first_id + i) % NBuffers);
	PG_RETURN_VOID();
}

/* Does a hint for the page name this buffer? */
PG_FUNCTION_INFO_V1(test_bufscale_has_hint);
Datum
test_bufscale_has_hint(PG_FUNCTION_ARGS)
{
	uint32		hashcode = page_hash(PG_GETARG_OID(0), PG_GETARG_INT32(1));
	BufferHintSearch search = BufferHintsSearch(&BufferLookupHints, hashcode);
	int			buf_id;

	while ((buf_id = BufferHintsNext(&BufferLookupHints, &search)) >= 0)
	{
		if (buf_id + 1 == PG_GETARG_INT32(2))
			PG_RETURN_BOOL(true);
	}
	PG_RETURN_BOOL(false);
}

/*
 * Ask for a page that we have pinned but not yet read.  Returns whether the
 * second request left it valid.
 */
PG_FUNCTION_INFO_V1(test_bufscale_read_twice);
Datum
test_bufscale_read_twice(PG_FUNCTION_ARGS)
{
	Relation	rel = relation_open(PG_GETARG_OID(0), AccessShareLock);
	BlockNumber block = PG_GETARG_INT32(1);
	ReadBuffersOperation operation = {
		.rel = rel,
		.smgr = RelationGetSmgr(rel),
		.persistence = rel->rd_rel->relpersistence,
		.forknum = MAIN_FORKNUM,
	};
	Buffer		first;
	Buffer		second;
	bool		valid;

	/* Only this method puts the read off until WaitReadBuffers(). */
	if (io_method != IOMETHOD_SYNC || !StartReadBuffer(&operation, &first, block, 0))
		elog(ERROR, "this test needs io_method = sync and a page that is not cached");

	second = ReadBuffer(rel, block);
	valid = pg_atomic_read_u32(&GetBufferDescriptor(second - 1)->state) & BM_VALID;

	WaitReadBuffers(&operation);
	ReleaseBuffer(first);
	ReleaseBuffer(second);
	relation_close(rel, NoLock);
	PG_RETURN_BOOL(valid && first == second);
}

/* Does the lock-free pin succeed on a buffer whose header is locked? */
PG_FUNCTION_INFO_V1(test_bufscale_pin_while_locked);
Datum
test_bufscale_pin_while_locked(PG_FUNCTION_ARGS)
{
	Relation	rel = relation_open(PG_GETARG_OID(0), AccessShareLock);
	Buffer		buffer = ReadBuffer(rel, PG_GETARG_INT32(1));
	BufferDesc *buf = GetBufferDescriptor(buffer - 1);
	uint32		state = LockBufHdr(buf);
	bool		pinned = BufferLookupTryPin(buf, NULL);

	UnlockBufHdr(buf, state);
	ReleaseBuffer(buffer);
	relation_close(rel, NoLock);
	PG_RETURN_BOOL(pinned);
}

/* Wait to be the only one who pins a page. */
PG_FUNCTION_INFO_V1(test_bufscale_cleanup_lock);
Datum
test_bufscale_cleanup_lock(PG_FUNCTION_ARGS)
{
	Relation	rel = relation_open(PG_GETARG_OID(0), AccessShareLock);
	Buffer		buffer = ReadBuffer(rel, PG_GETARG_INT32(1));

	LockBufferForCleanup(buffer);
	UnlockReleaseBuffer(buffer);
	relation_close(rel, NoLock);
	PG_RETURN_VOID();
}

/* Read a cached page with a cancel pending; is that still pending after? */
PG_FUNCTION_INFO_V1(test_bufscale_read_while_cancelled);
Datum
test_bufscale_read_while_cancelled(PG_FUNCTION_ARGS)
{
	Relation	rel = relation_open(PG_GETARG_OID(0), AccessShareLock);
	bool		pending;

	QueryCancelPending = true;
	InterruptPending = true;
	ReleaseBuffer(ReadBuffer(rel, PG_GETARG_INT32(1)));
	pending = QueryCancelPending;
	QueryCancelPending = false;

	relation_close(rel, NoLock);
	PG_RETURN_BOOL(pending);
}

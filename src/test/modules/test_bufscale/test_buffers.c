/*-------------------------------------------------------------------------
 *
 * test_buffers.c
 *	  Functions that put the buffer pool into the states that tests need.
 *
 * Buffers are numbered from 1 here, as in pg_buffercache.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/test/modules/test_bufscale/test_buffers.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/relation.h"
#include "common/pg_prng.h"
#include "executor/instrument.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "postmaster/bgwriter.h"
#include "storage/buf_internals.h"
#include "storage/bufscale_feeding_internal.h"
#include "storage/bufscale_keep.h"
#include "storage/bufscale_policy_hotcold.h"
#include "storage/bufscale_pool_internal.h"
#include "storage/bufscale_registry.h"
#include "test_bufscale.h"
#include "utils/builtins.h"
#include "utils/injection_point.h"

/* Read one page, with no ring.  Returns whether it had to come from disk. */
PG_FUNCTION_INFO_V1(test_bufscale_read);
Datum
test_bufscale_read(PG_FUNCTION_ARGS)
{
	Relation	rel = relation_open(PG_GETARG_OID(0), AccessShareLock);
	int64		reads = pgBufferUsage.shared_blks_read;
	BlockNumber block = PG_GETARG_INT32(1);
	Buffer		buffer = ReadBuffer(rel, block);

	if (BufferGetBlockNumber(buffer) != block)
		elog(ERROR, "got block %u for %u", BufferGetBlockNumber(buffer), block);
	ReleaseBuffer(buffer);
	relation_close(rel, NoLock);

	PG_RETURN_BOOL(pgBufferUsage.shared_blks_read > reads);
}

/* Put a buffer on its freelist, whatever it holds. */
PG_FUNCTION_INFO_V1(test_bufscale_list_buffer);
Datum
test_bufscale_list_buffer(PG_FUNCTION_ARGS)
{
	int			buf_id = buf_id_of(PG_GETARG_INT32(0));

	StrategyFreeBuffer(GetBufferDescriptor(buf_id));
	PG_RETURN_VOID();
}

/*
 * Read nreads new pages while all buffers from first_pinned to last_pinned,
 * except spare, are pinned.  Returns the number of different buffers that the
 * pages went to.  Nobody else may hold a pin.
 */
PG_FUNCTION_INFO_V1(test_bufscale_read_with_pins);
Datum
test_bufscale_read_with_pins(PG_FUNCTION_ARGS)
{
	Relation	rel = relation_open(PG_GETARG_OID(0), AccessShareLock);
	Buffer		first_pinned = PG_GETARG_INT32(1);
	Buffer		last_pinned = PG_GETARG_INT32(2);
	Buffer		spare = PG_GETARG_INT32(3);
	int			nreads = PG_GETARG_INT32(4);
	bool	   *pinned = palloc0_array(bool, NBuffers + 1);
	bool	   *used = palloc0_array(bool, NBuffers + 1);
	int			nused = 0;

	/* As many pages as there are buffers must pin every buffer. */
	for (int block = 0; block < NBuffers; block++)
		(void) ReadBuffer(rel, block);

	for (Buffer buffer = 1; buffer <= NBuffers; buffer++)
	{
		if (buffer >= first_pinned && buffer <= last_pinned && buffer != spare)
			pinned[buffer] = true;
		else
			ReleaseBuffer(buffer);
	}

	for (int i = 0; i < nreads; i++)
	{
		Buffer		buffer = ReadBuffer(rel, NBuffers + i);

		if (pinned[buffer])
			elog(ERROR, "pinned buffer %d was reused", buffer);
		nused += !used[buffer];
		used[buffer] = true;
		ReleaseBuffer(buffer);
	}

	for (Buffer buffer = 1; buffer <= NBuffers; buffer++)
	{
		if (pinned[buffer])
			ReleaseBuffer(buffer);
	}
	relation_close(rel, NoLock);

	PG_RETURN_INT32(nused);
}

/* Read the first npinned pages and keep them pinned while reading nreads more. */
PG_FUNCTION_INFO_V1(test_bufscale_read_past_pins);
Datum
test_bufscale_read_past_pins(PG_FUNCTION_ARGS)
{
	Relation	rel = relation_open(PG_GETARG_OID(0), AccessShareLock);
	int			npinned = PG_GETARG_INT32(1);
	int			nreads = PG_GETARG_INT32(2);
	Buffer	   *pins = palloc_array(Buffer, npinned);

	for (int i = 0; i < npinned; i++)
		pins[i] = ReadBuffer(rel, i);
	for (int i = 0; i < nreads; i++)
		ReleaseBuffer(ReadBuffer(rel, npinned + i));
	for (int i = 0; i < npinned; i++)
		ReleaseBuffer(pins[i]);
	relation_close(rel, NoLock);

	PG_RETURN_VOID();
}

/* Read a page, and leave it dirty with no usage count.  Returns its buffer. */
PG_FUNCTION_INFO_V1(test_bufscale_make_dirty_victim);
Datum
test_bufscale_make_dirty_victim(PG_FUNCTION_ARGS)
{
	Relation	rel = relation_open(PG_GETARG_OID(0), AccessShareLock);
	Buffer		buffer = ReadBuffer(rel, PG_GETARG_INT32(1));
	BufferDesc *buf = GetBufferDescriptor(buffer - 1);

	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	MarkBufferDirty(buffer);
	UnlockBufHdr(buf, LockBufHdr(buf) & ~BUF_USAGECOUNT_MASK);
	UnlockReleaseBuffer(buffer);
	relation_close(rel, NoLock);

	PG_RETURN_INT32(buffer);
}

/* A buffer's class, by name */
PG_FUNCTION_INFO_V1(test_bufscale_class);
Datum
test_bufscale_class(PG_FUNCTION_ARGS)
{
	static const char *const names[] = {
		[BUFFER_PLAIN] = "plain",
		[BUFFER_RING] = "ring",
		[BUFFER_NEW] = "new",
		[BUFFER_TRIAL] = "trial",
		[BUFFER_OVERDUE] = "overdue",
	};
	int			buf_id = buf_id_of(PG_GETARG_INT32(0));

	PG_RETURN_TEXT_P(cstring_to_text(names[BufferHotColdOfPool()->records[buf_id].bufclass]));
}

/* The shared count of arrivals, which changes once for each batch of misses */
PG_FUNCTION_INFO_V1(test_bufscale_published_arrivals);
Datum
test_bufscale_published_arrivals(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(pg_atomic_read_u64(&BufferHotColdOfPool()->balance->counts[BUFFER_ARRIVALS]));
}

/* The lives of a buffer's page */
PG_FUNCTION_INFO_V1(test_bufscale_lives);
Datum
test_bufscale_lives(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(BufferHotColdOfPool()->records[buf_id_of(PG_GETARG_INT32(0))].lives);
}

/* Make one file, or none if it is 0, the only one of this database to keep. */
PG_FUNCTION_INFO_V1(test_bufscale_keep_file);
Datum
test_bufscale_keep_file(PG_FUNCTION_ARGS)
{
	BufferKeepFile file = {MyDatabaseId, PG_GETARG_OID(0)};
	bool		changed = false;

	(void) BufferKeepSetFiles(MyDatabaseId, &file, OidIsValid(file.number), &changed);
	PG_RETURN_VOID();
}

/* Is this buffer marked as kept? */
PG_FUNCTION_INFO_V1(test_bufscale_is_kept);
Datum
test_bufscale_is_kept(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(BufferIsKept(buf_id_of(PG_GETARG_INT32(0))));
}

/* Move a hand as though others had claimed that many ticks. */
PG_FUNCTION_INFO_V1(test_bufscale_advance_hand);
Datum
test_bufscale_advance_hand(PG_FUNCTION_ARGS)
{
	int			partno = PG_GETARG_INT32(0);

	if (partno < 0 || partno >= BufferPartitions->count)
		elog(ERROR, "bad partition: %d", partno);
	pg_atomic_fetch_add_u64(&BufferHands->partitions[partno].hands[BUFFER_MAIN_HAND],
							PG_GETARG_INT64(1));
	PG_RETURN_VOID();
}

/* The progress that StrategySyncStart() reports, in ticks */
PG_FUNCTION_INFO_V1(test_bufscale_sync_start);
Datum
test_bufscale_sync_start(PG_FUNCTION_ARGS)
{
	uint32		passes;
	int			position = StrategySyncStart(&passes, NULL);

	PG_RETURN_INT64((int64) passes * NBuffers + position);
}

/*
 * Run one cycle of the background writer in this process, with only maxpages
 * and the hands to stop it.  Returns whether it would hibernate.  The
 * settings stay changed for the session.
 */
PG_FUNCTION_INFO_V1(test_bufscale_bgwriter_cycle);
Datum
test_bufscale_bgwriter_cycle(PG_FUNCTION_ARGS)
{
	/* In a cycle of two minutes it aims to scan the whole pool. */
	BgWriterDelay = 120 * 1000;
	bgwriter_lru_maxpages = PG_GETARG_INT32(0);

	PG_RETURN_BOOL(BgBufferSync(&BackendWritebackContext));
}

/* Feed once in this process, which may write so many pages. */
PG_FUNCTION_INFO_V1(test_bufscale_feed);
Datum
test_bufscale_feed(PG_FUNCTION_ARGS)
{
	int			maxpages = bgwriter_lru_maxpages;

	if (maxpages > 0)
		elog(ERROR, "the background writer may be feeding too");

	bgwriter_lru_maxpages = PG_GETARG_INT32(1);
	BufferFeedingStartCycle(PG_GETARG_INT32(0), bgwriter_lru_maxpages);
	(void) BufferFeedingRefill(&BackendWritebackContext);
	bgwriter_lru_maxpages = maxpages;

	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(test_bufscale_have_free_buffer);
Datum
test_bufscale_have_free_buffer(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(have_free_buffer());
}

static int	fail_one_write_in = 0;

extern PGDLLEXPORT void test_bufscale_write_callback(const char *name,
													 const void *private_data,
													 void *arg);

void
test_bufscale_write_callback(const char *name, const void *private_data, void *arg)
{
	if (fail_one_write_in > 0 &&
		pg_prng_uint32(&pg_global_prng_state) % fail_one_write_in == 0)
		ereport(ERROR,
				(errcode(ERRCODE_IO_ERROR),
				 errmsg("injected write failure")));
}

/*
 * Make one in so many of this process's buffer writes fail; 0 for none.  The
 * injection point stays attached, and does nothing in other processes.
 */
PG_FUNCTION_INFO_V1(test_bufscale_fail_writes);
Datum
test_bufscale_fail_writes(PG_FUNCTION_ARGS)
{
	const char *name = "buffer-flush-before-write";

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	if (!IsInjectionPointAttached(name))
		InjectionPointAttach(name, "test_bufscale",
							 "test_bufscale_write_callback", NULL, 0);
	LWLockRelease(AddinShmemInitLock);

	fail_one_write_in = PG_GETARG_INT32(0);
	PG_RETURN_VOID();
}

/* Returns how many shared pages this process has asked for since it started. */
PG_FUNCTION_INFO_V1(test_bufscale_pages_requested);
Datum
test_bufscale_pages_requested(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(pgBufferUsage.shared_blks_hit + pgBufferUsage.shared_blks_read);
}

/*-------------------------------------------------------------------------
 *
 * test_lsn.c
 *	  Functions for tests of reading a page's LSN.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/test/modules/test_bufscale/test_lsn.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/relation.h"
#include "fmgr.h"
#include "storage/buf_lsn.h"
#include "utils/pg_lsn.h"

#define OLD_LSN		UINT64CONST(0x1FFFFFFF0)
#define NEW_LSN		UINT64CONST(0x200000010)

extern PGDLLEXPORT void test_bufscale_finish_lsn(const char *name,
												 const void *private_data, void *arg);

/* Make the second of a writer's two stores, and unlock the header. */
void
test_bufscale_finish_lsn(const char *name, const void *private_data, void *arg)
{
	BufferDesc *buf = arg;

	PageSetLSN(BufferGetPage(BufferDescriptorGetBuffer(buf)), NEW_LSN);
	UnlockBufHdr(buf, pg_atomic_read_u32(&buf->state));
}

/*
 * Read the LSN of a table's first page without the header lock, or return NULL.
 * The writer is "done", or is between its stores and either "stalls" there or
 * "finishes" after our first load.
 */
PG_FUNCTION_INFO_V1(test_bufscale_try_lsn);
Datum
test_bufscale_try_lsn(PG_FUNCTION_ARGS)
{
	Relation	rel = relation_open(PG_GETARG_OID(0), AccessShareLock);
	const char *writer = PG_GETARG_CSTRING(1);
	Buffer		buffer = ReadBuffer(rel, 0);
	BufferDesc *buf = GetBufferDescriptor(buffer - 1);
	Page		page = BufferGetPage(buffer);
	XLogRecPtr	original = PageGetLSN(page);
	XLogRecPtr	lsn = InvalidXLogRecPtr;
	uint32		state;

	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	if (strcmp(writer, "finishes") == 0)
	{
		InjectionPointAttach("buffer-lsn-after-load", "test_bufscale",
							 "test_bufscale_finish_lsn", NULL, 0);
		INJECTION_POINT_LOAD("buffer-lsn-after-load");
	}

	state = LockBufHdr(buf);
	BufferWriteLSN(buf, page, OLD_LSN);
	if (strcmp(writer, "done") == 0)
		UnlockBufHdr(buf, state);
	else
		((PageHeader) page)->pd_lsn.xlogid = NEW_LSN >> 32;

	fcinfo->isnull = !BufferTryReadLSN(buf, page, &lsn);

	if (pg_atomic_read_u32(&buf->state) & BM_LOCKED)
		UnlockBufHdr(buf, state);
	(void) InjectionPointDetach("buffer-lsn-after-load");
	PageSetLSN(page, original);
	UnlockReleaseBuffer(buffer);
	relation_close(rel, NoLock);
	PG_RETURN_LSN(lsn);
}

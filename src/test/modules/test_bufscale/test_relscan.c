/*-------------------------------------------------------------------------
 *
 * test_relscan.c
 *	  Functions for testing the search for a relation's buffers.
 *
 * Buffers are numbered from 1 here, as in pg_buffercache.  A file is a
 * relation file number in the current database and its default tablespace.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/test/modules/test_bufscale/test_relscan.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type_d.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/bufscale_lookup_internal.h"
#include "test_bufscale.h"
#include "utils/array.h"

static RelFileLocator
locator_of(RelFileNumber file)
{
	RelFileLocator rlocator = {MyDatabaseTableSpace, MyDatabaseId, file};

	return rlocator;
}

/* The tagged buffers.  pg_buffercache hides those that are not valid. */
PG_FUNCTION_INFO_V1(test_bufscale_pages);
Datum
test_bufscale_pages(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, 0);

	for (int i = 0; i < NBuffers; i++)
	{
		BufferDesc *buf = GetBufferDescriptor(i);
		uint32		state = LockBufHdr(buf);
		BufferTag	tag = buf->tag;
		Datum		values[6];
		bool		nulls[6] = {0};

		UnlockBufHdr(buf, state);

		values[0] = Int32GetDatum(i + 1);
		values[1] = ObjectIdGetDatum(BufTagGetRelNumber(&tag));
		values[2] = Int32GetDatum(BufTagGetForkNum(&tag));
		values[3] = Int64GetDatum(tag.blockNum);
		values[4] = BoolGetDatum((state & BM_VALID) != 0);
		values[5] = BoolGetDatum((state & BM_DIRTY) != 0);
		if (state & BM_TAG_VALID)
			tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, values, nulls);
	}
	return (Datum) 0;
}

/* The buffers that a scan for some files yields */
PG_FUNCTION_INFO_V1(test_bufscale_candidates);
Datum
test_bufscale_candidates(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;
	Datum	   *files;
	int			nfiles;
	SMgrRelation *rels;
	BufferRelScan scan;
	int			buf_id;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);

	deconstruct_array_builtin(PG_GETARG_ARRAYTYPE_P(0), OIDOID, &files, NULL, &nfiles);
	rels = palloc_array(SMgrRelation, nfiles);
	for (int i = 0; i < nfiles; i++)
		rels[i] = smgropen(locator_of(DatumGetObjectId(files[i])), INVALID_PROC_NUMBER);

	BufferRelScanBegin(&scan, rels, nfiles, 0);
	while ((buf_id = BufferRelScanNext(&scan)) >= 0)
	{
		Datum		value = Int32GetDatum(buf_id + 1);
		bool		isnull = false;

		tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, &value, &isnull);
	}
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(test_bufscale_fingerprint);
Datum
test_bufscale_fingerprint(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(BufferRelFingerprint(locator_of(PG_GETARG_OID(0))));
}

/* This corrupts the array, unless the buffer is empty. */
PG_FUNCTION_INFO_V1(test_bufscale_set_fingerprint);
Datum
test_bufscale_set_fingerprint(PG_FUNCTION_ARGS)
{
	BufferRelFingerprints[buf_id_of(PG_GETARG_INT32(0))] = PG_GETARG_INT32(1);
	PG_RETURN_VOID();
}

/* Choose the OID, and so the file number, of the next table. */
PG_FUNCTION_INFO_V1(test_bufscale_set_next_oid);
Datum
test_bufscale_set_next_oid(PG_FUNCTION_ARGS)
{
	LWLockAcquire(OidGenLock, LW_EXCLUSIVE);
	TransamVariables->nextOid = PG_GETARG_OID(0);
	TransamVariables->oidCount = 0;
	LWLockRelease(OidGenLock);
	PG_RETURN_VOID();
}

/*
 * Try to enter a page for a buffer, whatever that holds, and back out again.
 * Returns whether the page was entered.
 */
PG_FUNCTION_INFO_V1(test_bufscale_enter_briefly);
Datum
test_bufscale_enter_briefly(PG_FUNCTION_ARGS)
{
	RelFileLocator rlocator = locator_of(PG_GETARG_OID(0));
	int			buf_id = buf_id_of(PG_GETARG_INT32(2));
	BufferTag	tag;
	uint32		hash;
	bool		entered;

	InitBufferTag(&tag, &rlocator, MAIN_FORKNUM, PG_GETARG_INT32(1));
	hash = BufTableHashCode(&tag);

	LWLockAcquire(BufMappingPartitionLock(hash), LW_EXCLUSIVE);
	entered = BufTableInsert(&tag, hash, buf_id) < 0;
	if (entered)
		BufTableDelete(&tag, hash);
	LWLockRelease(BufMappingPartitionLock(hash));

	PG_RETURN_BOOL(entered);
}

/*-------------------------------------------------------------------------
 *
 * test_readahead.c
 *	  Takes pages out of the kernel's cache, and shows what reading ahead sees.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/test/modules/test_bufscale/test_readahead.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>

#include "access/relation.h"
#include "fmgr.h"
#include "storage/bufscale_readahead_internal.h"
#include "varatt.h"

/*
 * Take so many blocks of a relation's first segment out of the kernel's cache,
 * or with 0 all from the first one on.
 */
PG_FUNCTION_INFO_V1(test_bufscale_uncache);
Datum
test_bufscale_uncache(PG_FUNCTION_ARGS)
{
#ifdef POSIX_FADV_DONTNEED
	Relation	rel = relation_open(PG_GETARG_OID(0), AccessShareLock);
	off_t		offset;
	int			fd = FileGetRawDesc(ReadAheadFindFile(rel, PG_GETARG_INT32(1), &offset));

	/* Tests run with fsync off, and a dirty page would stay. */
	if (fsync(fd) != 0 ||
		posix_fadvise(fd, offset, PG_GETARG_INT32(2) * (off_t) BLCKSZ, POSIX_FADV_DONTNEED) != 0)
		elog(ERROR, "could not take \"%s\" out of the cache", RelationGetRelationName(rel));
	relation_close(rel, AccessShareLock);
#endif
	PG_RETURN_VOID();
}

/* Return a private copy of a page, or NULL if there is none to be had. */
PG_FUNCTION_INFO_V1(test_bufscale_copy_page);
Datum
test_bufscale_copy_page(PG_FUNCTION_ARGS)
{
	Relation	rel = relation_open(PG_GETARG_OID(0), AccessShareLock);
	bytea	   *result = palloc(VARHDRSZ + BLCKSZ);
	PGAlignedBlock page;

	fcinfo->isnull = !ReadAheadCopyPage(rel, PG_GETARG_INT32(1), page.data);
	SET_VARSIZE(result, VARHDRSZ + BLCKSZ);
	if (!fcinfo->isnull)
		memcpy(VARDATA(result), page.data, BLCKSZ);
	relation_close(rel, AccessShareLock);
	PG_RETURN_BYTEA_P(result);
}

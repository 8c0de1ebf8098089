/*-------------------------------------------------------------------------
 *
 * test_tag_hash.c
 *	  Test code for the hash of buffer tags.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/test/modules/test_tag_hash/test_tag_hash.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"
#include "storage/buf_internals.h"

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(test_tag_hash);
Datum
test_tag_hash(PG_FUNCTION_ARGS)
{
	RelFileLocator locator = {PG_GETARG_OID(0), PG_GETARG_OID(1), PG_GETARG_OID(2)};
	BufferTag	tag;

	InitBufferTag(&tag, &locator, PG_GETARG_INT32(3), PG_GETARG_INT64(4));
	PG_RETURN_INT64(BufTableHashCode(&tag));
}

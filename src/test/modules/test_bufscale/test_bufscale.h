/*-------------------------------------------------------------------------
 *
 * test_bufscale.h
 *	  What the files of the test module share.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/test/modules/test_bufscale/test_bufscale.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef TEST_BUFSCALE_H
#define TEST_BUFSCALE_H

#include "miscadmin.h"
#include "storage/buf.h"

/* Check a buffer's number, as in pg_buffercache, and return its buf_id. */
static inline int
buf_id_of(Buffer buffer)
{
	if (buffer < 1 || buffer > NBuffers)
		elog(ERROR, "bad buffer ID: %d", buffer);
	return buffer - 1;
}

#endif							/* TEST_BUFSCALE_H */

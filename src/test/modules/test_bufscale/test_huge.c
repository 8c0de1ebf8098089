/*-------------------------------------------------------------------------
 *
 * test_huge.c
 *	  Functions for testing transparent huge pages.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/test/modules/test_bufscale/test_huge.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"
#include "storage/bufmgr.h"
#include "storage/bufscale_huge_internal.h"
#include "test_bufscale.h"
#include "utils/builtins.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

/* Would a kernel of some release be denied huge pages? */
PG_FUNCTION_INFO_V1(test_bufscale_is_distrusted);
Datum
test_bufscale_is_distrusted(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(HugeSystemIsDistrusted(text_to_cstring(PG_GETARG_TEXT_PP(0))));
}

/* Why the segment is to get no huge pages, or an empty string. */
PG_FUNCTION_INFO_V1(test_bufscale_huge_obstacle);
Datum
test_bufscale_huge_obstacle(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(cstring_to_text(BufferHugeObstacle ? BufferHugeObstacle : ""));
}

/* Has the background writer still a frontier to watch, or a range to retry? */
PG_FUNCTION_INFO_V1(test_bufscale_collapse_unfinished);
Datum
test_bufscale_collapse_unfinished(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(BufferHuge->unfinished);
}

/* The start of the huge page's range in which a buffer's block begins */
static char *
range_of(Buffer buffer)
{
	if (BufferHugeCollapseSize == 0)
		elog(ERROR, "the server does not use transparent huge pages");
	return (char *) TYPEALIGN_DOWN(BufferHugeCollapseSize,
								   BufferGetBlock(buf_id_of(buffer) + 1));
}

/*
 * Give the memory of a buffer back to the kernel, together with the rest of its
 * huge page.  The caller must know that none of those buffers holds a page.
 */
PG_FUNCTION_INFO_V1(test_bufscale_give_back);
Datum
test_bufscale_give_back(PG_FUNCTION_ARGS)
{
#ifdef MADV_REMOVE
	if (madvise(range_of(PG_GETARG_INT32(0)), BufferHugeCollapseSize, MADV_REMOVE) < 0)
		elog(ERROR, "could not give memory back: %m");
#else
	elog(ERROR, "this system cannot give memory back");
#endif
	PG_RETURN_VOID();
}

/* How much of the huge page's range around a buffer is in memory. */
PG_FUNCTION_INFO_V1(test_bufscale_resident_bytes);
Datum
test_bufscale_resident_bytes(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(HugeSystemResidentBytes(range_of(PG_GETARG_INT32(0)),
											BufferHugeCollapseSize));
}

/*-------------------------------------------------------------------------
 *
 * test_resize.c
 *	  Functions for the tests of moving pages and of changing the size of the pool.
 *
 * Buffers are numbered from 1 here, as in pg_buffercache.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/test/modules/test_bufscale/test_resize.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>
#endif

#include "fmgr.h"
#include "miscadmin.h"
#include "storage/bufscale_lookup.h"
#include "storage/bufscale_resize_internal.h"
#include "test_bufscale.h"
#include "utils/builtins.h"
#include "utils/injection_point.h"

/* Move a buffer's page to another, whose own is evicted.  Says if it moved. */
PG_FUNCTION_INFO_V1(test_bufscale_move);
Datum
test_bufscale_move(PG_FUNCTION_ARGS)
{
	BufferDesc *from = GetBufferDescriptor(buf_id_of(PG_GETARG_INT32(0)));
	BufferDesc *to = GetBufferDescriptor(buf_id_of(PG_GETARG_INT32(1)));
	bool		moved = false;

	if (!BgPinIdleBuffer(to, BM_DIRTY, &BackendWritebackContext))
		PG_RETURN_BOOL(false);
	if (BgEmptyBuffer(to) && BgPinIdleBuffer(from, 0, NULL))
	{
		moved = BufferMovePage(from, to);
		ReleaseBuffer(BufferDescriptorGetBuffer(from));
	}
	ReleaseBuffer(BufferDescriptorGetBuffer(to));

	PG_RETURN_BOOL(moved);
}

/*
 * How many buffers of some kind have the first byte of their block in memory, or
 * NULL if the system does not tell.
 */
static Datum
count_in_memory(FunctionCallInfo fcinfo, bool (*is_of_kind) (int buf_id))
{
#ifdef __linux__
	int			count = 0;

	for (int i = 0; i < NBuffers; i++)
	{
		uintptr_t	page = TYPEALIGN_DOWN(sysconf(_SC_PAGESIZE), BufferGetBlock(i + 1));
		unsigned char resident;

		if (!is_of_kind(i))
			continue;
		if (mincore((void *) page, 1, &resident) < 0)
			elog(ERROR, "mincore() failed: %m");
		count += resident & 1;
	}
	PG_RETURN_INT32(count);
#else
	PG_RETURN_NULL();
#endif
}

PG_FUNCTION_INFO_V1(test_bufscale_retired_in_memory);
Datum
test_bufscale_retired_in_memory(PG_FUNCTION_ARGS)
{
	return count_in_memory(fcinfo, BufferIsRetired);
}

static bool
is_unused(int buf_id)
{
	return !(pg_atomic_read_u32(&GetBufferDescriptor(buf_id)->state) & BM_TAG_VALID);
}

PG_FUNCTION_INFO_V1(test_bufscale_unused_in_memory);
Datum
test_bufscale_unused_in_memory(PG_FUNCTION_ARGS)
{
	return count_in_memory(fcinfo, is_unused);
}

/* The limits that are shares of the pool: of a backend's pins, and of a ring */
PG_FUNCTION_INFO_V1(test_bufscale_limits);
Datum
test_bufscale_limits(PG_FUNCTION_ARGS)
{
	BufferAccessStrategy ring = GetAccessStrategyWithSize(BAS_VACUUM, MAX_BAS_VAC_RING_SIZE_KB);

	PG_RETURN_TEXT_P(cstring_to_text(psprintf("%u pins, ring of %d", GetPinLimit(),
											  GetAccessStrategyBufferCount(ring))));
}

/*
 * Commit the memory of all blocks, as if so many bytes were wanted.  Returns
 * what went wrong, or an empty string.
 */
PG_FUNCTION_INFO_V1(test_bufscale_commit_blocks);
Datum
test_bufscale_commit_blocks(PG_FUNCTION_ARGS)
{
	const char *problem = BufferMemoryCommit(BufferBlocks,
											 BufferBlocks + NBuffers * (Size) BLCKSZ,
											 PG_GETARG_INT64(0));

	PG_RETURN_TEXT_P(cstring_to_text(problem != NULL ? problem : ""));
}

/* Offer all blocks for release, and then peek at each. */
PG_FUNCTION_INFO_V1(test_bufscale_release_blocks);
Datum
test_bufscale_release_blocks(PG_FUNCTION_ARGS)
{
	BufferMemoryRelease(BufferBlocks, BufferBlocks + NBuffers * (Size) BLCKSZ);
	for (int i = 0; BufferPeekSlots != NULL && i < NBuffers; i++)
		(void) BufferMemoryPeek(BufferGetBlock(i + 1));
	PG_RETURN_VOID();
}

/* Act as a process that is held up while it peeks at a buffer; 0 to go on. */
PG_FUNCTION_INFO_V1(test_bufscale_stall_peek);
Datum
test_bufscale_stall_peek(PG_FUNCTION_ARGS)
{
	if (BufferPeekSlots != NULL)
		BufferPeekSlots[MyProcNumber].buffer = PG_GETARG_INT32(0);
	PG_RETURN_BOOL(BufferPeekSlots != NULL);
}

extern PGDLLEXPORT void test_bufscale_hold_size(const char *name, const void *private_data,
												void *arg);

/* While the size is within a range, wait until the point is detached. */
void
test_bufscale_hold_size(const char *name, const void *private_data, void *arg)
{
	const int  *range = private_data;

	if (BufferSizes->in_service < range[0] || BufferSizes->in_service > range[1])
		return;
	while (IS_INJECTION_POINT_ATTACHED("buffer-resize-step"))
		pg_usleep(1000);
}

/* Stop the background writer when the size of the pool comes into a range. */
PG_FUNCTION_INFO_V1(test_bufscale_hold_resize);
Datum
test_bufscale_hold_resize(PG_FUNCTION_ARGS)
{
	int			range[] = {PG_GETARG_INT32(0), PG_GETARG_INT32(1)};

	InjectionPointAttach("buffer-resize-step", "test_bufscale", "test_bufscale_hold_size",
						 range, sizeof(range));
	PG_RETURN_VOID();
}

/* Act as a pass that is held up at the injection point "test-pass". */
PG_FUNCTION_INFO_V1(test_bufscale_slow_pass);
Datum
test_bufscale_slow_pass(PG_FUNCTION_ARGS)
{
	BufferPassBegin();
	INJECTION_POINT("test-pass", NULL);
	(void) BufferPassEnd();
	PG_RETURN_VOID();
}

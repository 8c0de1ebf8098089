/*-------------------------------------------------------------------------
 *
 * test_guard.c
 *	  Functions for testing the memory guard without a control group.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/test/modules/test_bufscale/test_guard.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"
#include "storage/bufscale_machine.h"
#include "storage/bufscale_resize.h"
#include "storage/fd.h"
#include "utils/injection_point.h"

#define POINT		"buffer-guard-limit"

/* This holds the limit, and the bytes that others than the pool use. */
#define FAKE_FILE	"fake_memory"

extern PGDLLEXPORT void test_bufscale_read_fake_memory(const char *name, const void *private_data,
													   void *arg);

void
test_bufscale_read_fake_memory(const char *name, const void *private_data, void *arg)
{
	MemoryLimit *memory = arg;
	FILE	   *file = AllocateFile(FAKE_FILE, PG_BINARY_R);
	int64		numbers[2];

	if (file == NULL || fread(numbers, sizeof(numbers), 1, file) != 1)
		elog(ERROR, "could not read \"%s\": %m", FAKE_FILE);
	FreeFile(file);

	memory->limit = numbers[0];
	memory->left = numbers[0] - numbers[1] -
		(BufferSizes->in_service - BufferSizes->untouched) * (int64) BLCKSZ;
}

/* Make the guard see those two numbers, until the point is detached. */
PG_FUNCTION_INFO_V1(test_bufscale_fake_memory);
Datum
test_bufscale_fake_memory(PG_FUNCTION_ARGS)
{
	int64		numbers[] = {PG_GETARG_INT64(0), PG_GETARG_INT64(1)};
	FILE	   *file = AllocateFile(FAKE_FILE ".new", PG_BINARY_W);

	if (file == NULL || fwrite(numbers, sizeof(numbers), 1, file) != 1 ||
		FreeFile(file) != 0 || rename(FAKE_FILE ".new", FAKE_FILE) != 0)
		elog(ERROR, "could not write \"%s\": %m", FAKE_FILE);

	if (!IS_INJECTION_POINT_ATTACHED(POINT))
		InjectionPointAttach(POINT, "test_bufscale", "test_bufscale_read_fake_memory", NULL, 0);
	PG_RETURN_VOID();
}

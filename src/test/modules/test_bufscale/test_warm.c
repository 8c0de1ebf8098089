/*-------------------------------------------------------------------------
 *
 * test_warm.c
 *	  Functions for testing the warming of the kernel's cache.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/test/modules/test_bufscale/test_warm.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef __linux__
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
#endif

#include "fmgr.h"
#include "lib/stringinfo.h"
#include "storage/fd.h"
#include "utils/builtins.h"

/* The blocks of a file that begin in the kernel's cache, as in "3 4 17" */
PG_FUNCTION_INFO_V1(test_bufscale_cached_blocks);
Datum
test_bufscale_cached_blocks(PG_FUNCTION_ARGS)
{
	StringInfo	blocks = makeStringInfo();
#ifdef __linux__
	int			fd = OpenTransientFile(text_to_cstring(PG_GETARG_TEXT_PP(0)), O_RDONLY);
	off_t		size = lseek(fd, 0, SEEK_END);
	char	   *map = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
	long		page_size = sysconf(_SC_PAGESIZE);
	unsigned char *cached = palloc(size / page_size + 1);

	if (map == MAP_FAILED || mincore(map, size, cached) != 0)
		elog(ERROR, "could not examine the file: %m");
	for (off_t offset = 0; offset < size; offset += BLCKSZ)
	{
		if (cached[offset / page_size] & 1)
			appendStringInfo(blocks, blocks->len == 0 ? "%d" : " %d", (int) (offset / BLCKSZ));
	}
	munmap(map, size);
	CloseTransientFile(fd);
#endif
	PG_RETURN_TEXT_P(cstring_to_text(blocks->data));
}

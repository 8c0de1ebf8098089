/*
 * names.c
 *	  Describe the parts of shared memory that pg_shmem_allocations cannot.
 */
#include "postgres.h"

#include "bufsharing.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/buf_internals.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/wait_event.h"

#define ANSWER(...)		PG_RETURN_TEXT_P(cstring_to_text(psprintf(__VA_ARGS__)))

/* Returns the number of the array's element in which a line begins, or -1. */
static int
element_at(const char *line, const void *array, Size size, int count)
{
	const char *start = array;

	return line >= start && line < start + size * count ? (line - start) / size : -1;
}

/* Locks that extensions have asked for follow the fixed ones. */
static int
lwlock_count(void)
{
	if (NamedLWLockTrancheRequests == 0)
		return NUM_FIXED_LWLOCKS;
	return (LWLockPadded *) NamedLWLockTrancheArray - MainLWLockArray;
}

/*
 * sharing_describe(offset) returns a kind of object and what identifies the one
 * on that line, with tabs between them, or an empty string.
 */
PG_FUNCTION_INFO_V1(sharing_describe);
Datum
sharing_describe(PG_FUNCTION_ARGS)
{
	char	   *line = segment_edge(-1) + PG_GETARG_INT64(0);
	int			n;

	if ((n = element_at(line, BufferDescriptors, sizeof(BufferDescPadded), NBuffers)) >= 0)
	{
		BufferTag	tag = GetBufferDescriptor(n)->tag;

		ANSWER("buffer\t%u\t%u\t%u\t%s\t%u", tag.dbOid, tag.spcOid, tag.relNumber,
			   tag.forkNum == InvalidForkNumber ? "" : forkNames[tag.forkNum], tag.blockNum);
	}

	if ((n = element_at(line, MainLWLockArray, sizeof(LWLockPadded), lwlock_count())) >= 0)
	{
		uint16		tranche = MainLWLockArray[n].lock.tranche;
		int			first = n;

		while (first > 0 && MainLWLockArray[first - 1].lock.tranche == tranche)
			first--;
		ANSWER("lock\t%s\t%s", GetLWLockIdentifier(PG_WAIT_LWLOCK, tranche),
			   n < NUM_INDIVIDUAL_LWLOCKS ? "" : psprintf("%d", n - first));
	}

	if ((n = element_at(line, ProcGlobal->allProcs, sizeof(PGPROC), ProcGlobal->allProcCount)) >= 0)
		ANSWER("proc\t%d", n);

	for (n = 0; n < ProcGlobal->allProcCount; n++)
	{
		if ((char *) TYPEALIGN_DOWN(LINE_SIZE, GetPGProcByNumber(n)->sem) == line)
			ANSWER("semaphore\t%d", n);
	}

	PG_RETURN_TEXT_P(cstring_to_text(""));
}

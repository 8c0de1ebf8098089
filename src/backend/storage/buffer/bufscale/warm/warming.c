/*-------------------------------------------------------------------------
 *
 * warming.c
 *	  Brings the pages of a list into the kernel's cache.
 *
 * We open the files ourselves and give read hints.  No buffer or lock is involved, and
 * no file stays open between steps.  So a relation may be dropped or truncated at any
 * time, and all that comes of it is a hint for nothing.
 *
 * A step gives hints for a "batch" of runs of neighboring pages, and waits until they
 * have been read.  A query that needs the disk meanwhile queues behind them, so the
 * time of a batch is about what its read takes.
 *
 * GIVE WAY: a batch may take only so many times as long as a single read, which we
 * time now and then.  So batches are as large as the disk can serve side by side, and
 * small where it rations its reads.  Larger batches help the queries that need
 * pages of the list, and only delay other queries.  So each step looks at one
 * recent miss, and we are "polite", with smaller batches, while most misses are
 * for other pages.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/warm/warming.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/relpath.h"
#include "portability/instr_time.h"
#include "storage/bufscale_duties.h"
#include "storage/bufscale_machine.h"
#include "storage/bufscale_modules.h"
#include "storage/bufscale_readahead.h"
#include "storage/bufscale_warm_internal.h"
#include "storage/fd.h"
#include "storage/shmem.h"
#include "utils/injection_point.h"

/* Network volumes count up to 256kB as one read, but a query waits behind all of it. */
#define MAX_RUN_PAGES		(256 * 1024 / BLCKSZ)
#define POLITE_RUN_PAGES	(32 * 1024 / BLCKSZ)

/* A step ends after so many runs, cached ones included, or so many files. */
#define MAX_RUNS			256
#define MAX_FILES			8

/* See GIVE WAY.  One batch in so many is a single read. */
#define SINGLE_READ_EVERY	8
#define USUAL_SLOWDOWN		8.0
#define POLITE_SLOWDOWN		1.1

/* We are polite for so long after the last miss, if most were for other pages. */
#define POLITE_MS			1000

#define LOG_INTERVAL_MS		30000

struct Warming
{
	const PageList *list;
	int			next;			/* the position in the list */
	int			end;			/* as far as memory has room */
	int			missing;		/* pages whose files could not be opened */

	/* The pace */
	int			batches;
	double		batch_size;
	double		single_read;	/* its usual time, in seconds */
	double		other_misses;	/* their recent share of all */
	int64		last_miss;
	bool		polite;

	/* Times are by DutyClock(). */
	int64		began;
	int64		next_log;
};

/* The files that one step has opened, and the reads that it has to wait for */
typedef struct WarmingBatch
{
	int			nfiles;
	int			fds[MAX_FILES];
	uint64		segment;		/* of the last file; see segment_of() */
	int			nreads;
	struct
	{
		int			fd;
		off_t		last_byte;
	}			reads[MAX_RUNS];
} WarmingBatch;

BufferWarmStatus *BufferWarm = NULL;

Size
BufferWarmShmemSize(void)
{
	return CACHELINEALIGN(sizeof(BufferWarmStatus));
}

void
BufferWarmShmemInit(void)
{
	bool		found;

	BufferWarm = ShmemInitStruct("Buffer Warming", sizeof(BufferWarmStatus), &found);
}

/*
 * Begin to warm the pages of a list that was opened.  It must last until the end.
 */
Warming *
WarmingBegin(const PageList *list)
{
	Warming    *warming = palloc0_object(Warming);

	warming->list = list;
	warming->batch_size = 2;
	warming->began = DutyClock();
	warming->next_log = warming->began + LOG_INTERVAL_MS;

	/*
	 * More pages than there is room for would push the best ones out.  Under
	 * direct I/O the kernel's cache is no use at all.
	 */
#ifdef USE_POSIX_FADVISE
	if (!(io_direct_flags & IO_DIRECT_DATA))
	{
		int64		room = MemoryRoom() / BLCKSZ;

		warming->end = Min(list->npages, room);
	}
#endif

	BufferWarm->pages = warming->end;
	BufferWarm->pages_done = 0;
	BufferWarm->wants_miss = true;
	ereport(LOG, errmsg("warming the cache with %d of %d listed pages", warming->end, list->npages));
	return warming;
}

/* Two pages lie in the same file on the disk if this is the same for both. */
static inline uint64
segment_of(uint64 page)
{
	return PAGE_LIST_PAGE(0, PAGE_LIST_FILE(page), PAGE_LIST_BLOCK(page) / RELSEG_SIZE);
}

static int
open_segment(const PageListFile *file, BlockNumber segment)
{
	char		path[MAXPGPATH];

	snprintf(path, sizeof(path), segment == 0 ? "%s" : "%s.%u",
			 relpathperm(file->locator, file->fork).str, segment);
	return OpenTransientFile(path, O_RDONLY | PG_BINARY);
}

/* Give a hint for the next run.  Returns false if that takes one file too many. */
static bool
hint_run(Warming *warming, WarmingBatch *batch)
{
	const uint64 *pages = &warming->list->pages[warming->next];
	const PageListFile *file = &warming->list->files[PAGE_LIST_FILE(pages[0])];
	BlockNumber block = PAGE_LIST_BLOCK(pages[0]);
	off_t		offset = (off_t) (block % RELSEG_SIZE) * BLCKSZ;
	int			longest = Min(Min(warming->polite ? POLITE_RUN_PAGES : MAX_RUN_PAGES, warming->end - warming->next),
							  RELSEG_SIZE - block % RELSEG_SIZE);
	int			length = 1;
	int			fd;

	if (batch->nfiles == 0 || batch->segment != segment_of(pages[0]))
	{
		if (batch->nfiles == MAX_FILES)
			return false;
		batch->fds[batch->nfiles++] = open_segment(file, block / RELSEG_SIZE);
		batch->segment = segment_of(pages[0]);
	}
	fd = batch->fds[batch->nfiles - 1];

	while (length < longest && pages[length] == pages[0] + length)
		length++;
	warming->next += length;

	if (fd < 0)
	{
		warming->missing += length;
		return true;
	}

#ifdef USE_POSIX_FADVISE
	(void) posix_fadvise(fd, offset, length * BLCKSZ, POSIX_FADV_WILLNEED);
#endif
	offset += length * BLCKSZ - 1;
	if (!ReadAheadIsCached(file->locator.spcOid, fd, offset))
	{
		batch->reads[batch->nreads].fd = fd;
		batch->reads[batch->nreads++].last_byte = offset;
	}
	return true;
}

/* See what a query has missed since our last step, and ask for another. */
static void
watch_queries(Warming *warming)
{
	BufferTag	miss;
	int			position;

	if (BufferWarm->wants_miss)
		return;
	pg_read_barrier();			/* pairs with BufferWarmPageMissed() */
	miss = BufferWarm->miss;
	BufferWarm->wants_miss = true;

	/* A page that we have brought already has kept nobody waiting. */
	position = PageListFind(warming->list, &miss);
	if (position >= 0 && position < warming->next)
		return;

	/* After a quiet time, one miss decides. */
	if (DutyClock() - warming->last_miss >= POLITE_MS)
		warming->other_misses = position < 0;
	else
		warming->other_misses += ((position < 0) - warming->other_misses) / 4;
	warming->last_miss = DutyClock();
}

/* A whole batch has taken so many seconds; see GIVE WAY. */
static void
set_pace(Warming *warming, int nreads, double seconds)
{
	double		allowed = warming->single_read * (warming->polite ? POLITE_SLOWDOWN : USUAL_SLOWDOWN);

	if (nreads == 1)
		warming->single_read += (seconds - warming->single_read) / (warming->batches == 0 ? 1 : 8);

	if (warming->batches++ % SINGLE_READ_EVERY == 0)
		return;
	if (seconds > allowed)
		warming->batch_size = Max(warming->batch_size * Min(allowed / seconds, 0.8), 1);
	else
		warming->batch_size = Min(warming->batch_size * (warming->polite ? 1.02 : 1.5), MAX_RUNS);
}

/*
 * Warm one batch.  Returns false if there are no more.
 */
bool
WarmingStep(Warming *warming)
{
	int			size = warming->batches % SINGLE_READ_EVERY == 0 ? 1 : (int) warming->batch_size;
	WarmingBatch batch;
	instr_time	start;
	instr_time	time;

	Assert(size >= 1 && size <= MAX_RUNS);
	batch.nfiles = batch.nreads = 0;

	INSTR_TIME_SET_CURRENT(start);
	for (int i = 0; i < MAX_RUNS && batch.nreads < size && warming->next < warming->end; i++)
	{
		if (!hint_run(warming, &batch))
			break;

		/* The time for pages that were cached says nothing about the disk. */
		if (batch.nreads == 0)
			INSTR_TIME_SET_CURRENT(start);
	}
	for (int i = 0; i < batch.nreads; i++)
	{
		char		byte;

		/* An error will be reported to whoever needs the page. */
		if (pg_pread(batch.reads[i].fd, &byte, 1, batch.reads[i].last_byte) < 0)
			break;
	}
	INSTR_TIME_SET_CURRENT(time);
	INSTR_TIME_SUBTRACT(time, start);

	for (int i = 0; i < batch.nfiles; i++)
	{
		if (batch.fds[i] >= 0)
			(void) CloseTransientFile(batch.fds[i]);
	}

	watch_queries(warming);
	warming->polite = warming->other_misses > 0.5 && DutyClock() - warming->last_miss < POLITE_MS;
	if (batch.nreads == size)
		set_pace(warming, size, INSTR_TIME_GET_DOUBLE(time));

	BufferWarm->pages_done = warming->next;
	INJECTION_POINT("warming-step", NULL);

	if (DutyClock() >= warming->next_log)
	{
		ereport(LOG, errmsg("warming the cache: %d of %d pages are done", warming->next, warming->end));
		warming->next_log += LOG_INTERVAL_MS;
	}
	return warming->next < warming->end;
}

/*
 * End a warming, finished or not.  Returns how many pages it found the files of.
 */
int
WarmingEnd(Warming *warming)
{
	int			warmed = warming->next - warming->missing;

	BufferWarm->wants_miss = false;
	BufferWarm->pages = warming->next;
	ereport(LOG,
			errmsg("warmed the cache with %d pages in %.1f s", warmed,
				   (DutyClock() - warming->began) / 1000.0),
			warming->missing == 0 ? 0 :
			errdetail("The files of %d other pages are gone.", warming->missing));
	return warmed;
}

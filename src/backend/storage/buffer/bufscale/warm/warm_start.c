/*-------------------------------------------------------------------------
 *
 * warm_start.c
 *	  Saves the list of pages, and warms the cache with it after a start.
 *
 * The list is the file bufscale.pages in the data directory.  It is replaced by
 * renaming, but is not synced: a list that a power failure has damaged costs only time.
 *
 * A COLD POOL SPOILS NO LIST: warming fills the kernel's cache, and the pool only fills
 * as queries come.  Until it has, the old list says more about the load than the pool
 * does.  So we keep it, and add its pages to each list that we save.
 *
 * All state here is private to the background writer.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/warm/warm_start.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file_utils.h"
#include "storage/bufscale_duties.h"
#include "storage/bufscale_machine.h"
#include "storage/bufscale_pool.h"
#include "storage/bufscale_registry.h"
#include "storage/bufscale_warm_internal.h"
#include "storage/fd.h"
#include "utils/memutils.h"

#define LIST_FILE			"bufscale.pages"

/* Backups skip files with this prefix. */
#define TEMPORARY_FILE		PG_TEMP_FILE_PREFIX "." LIST_FILE

/*
 * We save when this part of the listed pages has been replaced, but not sooner than
 * after a pause that grows with the list.  That is five minutes for a pool of 16GB,
 * and comes to 50kB a second for any.
 */
#define CHANGE_DIVISOR		100
#define PAGES_PER_PAUSE_MS	7
#define MIN_PAUSE_MS		10000

/* In a list in which each page has a file of its own, and a share of the header */
#define LARGEST_BYTES_PER_PAGE	32

/* A pool that has not filled after so long is taken to hold all that is in use. */
#define FILLING_MS			(60 * 60 * 1000)

/* GUC variable */
bool		bufscale_warm_start = true;

/* The list that was saved before the start, while it is of use */
static bool loaded = false;
static MemoryContext old_context = NULL;
static PageList *old_list = NULL;
static Warming *warming = NULL;
static int64 old_list_expires;

/* The list that is being collected, if any */
static MemoryContext new_context = NULL;
static PageList *new_list = NULL;

/* As of the last save */
static uint64 allocations_saved = 0;
static int	pages_saved = 0;
static int64 next_save;

static uint64
allocations(void)
{
	uint64		total = 0;

	for (int i = 0; i < BufferPartitions->count; i++)
		total += BufferPartitionAllocations(i);
	return total;
}

/* Returns the list in an open file, or NULL and the reason. */
static PageList *
read_list(int fd, const char **problem)
{
	struct stat status;
	char	   *image;
	ssize_t		size;

	/*
	 * A list of this pool's size is always taken.  A larger one needs ample
	 * room.
	 */
	if (fstat(fd, &status) < 0 || !AllocSizeIsValid(status.st_size) ||
		(status.st_size > NBuffers * (int64) LARGEST_BYTES_PER_PAGE && status.st_size > MemoryRoom() / 8))
	{
		*problem = _("It is too large.");
		return NULL;
	}

	image = palloc(status.st_size);
	if ((size = read(fd, image, status.st_size)) < 0)
	{
		*problem = psprintf(_("It could not be read: %m."));
		return NULL;
	}
	return PageListOpen(image, size, problem);
}

static void
forget_old_list(void)
{
	Assert(warming == NULL);
	old_list = NULL;
	MemoryContextReset(old_context);
}

static void
load(void)
{
	const char *problem = NULL;
	MemoryContext outer;
	int			fd;

	old_context = AllocSetContextCreate(TopMemoryContext, "Old Page List", ALLOCSET_SMALL_SIZES);
	new_context = AllocSetContextCreate(TopMemoryContext, "New Page List", ALLOCSET_SMALL_SIZES);
	old_list_expires = DutyClock() + FILLING_MS;
	next_save = DutyClock() + MIN_PAUSE_MS;
	loaded = true;

	outer = MemoryContextSwitchTo(old_context);
	if ((fd = OpenTransientFile(LIST_FILE, O_RDONLY | PG_BINARY)) >= 0)
	{
		old_list = read_list(fd, &problem);
		(void) CloseTransientFile(fd);
	}
	else if (errno != ENOENT)
		problem = psprintf(_("It could not be read: %m."));

	/* Only the start of the server leaves a cold cache to mend. */
	if (old_list != NULL && !BufferWarm->start_done)
		warming = WarmingBegin(old_list);
	MemoryContextSwitchTo(outer);

	if (problem != NULL)
	{
		ereport(LOG, errmsg("ignoring the list of pages in \"%s\"", LIST_FILE),
				errdetail_internal("%s", problem));
		forget_old_list();
	}
}

/* Returns false, and leaves errno set, if that fails. */
static bool
write_image(const char *image, Size size)
{
	int			fd = OpenTransientFile(TEMPORARY_FILE, O_WRONLY | O_CREAT | O_TRUNC | PG_BINARY);
	bool		written;

	if (fd < 0)
		return false;

	/* A short write sets no errno. */
	errno = ENOSPC;
	written = write(fd, image, size) == size;
	return CloseTransientFile(fd) == 0 && written && rename(TEMPORARY_FILE, LIST_FILE) == 0;
}

/* Do a piece of saving the list.  Returns false if that was the last. */
static bool
save_step(void)
{
	PageList   *list = new_list;
	char	   *image;
	Size		size;

	/* After an error we begin again, but not at once. */
	new_list = NULL;
	if (list == NULL)
	{
		MemoryContext outer = MemoryContextSwitchTo(new_context);

		next_save = DutyClock() + Max(BufferPoolActiveSize() / PAGES_PER_PAUSE_MS, MIN_PAUSE_MS);
		allocations_saved = allocations();
		MemoryContextReset(new_context);
		list = PageListBegin();
		MemoryContextSwitchTo(outer);
	}
	if (PageListCollect(list) || (old_list != NULL && PageListCarryOver(list, old_list)))
	{
		new_list = list;
		return true;
	}

	pages_saved = list->npages;
	image = PageListFinish(list, &size);
	if (!write_image(image, size))
	{
		ereport(LOG, errcode_for_file_access(),
				errmsg("could not save the list of pages in \"%s\": %m", LIST_FILE));
		(void) unlink(TEMPORARY_FILE);
	}
	MemoryContextReset(new_context);
	return false;
}

/*
 * The duty of the warm start.
 */
long
WarmStartStep(WritebackContext *wb_context)
{
	if (bufscale_warm_start && !loaded)
		load();

	if (warming != NULL)
	{
		if (bufscale_warm_start && WarmingStep(warming))
			return 0;
		(void) WarmingEnd(warming);
		warming = NULL;
	}
	if (!BufferWarm->start_done)
		BufferWarm->start_done = true;

	if (old_list != NULL && (BufferFreeListsAreEmpty() || DutyClock() >= old_list_expires))
		forget_old_list();

	if (!bufscale_warm_start)
		return DUTY_NEXT_CYCLE;
	if (new_list == NULL &&
		(DutyClock() < next_save || allocations() - allocations_saved <= pages_saved / CHANGE_DIVISOR))
		return DUTY_NEXT_CYCLE;
	return save_step() ? 0 : DUTY_NEXT_CYCLE;
}

/*
 * The server is being shut down.
 */
void
WarmStartSaveAtStop(void)
{
	new_list = NULL;
	while (bufscale_warm_start && loaded && save_step())
		;
}

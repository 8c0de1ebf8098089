/*-------------------------------------------------------------------------
 *
 * buf_keep.c
 *	  Buffers that are passed over as victims.
 *
 * We are given a list of relation files and a limit, and mark the buffers that
 * hold pages of those files, up to the limit: as they are read, or, when the
 * list or the limit changes, in buffer order, which goes for unmarking too.  The
 * search for a victim and the rings ask BufferKeepSpares().  We know nothing
 * of names or catalogs; utils/cache/keep_relations.c supplies the list.
 *
 * A mark is reconsidered, under the header lock, when the buffer's tag changes
 * and when it is about to be a victim.  The latter is how a page that came
 * when there was no room gets its turn.  A hit has no part in any of this.
 *
 * REVIEW: the holder of a header lock can take no other lock, so it reads the
 * list and the limit without one.  There are two copies of the list.  A writer
 * fills the spare one, puts it in force, and then reviews every buffer.  It
 * stores, passes a barrier, and reads each state word; a reader locks a state
 * word, which is a barrier too, and then loads.  So either the reader sees the
 * change, or the review sees the lock and waits for it, or it sees what the
 * reader did.  After a review no mark rests on the old list or limit, and
 * nobody is still reading the old copy, which the next writer may reuse.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/buf_keep.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/int.h"
#include "miscadmin.h"
#include "storage/buf_keep.h"
#include "storage/buf_numa.h"
#include "storage/bufscale.h"

/*
 * Room in the list.  Both copies together take 12kB, and 4 bytes per buffer.
 * At the default limit that is a file for every one and a half kept buffers.
 */
#define MAX_FILES	(512 + NBuffers / 6)

/*
 * Whatever the setting, leave a part of the pool unmarked.  Otherwise every
 * miss would inspect all buffers before it took a kept one after all.
 */
#define MAX_PERCENT	90

/* GUC variable; it takes effect through BufferKeepSetLimit() */
int			bufscale_keep_limit = 25;

BufferKeepControl *BufferKeep = NULL;
bool	   *BufferKeepMarks = NULL;

static Size
control_size(void)
{
	return add_size(offsetof(BufferKeepControl, files),
					mul_size(MAX_FILES, 2 * sizeof(BufferKeepFile)));
}

static int
limit_in_buffers(int percent)
{
	return (int) ((int64) NBuffers * Min(percent, MAX_PERCENT) / 100);
}

Size
BufferKeepShmemSize(void)
{
	return add_size(CACHELINEALIGN(control_size()),
					CACHELINEALIGN(NBuffers * sizeof(bool)));
}

void
BufferKeepShmemInit(void)
{
	bool		found;

	BufferKeep = ShmemInitStruct("Buffer Keep Files", control_size(), &found);
	BufferKeepMarks = ShmemInitStruct("Buffer Keep Marks",
									  NBuffers * sizeof(bool), &found);
	BufferNumaPlaceArray(BufferKeepMarks, sizeof(bool));
	if (!found)
	{
		memset(BufferKeep, 0, offsetof(BufferKeepControl, files));
		BufferKeep->limit = limit_in_buffers(bufscale_keep_limit);
		pg_atomic_init_u32(&BufferKeep->nmarked, 0);
		LWLockInitialize(&BufferKeep->lock, LWLockNewTrancheId());
		memset(BufferKeepMarks, 0, NBuffers * sizeof(bool));
	}
	LWLockRegisterTranche(BufferKeep->lock.tranche, "BufferKeep");
}

static inline BufferKeepFile *
file_list(int copy)
{
	return &BufferKeep->files[copy * MAX_FILES];
}

static inline uint64
file_key(Oid database, RelFileNumber number)
{
	return (uint64) database << 32 | number;
}

static int
compare_files(const void *a, const void *b)
{
	const BufferKeepFile *x = a;
	const BufferKeepFile *y = b;

	return pg_cmp_u64(file_key(x->database, x->number),
					  file_key(y->database, y->number));
}

/* The position of the first file that does not sort before the key */
static inline int
lower_bound(const BufferKeepFile *files, int nfiles, uint64 key)
{
	int			low = 0;
	int			high = nfiles;

	while (low < high)
	{
		int			middle = low + (high - low) / 2;

		if (file_key(files[middle].database, files[middle].number) < key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/*
 * Is this file listed?  The caller holds a header lock or BufferKeep->lock.
 */
bool
BufferKeepHasFile(Oid database, RelFileNumber number)
{
	int			copy = *(volatile int *) &BufferKeep->current;
	const BufferKeepFile *files = file_list(copy);
	int			nfiles;
	int			i;

	pg_read_barrier();			/* pairs with the one in switch_lists() */

	nfiles = BufferKeep->nfiles[copy];
	i = lower_bound(files, nfiles, file_key(database, number));
	return i < nfiles && files[i].database == database && files[i].number == number;
}

static inline bool
holds_listed_page(const BufferDesc *buf, uint32 state)
{
	return (state & BM_TAG_VALID) &&
		BufferKeepHasFile(buf->tag.dbOid, BufTagGetRelNumber(&buf->tag));
}

/* Count one more mark, if the limit allows. */
static bool
count_mark(void)
{
	uint32		count = pg_atomic_read_u32(&BufferKeep->nmarked);

	while ((int) count < BufferKeep->limit)
	{
		if (pg_atomic_compare_exchange_u32(&BufferKeep->nmarked, &count, count + 1))
			return true;
	}
	return false;
}

static void
unmark(int buf_id)
{
	BufferKeepMarks[buf_id] = false;
	pg_atomic_fetch_sub_u32(&BufferKeep->nmarked, 1);
}

/*
 * Mark or unmark a buffer whose header is locked, to suit the page in it.
 * Returns whether it is marked now.
 */
bool
BufferKeepUpdateMark(BufferDesc *buf, uint32 state)
{
	bool	   *mark = &BufferKeepMarks[buf->buf_id];

	if (!holds_listed_page(buf, state))
	{
		if (*mark)
			unmark(buf->buf_id);
	}
	else if (!*mark && count_mark())
		*mark = true;

	return *mark;
}

/*
 * Bring every mark in line with the list and the limit.  Returns whether some
 * page was left unmarked for want of room.
 */
static bool
review_buffers(void)
{
	bool		refused = false;

	for (int buf_id = 0; buf_id < NBuffers; buf_id++)
	{
		BufferDesc *buf = GetBufferDescriptor(buf_id);
		uint32		state = pg_atomic_read_u32(&buf->state);

		/*
		 * Most buffers need no change, and no lock to tell that: if we
		 * misread the tag or the mark, then whoever is changing it has seen
		 * our news.
		 */
		if (!(state & BM_LOCKED))
		{
			pg_read_barrier();	/* pairs with the one in UnlockBufHdr() */

			if (!holds_listed_page(buf, state) && !BufferKeepMarks[buf_id])
				continue;
		}

		state = LockBufHdr(buf);
		if (!BufferKeepUpdateMark(buf, state))
			refused |= holds_listed_page(buf, state);
		else if (BufferKeepCount() > BufferKeep->limit)
			unmark(buf_id);
		UnlockBufHdr(buf, state);
	}
	return refused;
}

/* Follow up a change of the list or the limit; see REVIEW. */
static void
review(void)
{
	Assert(LWLockHeldByMeInMode(&BufferKeep->lock, LW_EXCLUSIVE));

	pg_memory_barrier();		/* pairs with the one in LockBufHdr() */

	/* Late in the first pass we may free room that was wanted earlier. */
	if (review_buffers() && BufferKeepCount() < BufferKeep->limit)
		(void) review_buffers();
}

/* Put the spare list in force, which the caller has filled. */
static void
switch_lists(int nfiles)
{
	int			spare = 1 - BufferKeep->current;

	BufferKeep->nfiles[spare] = nfiles;
	pg_write_barrier();			/* pairs with the one in BufferKeepHasFile() */
	BufferKeep->current = spare;
	BufferKeep->active = true;

	review();

	if (nfiles == 0)
		BufferKeep->active = false;
}

/*
 * Returns a palloc'd copy of the list.
 */
BufferKeepFile *
BufferKeepCopyFiles(int *nfiles)
{
	BufferKeepFile *files;

	LWLockAcquire(&BufferKeep->lock, LW_SHARED);
	*nfiles = BufferKeep->nfiles[BufferKeep->current];
	files = palloc_extended(*nfiles * sizeof(BufferKeepFile), MCXT_ALLOC_HUGE);
	memcpy(files, file_list(BufferKeep->current), *nfiles * sizeof(BufferKeepFile));
	LWLockRelease(&BufferKeep->lock);

	return files;
}

/*
 * Find a database's part of the list, and say whether it equals files[], which
 * is sorted.  The caller holds BufferKeep->lock.
 */
static bool
part_equals(Oid database, const BufferKeepFile *files, int nfiles,
			int *first, int *end)
{
	const BufferKeepFile *list = file_list(BufferKeep->current);
	int			length = BufferKeep->nfiles[BufferKeep->current];

	*first = lower_bound(list, length, file_key(database, InvalidRelFileNumber));
	for (*end = *first; *end < length && list[*end].database == database;)
		(*end)++;

	return nfiles == *end - *first &&
		memcmp(files, list + *first, nfiles * sizeof(BufferKeepFile)) == 0;
}

/*
 * Replace one database's part of the list.  If there is no room for all of
 * given[], the first are taken; returns how many.  Sets *changed if the list
 * changes, and otherwise leaves it alone.
 */
int
BufferKeepSetFiles(Oid database, BufferKeepFile *given, int nfiles,
				   bool *changed)
{
	BufferKeepFile *files = palloc_array(BufferKeepFile, nfiles);
	const BufferKeepFile *old;
	int			nold;
	int			first;
	int			end;
	int			room;
	bool		same;

	memcpy(files, given, nfiles * sizeof(BufferKeepFile));
	qsort(files, nfiles, sizeof(BufferKeepFile), compare_files);

	/* Most callers bring no news. */
	LWLockAcquire(&BufferKeep->lock, LW_SHARED);
	same = part_equals(database, files, nfiles, &first, &end);
	LWLockRelease(&BufferKeep->lock);
	if (same)
	{
		pfree(files);
		return nfiles;
	}

	LWLockAcquire(&BufferKeep->lock, LW_EXCLUSIVE);

	old = file_list(BufferKeep->current);
	nold = BufferKeep->nfiles[BufferKeep->current];
	same = part_equals(database, files, nfiles, &first, &end);

	room = MAX_FILES - (nold - (end - first));
	if (nfiles > room)
	{
		nfiles = room;
		memcpy(files, given, nfiles * sizeof(BufferKeepFile));
		qsort(files, nfiles, sizeof(BufferKeepFile), compare_files);
		same = part_equals(database, files, nfiles, &first, &end);
	}

	if (!same)
	{
		BufferKeepFile *spare = file_list(1 - BufferKeep->current);

		memcpy(spare, old, first * sizeof(BufferKeepFile));
		memcpy(spare + first, files, nfiles * sizeof(BufferKeepFile));
		memcpy(spare + first + nfiles, old + end,
			   (nold - end) * sizeof(BufferKeepFile));
		switch_lists(first + nfiles + nold - end);
		*changed = true;
	}

	LWLockRelease(&BufferKeep->lock);
	pfree(files);

	return nfiles;
}

/*
 * Take these files off the list, unless they have been listed for another
 * reason meanwhile.  They are in the order of BufferKeepCopyFiles().
 */
void
BufferKeepRemoveFiles(const BufferKeepFile *files, int nfiles)
{
	const BufferKeepFile *old;
	BufferKeepFile *spare;
	int			nold;
	int			nleft = 0;

	LWLockAcquire(&BufferKeep->lock, LW_EXCLUSIVE);

	old = file_list(BufferKeep->current);
	nold = BufferKeep->nfiles[BufferKeep->current];
	spare = file_list(1 - BufferKeep->current);

	for (int i = 0; i < nold; i++)
	{
		const BufferKeepFile *match;

		match = bsearch(&old[i], files, nfiles, sizeof(BufferKeepFile), compare_files);
		if (match == NULL || match->reason != old[i].reason)
			spare[nleft++] = old[i];
	}
	if (nleft < nold)
		switch_lists(nleft);

	LWLockRelease(&BufferKeep->lock);
}

/*
 * Set the share of the pool that may be marked, and unmark any excess.  Only
 * the background writer calls this, so it can read the limit without the lock.
 */
void
BufferKeepSetLimit(int percent)
{
	int			limit = limit_in_buffers(percent);

	if (BufferKeep->limit == limit)
		return;

	LWLockAcquire(&BufferKeep->lock, LW_EXCLUSIVE);
	BufferKeep->limit = limit;
	if (BufferKeep->active)
		review();
	LWLockRelease(&BufferKeep->lock);
}

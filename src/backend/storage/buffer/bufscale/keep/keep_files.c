/*-------------------------------------------------------------------------
 *
 * keep_files.c
 *	  The list of relation files whose pages are kept.
 *
 * Each database has a part of the list, which is replaced as a whole.  We know
 * nothing of names or catalogs.  keep_buffers.c reads the list, and has the
 * rules that we follow in changing it.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/keep/keep_files.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/int.h"
#include "miscadmin.h"
#include "storage/bufscale_keep_internal.h"
#include "storage/bufscale_lookup.h"

/* Any order will do among entries for one file, as long as it is total. */
static inline int
compare_files(const void *a, const void *b)
{
	int			order = pg_cmp_u64(BufferKeepFileKey(a), BufferKeepFileKey(b));

	return order != 0 ? order : memcmp(a, b, sizeof(BufferKeepFile));
}

#define ST_SORT			sort_files
#define ST_ELEMENT_TYPE	BufferKeepFile
#define ST_COMPARE(a, b)	compare_files(a, b)
#define ST_SCOPE		static
#define ST_DEFINE
#include "lib/sort_template.h"

/* Returns the list in force, or with an offset of 1 the spare copy. */
static BufferKeepFile *
locked_list(int offset, int *nfiles)
{
	Assert(LWLockHeldByMe(&BufferKeep->lock));

	return BufferKeepList(pg_atomic_read_u32(&BufferKeep->version) + offset, nfiles);
}

/* Review the buffers of the files that are in only one of two sorted lists. */
static void
review_difference(const BufferKeepFile *a, int na, const BufferKeepFile *b, int nb)
{
	BufferRelScan scan;
	bool		differ = false;
	int			buf_id;

	BufferRelScanBegin(&scan, NULL, 0, 0);
	for (int i = 0, j = 0; i < na || j < nb;)
	{
		int			order = i == na ? 1 : j == nb ? -1 :
			pg_cmp_u64(BufferKeepFileKey(&a[i]), BufferKeepFileKey(&b[j]));
		const BufferKeepFile *file = order < 0 ? &a[i] : &b[j];

		i += order <= 0;
		j += order >= 0;
		if (order != 0 && RelFileNumberIsValid(file->number))
		{
			BufferRelScanAdd(&scan, file->database, file->number);
			differ = true;
		}
	}

	while (differ && (buf_id = BufferRelScanNext(&scan)) >= 0)
		BufferKeepReview(buf_id);
}

/* Put the spare copy in force, which the caller has filled. */
static void
switch_lists(int nfiles)
{
	uint32		version = pg_atomic_read_u32(&BufferKeep->version);
	int			nold;
	const BufferKeepFile *old = locked_list(0, &nold);
	const BufferKeepFile *files;

	Assert(LWLockHeldByMeInMode(&BufferKeep->lock, LW_EXCLUSIVE));
	Assert(nfiles <= BUFFER_KEEP_MAX_FILES);

	BufferKeep->nfiles[(version + 1) % 2] = nfiles;
	BufferKeep->active = true;

	/* This is the full barrier of VERSIONS and NO PAGE IS MISSED. */
	pg_atomic_fetch_add_u32(&BufferKeep->version, 1);

	files = locked_list(0, &nfiles);
	review_difference(old, nold, files, nfiles);
	BufferKeepFillRoom();

	if (nfiles == 0)
	{
		Assert(BufferKeepCount() == 0);
		BufferKeep->active = false;
	}
}

/*
 * Returns a palloc'd copy of the list.
 */
BufferKeepFile *
BufferKeepCopyFiles(int *nfiles)
{
	const BufferKeepFile *list;
	BufferKeepFile *files;

	LWLockAcquire(&BufferKeep->lock, LW_SHARED);
	list = locked_list(0, nfiles);
	files = palloc_extended(*nfiles * sizeof(BufferKeepFile), MCXT_ALLOC_HUGE);
	memcpy(files, list, *nfiles * sizeof(BufferKeepFile));
	LWLockRelease(&BufferKeep->lock);

	return files;
}

/*
 * Find a database's part of the list, and say whether it equals files[], which
 * is sorted.
 */
static bool
part_equals(Oid database, const BufferKeepFile *files, int nfiles,
			int *first, int *end)
{
	int			length;
	const BufferKeepFile *list = locked_list(0, &length);

	for (*first = 0; *first < length && list[*first].database < database;)
		(*first)++;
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
	sort_files(files, nfiles);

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

	old = locked_list(0, &nold);
	same = part_equals(database, files, nfiles, &first, &end);

	room = BUFFER_KEEP_MAX_FILES - (nold - (end - first));
	if (nfiles > room)
	{
		nfiles = room;
		memcpy(files, given, nfiles * sizeof(BufferKeepFile));
		sort_files(files, nfiles);
		same = part_equals(database, files, nfiles, &first, &end);
	}

	if (!same)
	{
		int			unused;
		BufferKeepFile *spare = locked_list(1, &unused);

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
 * Take these files off the list, unless their entries have changed meanwhile.
 * They are in the order of BufferKeepCopyFiles().
 */
void
BufferKeepRemoveFiles(const BufferKeepFile *files, int nfiles)
{
	const BufferKeepFile *old;
	BufferKeepFile *spare;
	int			nold;
	int			nleft;

	LWLockAcquire(&BufferKeep->lock, LW_EXCLUSIVE);

	old = locked_list(0, &nold);
	spare = locked_list(1, &nleft);
	nleft = 0;

	for (int i = 0; i < nold; i++)
	{
		if (!bsearch(&old[i], files, nfiles, sizeof(BufferKeepFile), compare_files))
			spare[nleft++] = old[i];
	}
	if (nleft < nold)
		switch_lists(nleft);

	LWLockRelease(&BufferKeep->lock);
}

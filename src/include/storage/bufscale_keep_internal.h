/*-------------------------------------------------------------------------
 *
 * bufscale_keep_internal.h
 *	  For the files in keep/, and for the settings, the views and the tests.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_keep_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_KEEP_INTERNAL_H
#define BUFSCALE_KEEP_INTERNAL_H

#include "miscadmin.h"
#include "storage/bufscale_keep.h"

/* Each copy of the list has room for this many files. */
#define BUFFER_KEEP_MAX_FILES	(512 + NBuffers / 6)

/* ----------------
 * keep_buffers.c
 * ----------------
 */

extern PGDLLIMPORT int bufscale_keep_limit;

extern bool BufferKeepHasFile(uint32 version, Oid database, RelFileNumber number);
extern void BufferKeepReview(int buf_id);
extern void BufferKeepFillRoom(void);

/* Returns the copy that holds a version of the list, and its length. */
static inline BufferKeepFile *
BufferKeepList(uint32 version, int *nfiles)
{
	*nfiles = BufferKeep->nfiles[version % 2];
	return &BufferKeep->files[version % 2 * BUFFER_KEEP_MAX_FILES];
}

/* The list is sorted by this. */
static inline uint64
BufferKeepFileKey(const BufferKeepFile *file)
{
	return (uint64) file->database << 32 | file->number;
}

/* Returns how many buffers may be kept. */
static inline int
BufferKeepLimit(void)
{
	return (int) (pg_atomic_read_u64(&BufferKeep->limit_and_count) >> 32);
}

#endif							/* BUFSCALE_KEEP_INTERNAL_H */

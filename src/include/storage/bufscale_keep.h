/*-------------------------------------------------------------------------
 *
 * bufscale_keep.h
 *	  Buffers that are passed over as victims.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_keep.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_KEEP_H
#define BUFSCALE_KEEP_H

#include "storage/bufscale_pool.h"

/*
 * A relation file whose pages are to be kept, in all forks.  The tablespace is
 * left out: only after OID wraparound can two files of a database differ in
 * nothing else, and then we merely keep both.  There must be no padding.
 */
typedef struct BufferKeepFile
{
	Oid			database;
	RelFileNumber number;		/* invalid for a relation without storage */

	/* The rest is for keep_names.c, which remembers here what it has read. */
	uint32		reason;			/* the hash of the name that led to it */
	Oid			relation;
	Oid			parent;			/* what it belongs to; invalid if it is named */
	uint32		stamp;			/* KeepChangesStamp(), before it was read */
	int			nchildren;		/* how many belong to it; -1 to read it anew */
} BufferKeepFile;

typedef enum BufferKeepMark
{
	BUFFER_NOT_LISTED,			/* it holds no page of a listed file */
	BUFFER_WAITING,				/* it does, but there was no room */
	BUFFER_KEPT,
} BufferKeepMark;

/* The fields that every miss reads have a cache line to themselves. */
typedef struct BufferKeepControl
{
	BufferCounter refusals;		/* listed pages that found no room */

	/* Changed under the lock, and read without it */
	bool		active;			/* false: no file is listed, no buffer marked */
	pg_atomic_uint32 version;	/* of the list; its low bit chooses the copy */
	int			nfiles[2];		/* the lengths of the copies */

	char		pad[PG_CACHE_LINE_SIZE];

	/*
	 * The most buffers that may be kept in the high half, the count in the
	 * low
	 */
	pg_atomic_uint64 room;
	pg_atomic_uint32 any_waiting;	/* a hint that some buffer may be waiting */
	LWLock		lock;			/* held to change the list or the limit */

	char		pad2[PG_CACHE_LINE_SIZE];

	/* The two copies of the list, each sorted by database and number */
	BufferKeepFile files[FLEXIBLE_ARRAY_MEMBER];
} BufferKeepControl;

/* Each copy of the list has room for this many files. */
#define BUFFER_KEEP_MAX_FILES	(512 + NBuffers / 6)

/* ----------------
 * keep_marks.c
 * ----------------
 */

extern PGDLLIMPORT int bufscale_keep_limit;
extern PGDLLIMPORT BufferKeepControl *BufferKeep;

/* A BufferKeepMark for each buffer, which is changed under its header lock */
extern PGDLLIMPORT uint8 *BufferKeepMarks;

extern Size BufferKeepShmemSize(void);
extern void BufferKeepShmemInit(void);
extern bool BufferKeepHasFile(uint32 version, Oid database, RelFileNumber number);
extern void BufferKeepPageCameIn(BufferDesc *buf);
extern void BufferKeepUnmark(BufferDesc *buf);
extern bool BufferKeepIfRoom(BufferDesc *buf);
extern void BufferKeepReview(int buf_id);
extern void BufferKeepFillRoom(void);
extern void BufferKeepApplyLimit(void);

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

/*
 * A buffer whose header is locked is about to be a victim.  Keep it instead if
 * its file is listed and the limit allows, and return whether it is kept.  The
 * caller must be ready to ignore the answer if it finds no other victim.
 */
static inline bool
BufferKeepIfListed(BufferDesc *buf)
{
	return unlikely(BufferKeep->active) && BufferKeepIfRoom(buf);
}

/* Is the buffer kept?  Without its header lock, this is only a hint. */
static inline bool
BufferIsKept(int buf_id)
{
	return unlikely(BufferKeep->active) && BufferKeepMarks[buf_id] == BUFFER_KEPT;
}

/* Returns how many buffers are kept. */
static inline int
BufferKeepCount(void)
{
	return (int) (uint32) pg_atomic_read_u64(&BufferKeep->room);
}

/* Returns how many may be. */
static inline int
BufferKeepLimit(void)
{
	return (int) (pg_atomic_read_u64(&BufferKeep->room) >> 32);
}

/* ----------------
 * keep_files.c
 * ----------------
 */

extern BufferKeepFile *BufferKeepCopyFiles(int *nfiles);
extern int	BufferKeepSetFiles(Oid database, BufferKeepFile *given, int nfiles,
							   bool *changed);
extern void BufferKeepRemoveFiles(const BufferKeepFile *files, int nfiles);

#endif							/* BUFSCALE_KEEP_H */

/*-------------------------------------------------------------------------
 *
 * bufscale_keep.h
 *	  Buffers that the search for a victim must skip.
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

#include "storage/buf_internals.h"
#include "storage/bufscale_machine.h"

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

typedef enum BufferKeepState
{
	BUFFER_NOT_LISTED,			/* it holds no page of a listed file */
	BUFFER_WAITING,				/* it does, but there was no room */
	BUFFER_KEPT,
} BufferKeepState;

/* The fields that every miss reads have a cache line to themselves. */
typedef struct BufferKeepControl
{
	BufferCounter refusals;		/* listed pages that found no room */

	/* Changed under the lock, and read without it */
	bool		active;			/* false: no file is listed, no buffer kept */
	pg_atomic_uint32 version;	/* of the list; its low bit chooses the copy */
	int			nfiles[2];		/* the lengths of the copies */

	char		pad[PG_CACHE_LINE_SIZE];

	/*
	 * The most buffers that may be kept in the high half, the count in the
	 * low
	 */
	pg_atomic_uint64 limit_and_count;
	pg_atomic_uint32 any_waiting;	/* set if some buffer may be waiting */
	LWLock		lock;			/* held to change the list or the limit */

	char		pad2[PG_CACHE_LINE_SIZE];

	/* The two copies of the list, each sorted by database and number */
	BufferKeepFile files[FLEXIBLE_ARRAY_MEMBER];
} BufferKeepControl;

/* ----------------
 * keep_buffers.c
 * ----------------
 */

extern PGDLLIMPORT BufferKeepControl *BufferKeep;

/* A BufferKeepState for each buffer, which is changed under its header lock */
extern PGDLLIMPORT uint8 *BufferKeepStates;

extern void BufferKeepPageCameIn(BufferDesc *buf);
extern void BufferKeepForget(BufferDesc *buf);
extern bool BufferKeepIfRoom(BufferDesc *buf);
extern void BufferKeepApplyLimit(void);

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

/* Is the buffer kept?  Without its header lock, the answer may be stale. */
static inline bool
BufferIsKept(int buf_id)
{
	return unlikely(BufferKeep->active) && BufferKeepStates[buf_id] == BUFFER_KEPT;
}

/* Returns how many buffers are kept. */
static inline int
BufferKeepCount(void)
{
	return (int) (uint32) pg_atomic_read_u64(&BufferKeep->limit_and_count);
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

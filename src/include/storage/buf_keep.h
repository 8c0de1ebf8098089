/*-------------------------------------------------------------------------
 *
 * buf_keep.h
 *	  Buffers that are passed over as victims.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/buf_keep.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUF_KEEP_H
#define BUF_KEEP_H

#include "storage/buf_internals.h"

/*
 * A relation file whose pages are to be kept, in all forks.  The tablespace is
 * left out: only after OID wraparound can two files of a database differ in
 * nothing else, and then we merely keep both.
 */
typedef struct BufferKeepFile
{
	Oid			database;
	RelFileNumber number;
	uint32		reason;			/* for the use of whoever listed it */
} BufferKeepFile;

/*
 * The fields that a miss reads are written seldom, and share no cache line
 * with the counter and the lock.
 */
typedef struct BufferKeepControl
{
	/* Changed under the lock; read under it, or under any header lock */
	bool		active;			/* false: no file is listed, no buffer marked */
	int			limit;			/* the most buffers that may be marked */
	int			current;		/* which of the two lists is in force */
	int			nfiles[2];		/* their lengths */

	char		pad[PG_CACHE_LINE_SIZE];

	pg_atomic_uint32 nmarked;
	LWLock		lock;			/* taken before any header lock */

	char		pad2[PG_CACHE_LINE_SIZE];

	/* The two lists, each sorted by database and number */
	BufferKeepFile files[FLEXIBLE_ARRAY_MEMBER];
} BufferKeepControl;

extern PGDLLIMPORT BufferKeepControl *BufferKeep;

/* For each buffer, whether it is kept; changed under its header lock */
extern PGDLLIMPORT bool *BufferKeepMarks;

extern Size BufferKeepShmemSize(void);
extern void BufferKeepShmemInit(void);

extern bool BufferKeepUpdateMark(BufferDesc *buf, uint32 state);

extern bool BufferKeepHasFile(Oid database, RelFileNumber number);
extern BufferKeepFile *BufferKeepCopyFiles(int *nfiles);
extern int	BufferKeepSetFiles(Oid database, BufferKeepFile *given, int nfiles,
							   bool *changed);
extern void BufferKeepRemoveFiles(const BufferKeepFile *files, int nfiles);
extern void BufferKeepSetLimit(int percent);

/*
 * Should this buffer be passed over as a victim?  The caller holds its header
 * lock, and must be ready to ignore the answer if it finds no other victim.
 */
static inline bool
BufferKeepSpares(BufferDesc *buf, uint32 state)
{
	return unlikely(BufferKeep->active) && BufferKeepUpdateMark(buf, state);
}

/*
 * The caller has set or cleared the buffer's tag, and still holds the header
 * lock.  state is what it will store.
 */
static inline void
BufferKeepTagChanged(BufferDesc *buf, uint32 state)
{
	if (unlikely(BufferKeep->active))
		(void) BufferKeepUpdateMark(buf, state);
}

/* Is the buffer kept?  Without its header lock, this is only a hint. */
static inline bool
BufferKeepIsMarked(int buf_id)
{
	return unlikely(BufferKeep->active) && BufferKeepMarks[buf_id];
}

/* The number of kept buffers */
static inline int
BufferKeepCount(void)
{
	return (int) pg_atomic_read_u32(&BufferKeep->nmarked);
}

#endif							/* BUF_KEEP_H */

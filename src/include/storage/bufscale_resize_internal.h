/*-------------------------------------------------------------------------
 *
 * bufscale_resize_internal.h
 *	  For the files in resize/, and for the settings, the views and the tests.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_resize_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_RESIZE_INTERNAL_H
#define BUFSCALE_RESIZE_INTERNAL_H

#include "storage/bufscale_resize.h"
#include "utils/guc.h"

/* ----------------
 * moves.c
 * ----------------
 */

extern bool BufferMovePage(BufferDesc *from, BufferDesc *to);

/* ----------------
 * sizes.c, which explains the terms
 * ----------------
 */

extern PGDLLIMPORT int bufscale_pool_size;

extern bool check_pool_size(int *newval, void **extra, GucSource source);
extern int	BufferSizeConfigured(void);
extern int	BufferSizeSmallest(void);
extern void BufferSizeLogStartup(void);
extern void BufferSizeRetireAtStart(void);
extern void BufferSizeShares(int size, int *lengths);
extern void BufferSizeStartWith(int size);
extern void BufferSizeRetire(BufferDesc *buf);
extern void BufferSizeRestore(BufferDesc *buf, bool committed);
extern int	BufferSizeUntouched(void);

/* ----------------
 * memory_system.c
 * ----------------
 */

extern Size MemorySystemPageSize(void);
extern void MemorySystemInit(void);
extern int	MemorySystemCommit(char *start, Size size);
extern int	MemorySystemRelease(char *start, Size size);
extern void MemorySystemSetDumped(char *start, Size size, bool dumped);

/* ----------------
 * block_memory.c, which explains the steps that are numbered here
 * ----------------
 */

#define BUFFER_PEEK_GRACE_MS	100

extern bool BufferMemoryIsReserved(void);
extern Size BufferMemoryPageSize(void);
extern bool BufferMemoryPeeksAreOver(void);
extern const char *BufferMemoryCommit(char *start, char *end, int64 wanted);
extern void BufferMemoryRelease(char *start, char *end);
extern bool BufferMemoryReleaseHasFailed(void);

/* ----------------
 * draining.c
 * ----------------
 */

/* What came of a step */
typedef struct BufferDrainReport
{
	long		delay;			/* milliseconds until the next is any use */
	int			pinned;			/* buffers that the last sweep left over */
	bool		stuck;			/* has a sweep just ended that retired none? */
	bool		done;
} BufferDrainReport;

extern bool BufferDrainShouldProbe(BufferDesc *buf, int new_size);
extern void BufferDrainBegin(const int *lengths, int size, bool hurry);
extern BufferDrainReport BufferDrainStep(WritebackContext *wb_context);

/* ----------------
 * guard.c
 * ----------------
 */

/* Only guard.c writes this.  There is no lock. */
typedef struct BufferGuardStatus
{
	volatile int allowed;		/* NBuffers unless the pool is held back */
	pg_atomic_uint64 limit;		/* in bytes, or PG_INT64_MAX for none */
	pg_atomic_uint64 shrinks;
} BufferGuardStatus;

extern PGDLLIMPORT bool bufscale_memory_guard;
extern PGDLLIMPORT BufferGuardStatus *BufferGuard;

extern void BufferGuardLogStartup(void);

/* ----------------
 * resize.c
 * ----------------
 */

typedef enum BufferSizeState
{
	BUFFER_SIZE_STEADY,
	BUFFER_SIZE_GROWING,
	BUFFER_SIZE_SHRINKING,
	BUFFER_SIZE_WAITING,		/* all that is left to retire is in use */
	BUFFER_SIZE_SHORT,			/* there is not enough memory for the target */
	BUFFER_SIZE_UNWRITABLE,		/* shrinking has stopped at a failed write */
} BufferSizeState;

/* Only resize.c writes this.  There is no lock. */
typedef struct BufferResizeStatus
{
	volatile int target;		/* the size that was asked for */
	volatile BufferSizeState state;
	volatile int pinned;		/* buffers that could not be retired yet */
	bool		adopted;		/* has a background writer been here? */
} BufferResizeStatus;

extern PGDLLIMPORT BufferResizeStatus *BufferResize;

#endif							/* BUFSCALE_RESIZE_INTERNAL_H */

/*-------------------------------------------------------------------------
 *
 * memory_system.c
 *	  Takes shared memory from the kernel, and gives it back.
 *
 * To "commit" memory is to have the kernel provide its pages now, rather than at the
 * first touch.  For reserved huge pages that turns a shortage into an error code,
 * where a touch would raise SIGBUS.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/resize/memory_system.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>
#endif

#include "storage/bufscale_machine.h"
#include "storage/bufscale_resize_internal.h"

#ifdef __linux__

/* The C library's headers may be older than the kernel. */
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE	23
#endif

static bool madvise_kills;

Size
MemorySystemPageSize(void)
{
	return sysconf(_SC_PAGESIZE);
}

static int
try_madvise(void)
{
	(void) madvise(NULL, 0, MADV_DONTDUMP);
	(void) madvise(NULL, 0, MADV_DODUMP);
	(void) madvise(NULL, 0, MADV_POPULATE_WRITE);
	return madvise(NULL, 0, MADV_REMOVE);
}

/* Call this before the functions below. */
void
MemorySystemInit(void)
{
	madvise_kills = SeccompWouldKill(try_madvise);
}

/*
 * Commit whole memory pages, and leave their contents alone.  Returns 0 or an
 * errno: ENOMEM for a shortage, and ENOSYS if the call is forbidden or the kernel
 * is older than Linux 5.14.
 */
int
MemorySystemCommit(char *start, Size size)
{
	if (madvise_kills)
		return ENOSYS;
	if (madvise(start, size, MADV_POPULATE_WRITE) == 0)
		return 0;
	return errno == EINVAL || errno == EPERM ? ENOSYS : errno == EFAULT ? ENOMEM : errno;
}

/*
 * Take whole memory pages away from all processes, and free them.  Returns 0 or
 * an errno.  They stay mapped, and a touch would bring in pages of zeros.
 */
int
MemorySystemRelease(char *start, Size size)
{
	if (madvise_kills)
		return EPERM;
	return madvise(start, size, MADV_REMOVE) == 0 ? 0 : errno;
}

/*
 * Say whether some memory pages belong in a core dump of this process, and of the
 * children that it forks from now on.  If the kernel refuses, nothing changes.
 */
void
MemorySystemSetDumped(char *start, Size size, bool dumped)
{
	if (!madvise_kills)
		(void) madvise(start, size, dumped ? MADV_DODUMP : MADV_DONTDUMP);
}

#else							/* !__linux__ */

Size
MemorySystemPageSize(void)
{
	return BLCKSZ;
}

void
MemorySystemInit(void)
{
}

int
MemorySystemCommit(char *start, Size size)
{
	return ENOSYS;
}

int
MemorySystemRelease(char *start, Size size)
{
	return ENOSYS;
}

void
MemorySystemSetDumped(char *start, Size size, bool dumped)
{
}

#endif							/* __linux__ */

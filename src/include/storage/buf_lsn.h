/*-------------------------------------------------------------------------
 *
 * buf_lsn.h
 *	  Reading a shared page's LSN without locking the buffer's header.
 *
 * The LSN is stored as two 32-bit halves.  A process that has only a share lock
 * on the page may change it, provided that it holds the header lock.  So stock
 * readers take that lock too, which is two writes to the descriptor.
 *
 * The halves form an aligned word, which MarkBufferDirtyHint() writes in one
 * store and we read in one load.  That leaves extensions, which have the two
 * stores of PageSetLSN() compiled in.  For their sake a reader:
 *
 * 1. loads the word;
 * 2. sees that the header is not locked;
 * 3. loads the word again, and finds it unchanged.
 *
 * If step 1 falls between a writer's two stores, step 2 either fails or shows
 * that the writer has finished, and step 3 then sees both halves.  A later
 * writer could recreate the torn value, but only with an LSN that is at least
 * 4GB further on and has the same low half as the one that step 1 found there.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/buf_lsn.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUF_LSN_H
#define BUF_LSN_H

#include "storage/buf_internals.h"
#include "utils/injection_point.h"

typedef union BufferLSNWord
{
	uint64		word;
	PageXLogRecPtr halves;
} BufferLSNWord;

StaticAssertDecl(offsetof(PageHeaderData, pd_lsn) == 0 &&
				 sizeof(PageXLogRecPtr) == sizeof(uint64),
				 "the LSN must be the first word of a page");

/* Like PageSetLSN(), for a caller that relies on the header lock. */
static inline void
BufferWriteLSN(BufferDesc *buf, Page page, XLogRecPtr lsn)
{
	BufferLSNWord value;

	Assert(pg_atomic_read_u32(&buf->state) & BM_LOCKED);

	PageXLogRecPtrSet(value.halves, lsn);
	*(volatile uint64 *) page = value.word;
}

/* Returns false if the caller has to take the header lock after all. */
static inline bool
BufferTryReadLSN(BufferDesc *buf, const PageData *page, XLogRecPtr *lsn)
{
#ifdef PG_HAVE_8BYTE_SINGLE_COPY_ATOMICITY
	const volatile uint64 *word = (const volatile uint64 *) page;
	BufferLSNWord value = {.word = *word};

	INJECTION_POINT("buffer-lsn-after-load", buf);

	/* Pairs with the full barrier in LockBufHdr(), before the first store. */
	pg_read_barrier();
	if (unlikely(pg_atomic_read_u32(&buf->state) & BM_LOCKED))
		return false;

	/* Pairs with the write barrier in UnlockBufHdr(), after the second. */
	pg_read_barrier();
	*lsn = PageXLogRecPtrGet(value.halves);
	return likely(*word == value.word);
#else
	return false;
#endif
}

#endif							/* BUF_LSN_H */

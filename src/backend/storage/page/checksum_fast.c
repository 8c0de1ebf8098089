/*-------------------------------------------------------------------------
 *
 * checksum_fast.c
 *	  Page checksums with the widest vectors that the CPU has.
 *
 * The checksum is made for vectors of 32-bit multiplications, which the x86-64
 * baseline lacks, so a portable build emulates them.  We compile the very same
 * source, checksum_impl.h, once more for AVX2, and choose at run time.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/page/checksum_fast.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/checksum.h"
#include "storage/checksum_fast.h"

/* The run-time check needs the support library of GCC or Clang. */
#if defined(__x86_64__) && defined(__linux__) && !defined(__AVX2__) && \
	__has_attribute(target) && __has_attribute(flatten)
#define USE_AVX2_CHECKSUM
#endif

#ifdef USE_AVX2_CHECKSUM

/*
 * The definition in checksum_impl.h inherits the attributes of this
 * declaration, and "flatten" draws its inner loop in with it.
 */
static uint16 pg_checksum_page_avx2(char *page, BlockNumber blkno)
			__attribute__((target("avx2"), flatten));

#define pg_checksum_page pg_checksum_page_avx2
#include "storage/checksum_impl.h"
#undef pg_checksum_page

#endif

/*
 * The same as pg_checksum_page().
 */
uint16
pg_checksum_page_fast(char *page, BlockNumber blkno)
{
#ifdef USE_AVX2_CHECKSUM
	if (__builtin_cpu_supports("avx2"))
		return pg_checksum_page_avx2(page, blkno);
#endif
	return pg_checksum_page(page, blkno);
}

/*-------------------------------------------------------------------------
 *
 * check.h
 *	  What the test programs share: checks, and seeded random numbers.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 *-------------------------------------------------------------------------
 */
#ifndef CHECK_H
#define CHECK_H

#include "common/hashfn.h"

/* PostgreSQL's own are in a library that we do not link. */
#undef printf
#undef fprintf

#define CHECK(condition) \
	do { \
		if (!(condition)) \
		{ \
			fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
			exit(1); \
		} \
	} while (0)

static __thread uint64 random_state;

static inline uint32
random32(void)
{
	return murmurhash64(random_state += UINT64CONST(0x9E3779B97F4A7C15)) >> 32;
}

#endif							/* CHECK_H */

/*-------------------------------------------------------------------------
 *
 * buf_hash.h
 *	  The hash function for buffer tags.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/buf_hash.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUF_HASH_H
#define BUF_HASH_H

#include "common/hashfn.h"
#include "storage/buf_internals.h"

/*
 * BufTableHashCode(), inline.
 *
 * The relation and the block, which vary most, fill one word.  The other
 * fields shift that word by multiples of large odd constants (the fractions
 * of the golden ratio and of the square root of 3), so two tags seldom give
 * the same word.  MurmurHash3's finalizer then makes every bit of the result
 * depend on every bit of the word.  All bits matter: the low ones choose the
 * lock partition, and tags come in regular patterns.
 */
static inline uint32
BufferTagHash(const BufferTag *tag)
{
	uint64		page = ((uint64) BufTagGetRelNumber(tag) << 32) | tag->blockNum;
	uint64		database = ((uint64) tag->spcOid << 32) | tag->dbOid;
	uint64		forknum = (uint32) BufTagGetForkNum(tag);

	return (uint32) murmurhash64(page +
								 database * UINT64CONST(0x9E3779B97F4A7C15) +
								 forknum * UINT64CONST(0xBB67AE8584CAA73B));
}

#endif							/* BUF_HASH_H */

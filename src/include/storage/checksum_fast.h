/*-------------------------------------------------------------------------
 *
 * checksum_fast.h
 *	  Page checksums with the widest vectors that the CPU has.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/checksum_fast.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef CHECKSUM_FAST_H
#define CHECKSUM_FAST_H

#include "storage/block.h"

extern uint16 pg_checksum_page_fast(char *page, BlockNumber blkno);

#endif							/* CHECKSUM_FAST_H */

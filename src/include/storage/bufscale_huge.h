/*-------------------------------------------------------------------------
 *
 * bufscale_huge.h
 *	  Transparent huge pages for shared memory.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_huge.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_HUGE_H
#define BUFSCALE_HUGE_H

/* ----------------
 * huge_segment.c
 * ----------------
 */

/* The size of the transparent huge pages that the segment is to get, or 0 */
extern PGDLLIMPORT Size BufferHugeCollapseSize;

extern void *BufferHugeSegmentAddress(Size size);

/* ----------------
 * collapse.c
 * ----------------
 */

extern void BufferCollapseFollowSize(bool grown);

#endif							/* BUFSCALE_HUGE_H */

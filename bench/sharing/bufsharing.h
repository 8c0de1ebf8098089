/*
 * bufsharing.h
 *	  What the two files of the module share.
 */
#ifndef BUFSHARING_H
#define BUFSHARING_H

/* The cache line of every x86-64 CPU.  PG_CACHE_LINE_SIZE is twice that. */
#define LINE_SIZE	64

extern char *segment_edge(int direction);

#endif							/* BUFSHARING_H */

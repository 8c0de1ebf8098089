/*-------------------------------------------------------------------------
 *
 * bufscale_warm_internal.h
 *	  For the files in warm/, and for the settings, the views and the tests.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_warm_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_WARM_INTERNAL_H
#define BUFSCALE_WARM_INTERNAL_H

#include "storage/bufscale_warm.h"
#include "utils/hsearch.h"

/* ----------------
 * page_list.c, which describes the format
 * ----------------
 */

/* One fork of a relation.  There must be no padding. */
typedef struct PageListFile
{
	RelFileLocator locator;
	int32		fork;
} PageListFile;

/* A page is its rank, the index of its file, and its block number. */
#define PAGE_LIST_RANKS			4
#define PAGE_LIST_PAGE(rank, file, block)	((uint64) (rank) << 62 | (uint64) (file) << 32 | (block))
#define PAGE_LIST_RANK(page)	((int) ((page) >> 62))
#define PAGE_LIST_FILE(page)	((uint32) ((page) >> 32) & 0x3FFFFFFF)
#define PAGE_LIST_BLOCK(page)	((BlockNumber) (page))

/* All of it lies in the memory context in which it was made. */
typedef struct PageList
{
	uint64	   *pages;			/* sorted, if the list was opened */
	int			npages;
	PageListFile *files;
	int			nfiles;
	HTAB	   *file_indexes;

	/* While the list is being collected */
	int			max_pages;
	int			next_buffer;
	int			next_older;
} PageList;

extern PageList *PageListBegin(void);
extern bool PageListCollect(PageList *list);
extern bool PageListCarryOver(PageList *list, const PageList *older);
extern char *PageListFinish(PageList *list, Size *size);
extern PageList *PageListOpen(char *image, Size size, const char **problem);
extern int	PageListFind(const PageList *list, const BufferTag *tag);

/* ----------------
 * warming.c
 * ----------------
 */

typedef struct Warming Warming;

extern Warming *WarmingBegin(const PageList *list);
extern bool WarmingStep(Warming *warming);
extern int	WarmingEnd(Warming *warming);

/* ----------------
 * warm_start.c
 * ----------------
 */

extern PGDLLIMPORT bool bufscale_warm_start;

extern void WarmStartSaveAtStop(void);

#endif							/* BUFSCALE_WARM_INTERNAL_H */

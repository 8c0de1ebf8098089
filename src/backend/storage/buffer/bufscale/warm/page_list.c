/*-------------------------------------------------------------------------
 *
 * page_list.c
 *	  A list of the pages that are in the pool.
 *
 * The list is stored and passed on as an "image", in the machine's byte order:
 *
 * 		a PageListHeader
 * 		npages pages of eight bytes each, in any order; see PAGE_LIST_PAGE()
 * 		nfiles PageListFiles
 *
 * The best pages have rank 0.  The reader sorts, so that collecting stays quick enough
 * for a shutdown.  Any change to the image needs a new FORMAT_VERSION.
 *
 * Collecting takes no lock, so a page that is just being replaced may be left out or
 * be named wrongly.
 *
 * ONLY NUMBERS: an image may come from anywhere.  It has no names, and the reader
 * accepts only numbers that a relation of this cluster could have.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/warm/page_list.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/pg_tablespace_d.h"
#include "common/int.h"
#include "port/pg_crc32c.h"
#include "storage/bufscale_lookup.h"
#include "storage/bufscale_policy.h"
#include "storage/bufscale_registry.h"
#include "storage/bufscale_warm_internal.h"
#include "utils/memutils.h"

#define FORMAT_MAGIC		0x4C475042
#define FORMAT_VERSION		1

/* An image must fit in a bytea.  This is enough for a pool of 512GB. */
#define MAX_PAGES			(64 * 1024 * 1024)

/* A call of PageListCollect() looks at so many buffers, in about a millisecond. */
#define STEP_BUFFERS		32768

typedef struct PageListHeader
{
	uint32		magic;
	uint32		version;
	pg_crc32c	crc;			/* of all that follows it */
	uint32		block_size;
	uint64		system_identifier;
	uint32		npages;
	uint32		nfiles;
} PageListHeader;

typedef struct PageListFileIndex
{
	PageListFile file;			/* the hash key */
	int			index;
} PageListFileIndex;

#define ST_SORT				sort_pages
#define ST_ELEMENT_TYPE		uint64
#define ST_COMPARE(a, b)	pg_cmp_u64(*(a), *(b))
#define ST_SCOPE			static
#define ST_DEFINE
#include "lib/sort_template.h"

static PageList *
make_list(void)
{
	PageList   *list = palloc0_object(PageList);
	HASHCTL		options = {
		.keysize = sizeof(PageListFile),
		.entrysize = sizeof(PageListFileIndex),
		.hcxt = CurrentMemoryContext
	};

	list->file_indexes = hash_create("Page List Files", 256, &options,
									 HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	return list;
}

static inline PageListFile
file_of(const BufferTag *tag)
{
	PageListFile file = {BufTagGetRelFileLocator(tag), BufTagGetForkNum(tag)};

	return file;
}

/* See ONLY NUMBERS. */
static bool
is_possible(const PageListFile *file)
{
	return file->fork >= 0 && file->fork <= MAX_FORKNUM &&
		RelFileNumberIsValid(file->locator.relNumber) && OidIsValid(file->locator.spcOid) &&
		(file->locator.spcOid == GLOBALTABLESPACE_OID) == !OidIsValid(file->locator.dbOid);
}

static pg_crc32c
checksum(const char *image, Size size)
{
	Size		start = offsetof(PageListHeader, crc) + sizeof(pg_crc32c);
	pg_crc32c	crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, image + start, size - start);
	FIN_CRC32C(crc);
	return crc;
}

/*
 * Begin to collect the pages of the pool.
 */
PageList *
PageListBegin(void)
{
	PageList   *list = make_list();
	char	   *image;

	list->max_pages = Min(BufferPoolActiveSize(), MAX_PAGES);
	image = palloc(sizeof(PageListHeader) + list->max_pages * sizeof(uint64));
	list->pages = (uint64 *) (image + sizeof(PageListHeader));
	return list;
}

static int
index_of(PageList *list, const PageListFile *file)
{
	bool		found;
	PageListFileIndex *entry = hash_search(list->file_indexes, file, HASH_ENTER, &found);

	if (!found)
		entry->index = list->nfiles++;
	return entry->index;
}

/* The ranks are for kept pages, and those used often, again, and only once. */
static int
rank_of(int worth)
{
	if (worth == BUFFER_TOP_WORTH)
		return 0;
	if (worth >= BUFFER_WORTH(BM_MAX_USAGE_COUNT - 1, false))
		return 1;
	return worth > BUFFER_WORTH(1, false) ? 2 : 3;
}

/*
 * Collect some more pages.  Returns false if there are no more.
 */
bool
PageListCollect(PageList *list)
{
	int			end = Min(list->next_buffer + STEP_BUFFERS, NBuffers);
	PageListFile last = {0};
	int			index = -1;

	for (; list->next_buffer < end && list->npages < list->max_pages; list->next_buffer++)
	{
		int			worth = BufferWorth(list->next_buffer);
		BufferTag	tag = *(volatile BufferTag *) &GetBufferDescriptor(list->next_buffer)->tag;
		PageListFile file = file_of(&tag);

		if (worth == 0 || !is_possible(&file) || !BlockNumberIsValid(tag.blockNum))
			continue;

		/* Neighbors often hold pages of the same file. */
		if (memcmp(&file, &last, sizeof(file)) != 0)
			index = index_of(list, &file);
		last = file;
		list->pages[list->npages++] = PAGE_LIST_PAGE(rank_of(worth), index, tag.blockNum);
	}
	return list->next_buffer < NBuffers && list->npages < list->max_pages;
}

/*
 * Fill a list up to the size of the pool with the best pages of an older one that
 * do not seem to be in the pool.  Call this until it returns false.
 */
bool
PageListCarryOver(PageList *list, const PageList *older)
{
	int			end = Min(list->next_older + STEP_BUFFERS, older->npages);

	while (list->next_older < end && list->npages < list->max_pages)
	{
		uint64		page = older->pages[list->next_older++];
		const PageListFile *file = &older->files[PAGE_LIST_FILE(page)];
		BufferTag	tag;

		InitBufferTag(&tag, &file->locator, file->fork, PAGE_LIST_BLOCK(page));
		if (BufferLookupCandidate(&tag, BufferTagHash(&tag), false) == NULL)
			list->pages[list->npages++] =
				PAGE_LIST_PAGE(PAGE_LIST_RANK(page), index_of(list, file), tag.blockNum);
	}
	return list->next_older < older->npages && list->npages < list->max_pages;
}

/*
 * Turn the list that has been collected into an image.  That uses the list up.
 */
char *
PageListFinish(PageList *list, Size *size)
{
	Size		files_at = sizeof(PageListHeader) + list->npages * sizeof(uint64);
	PageListHeader header = {
		.magic = FORMAT_MAGIC,
		.version = FORMAT_VERSION,
		.block_size = BLCKSZ,
		.system_identifier = GetSystemIdentifier(),
		.npages = list->npages,
		.nfiles = list->nfiles
	};
	HASH_SEQ_STATUS scan;
	PageListFileIndex *entry;
	char	   *image;

	*size = files_at + list->nfiles * sizeof(PageListFile);
	image = repalloc((char *) list->pages - sizeof(PageListHeader), *size);
	list->pages = NULL;

	hash_seq_init(&scan, list->file_indexes);
	while ((entry = hash_seq_search(&scan)) != NULL)
		((PageListFile *) (image + files_at))[entry->index] = entry->file;

	memcpy(image, &header, sizeof(header));
	((PageListHeader *) image)->crc = checksum(image, *size);
	return image;
}

static const char *
check_header(const char *image, Size size)
{
	const PageListHeader *header = (const PageListHeader *) image;

	if (size < sizeof(PageListHeader) || header->magic != FORMAT_MAGIC)
		return _("It is not a list of pages.");
	if (header->version != FORMAT_VERSION)
		return _("It was made by another version of bufscale.");
	if (size != sizeof(PageListHeader) + (uint64) header->npages * sizeof(uint64) +
		(uint64) header->nfiles * sizeof(PageListFile) ||
		header->npages > MAX_PAGES || header->nfiles > header->npages ||
		!EQ_CRC32C(header->crc, checksum(image, size)))
		return _("It is incomplete or damaged.");
	if (header->system_identifier != GetSystemIdentifier() || header->block_size != BLCKSZ)
		return _("It was made by another cluster.");
	return NULL;
}

/*
 * Check an image in palloc'd memory, and make a sorted list of it in place.
 * Returns NULL if it is no good, and then sets *problem to a sentence.
 */
PageList *
PageListOpen(char *image, Size size, const char **problem)
{
	const PageListHeader *header = (const PageListHeader *) image;
	PageList   *list;

	if ((*problem = check_header(image, size)) != NULL)
		return NULL;

	list = make_list();
	list->npages = header->npages;
	list->pages = (uint64 *) (image + sizeof(PageListHeader));
	list->files = (PageListFile *) (list->pages + list->npages);

	*problem = _("It names pages that cannot exist.");
	for (int i = 0; i < header->nfiles; i++)
	{
		if (!is_possible(&list->files[i]) || index_of(list, &list->files[i]) != i)
			return NULL;
	}
	for (int i = 0; i < list->npages; i++)
	{
		if (PAGE_LIST_FILE(list->pages[i]) >= list->nfiles ||
			!BlockNumberIsValid(PAGE_LIST_BLOCK(list->pages[i])))
			return NULL;
	}
	*problem = NULL;

	sort_pages(list->pages, list->npages);
	return list;
}

static int
compare_pages(const void *a, const void *b)
{
	return pg_cmp_u64(*(const uint64 *) a, *(const uint64 *) b);
}

/*
 * Returns the position of a page in a list that was opened, or -1.
 */
int
PageListFind(const PageList *list, const BufferTag *tag)
{
	PageListFile file = file_of(tag);
	const PageListFileIndex *entry = hash_search(list->file_indexes, &file, HASH_FIND, NULL);

	for (int rank = 0; entry != NULL && rank < PAGE_LIST_RANKS; rank++)
	{
		uint64		page = PAGE_LIST_PAGE(rank, entry->index, tag->blockNum);
		const uint64 *found = bsearch(&page, list->pages, list->npages, sizeof(uint64), compare_pages);

		if (found != NULL)
			return found - list->pages;
	}
	return -1;
}

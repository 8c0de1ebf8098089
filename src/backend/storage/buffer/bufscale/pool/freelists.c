/*-------------------------------------------------------------------------
 *
 * freelists.c
 *	  A list of free buffers for each partition of the pool.
 *
 * A buffer only ever goes on the list of the partition that holds it, so one
 * lock always guards its freeNext link.  A process that needs a buffer
 * comes here before it searches for a victim.
 *
 * The lists may be stale.  They hold no pin, and rings and the clock take
 * buffers without consulting them, so a listed buffer may be in use and an
 * empty one may be on no list.  We check each under its header lock, and the
 * clock finds the ones that we do not know of.
 *
 * The lists of a node are used up together, a run of buffers at a time.  The
 * partitions are later swept side by side, so that way the pages that came in
 * first are also the first to be considered for eviction.
 *
 * No process holds a list's lock together with any other spinlock.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/pool/freelists.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/bufscale_modules.h"
#include "storage/bufscale_numa.h"
#include "storage/bufscale_pool.h"
#include "storage/bufscale_registry.h"

StaticAssertDecl(sizeof(BufferFreeListPadded) == PG_CACHE_LINE_SIZE,
				 "BufferFreeList must fit in a cache line");

/* A run is this part of a partition, and at most this many buffers. */
#define RUNS_PER_PARTITION	64
#define MAX_RUN				64

BufferFreeListControl *BufferFreeLists = NULL;

static Size
control_size(int npartitions)
{
	return offsetof(BufferFreeListControl, lists) +
		npartitions * sizeof(BufferFreeListPadded);
}

Size
BufferFreeListShmemSize(void)
{
	return control_size(BufferPartitionPlannedCount());
}

/*
 * BufferManagerShmemInit() has chained all buffers in order.  We cut that
 * chain after the active buffers of each partition.
 */
void
BufferFreeListShmemInit(void)
{
	bool		found;

	BufferFreeLists = ShmemInitStruct("Buffer Freelists",
									  control_size(BufferPartitions->count),
									  &found);
	if (found)
		return;

	pg_atomic_init_u32(&BufferFreeLists->nonempty, BufferPartitions->count);

	for (int i = 0; i < BufferPartitions->count; i++)
	{
		const BufferPartition *part = GetBufferPartition(i);
		BufferFreeList *list = GetBufferFreeList(i);
		BufferDesc *last = GetBufferDescriptor(part->first + part->active - 1);

		SpinLockInit(&list->mutex);
		list->head = part->first;
		list->nfree = part->active;
		pg_atomic_init_u64(&list->allocations, 0);
		last->freeNext = FREENEXT_END_OF_LIST;
	}
}

/* Unlink the first buffer of a list; NULL if there is none. */
static BufferDesc *
list_pop(BufferFreeList *list)
{
	BufferDesc *buf = NULL;

	/* Don't make others wait just to learn that it is empty. */
	if (*(volatile int *) &list->nfree == 0)
		return NULL;

	SpinLockAcquire(&list->mutex);
	if (list->nfree > 0)
	{
		buf = GetBufferDescriptor(list->head);
		Assert(buf->freeNext != FREENEXT_NOT_IN_LIST);
		list->head = buf->freeNext;
		buf->freeNext = FREENEXT_NOT_IN_LIST;
		Assert((list->head == FREENEXT_END_OF_LIST) == (list->nfree == 1));
		if (--list->nfree == 0)
			pg_atomic_fetch_sub_u32(&BufferFreeLists->nonempty, 1);
	}
	SpinLockRelease(&list->mutex);

	return buf;
}

/* Take the first buffer of a list that is still free, and lock its header. */
static BufferDesc *
list_take(int partno, uint32 *buf_state)
{
	BufferFreeList *list = GetBufferFreeList(partno);
	BufferDesc *buf;

	while ((buf = list_pop(list)) != NULL)
	{
		uint32		state = LockBufHdr(buf);

		if (BUF_STATE_GET_REFCOUNT(state) == 0 &&
			BUF_STATE_GET_USAGECOUNT(state) == 0)
		{
			pg_atomic_fetch_add_u64(&list->allocations, 1);
			if (BufferNumaPlaced)
				BufferNumaCountAllocation(partno);
			*buf_state = state;
			break;
		}
		UnlockBufHdr(buf, state);
	}
	return buf;
}

/* Returns the share of a partition that is on its list, as of a moment ago. */
static inline double
free_share(int partno)
{
	return (double) *(volatile int *) &GetBufferFreeList(partno)->nfree /
		GetBufferPartition(partno)->active;
}

/* Returns the list to try first.  A run goes to the fullest on home's node. */
static int
choose_list(void)
{
	static int	chosen = 0;
	static int	run_left = 0;
	int			home = BufferPartitionHome();
	int			node = GetBufferPartition(home)->node;

	if (--run_left > 0 && GetBufferPartition(chosen)->node == node)
		return chosen;

	chosen = home;
	for (int i = 0; i < BufferPartitions->count; i++)
	{
		if (GetBufferPartition(i)->node == node && free_share(i) > free_share(chosen))
			chosen = i;
	}
	run_left = Min(GetBufferPartition(chosen)->active / RUNS_PER_PARTITION, MAX_RUN);
	return chosen;
}

/* Try the lists on the first one's node, or else all the others. */
static BufferDesc *
search_lists(int first, bool local, uint32 *buf_state)
{
	int			node = GetBufferPartition(first)->node;
	int			partno = first;
	BufferDesc *buf = NULL;

	do
	{
		if ((GetBufferPartition(partno)->node == node) == local)
			buf = list_take(partno, buf_state);
		if (++partno == BufferPartitions->count)
			partno = 0;
	} while (buf == NULL && partno != first);

	return buf;
}

/*
 * Take a free buffer, as near to home as there is one.  It is returned
 * unpinned, with its header locked and its state in *buf_state.  Returns NULL
 * if there is none; one that is freed while we look may be left for the next
 * caller.
 */
BufferDesc *
BufferFreeListGet(uint32 *buf_state)
{
	BufferDesc *buf;
	int			first;

	if (BufferFreeListsAreEmpty())
		return NULL;

	first = choose_list();
	buf = search_lists(first, true, buf_state);
	return buf != NULL ? buf : search_lists(first, false, buf_state);
}

/*
 * Put a buffer at the head of its partition's list, unless it is listed
 * already.
 */
void
BufferFreeListPut(BufferDesc *buf)
{
	BufferFreeList *list = GetBufferFreeList(BufferPartitionOf(buf->buf_id));

	SpinLockAcquire(&list->mutex);
	if (buf->freeNext == FREENEXT_NOT_IN_LIST)
	{
		buf->freeNext = list->head;
		list->head = buf->buf_id;
		if (list->nfree++ == 0)
			pg_atomic_fetch_add_u32(&BufferFreeLists->nonempty, 1);
	}
	SpinLockRelease(&list->mutex);
}

/*
 * Make a partition's list anew, of the empty buffers among its first so many.
 * Otherwise one miss might have to discard any number of retired ones.
 */
void
BufferFreeListRebuild(int partno, int length)
{
	BufferFreeList *list = GetBufferFreeList(partno);
	int			first = GetBufferPartition(partno)->first;

	for (int left = *(volatile int *) &list->nfree; left > 0; left--)
		(void) list_pop(list);

	for (int id = first + length - 1; id >= first; id--)
	{
		BufferDesc *buf = GetBufferDescriptor(id);

		if ((pg_atomic_read_u32(&buf->state) & (BM_TAG_VALID | BUF_REFCOUNT_MASK)) == 0)
			BufferFreeListPut(buf);
	}
}

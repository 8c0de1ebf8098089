/*-------------------------------------------------------------------------
 *
 * freelists.c
 *	  A list of free buffers for each partition of the pool.
 *
 * A buffer only ever goes on the list of the partition that holds it, so one
 * lock always guards its freeNext link.  A process that needs a buffer
 * comes here before it searches for a victim.
 *
 * The lists are hints.  They hold no pin, and rings and the clock take
 * buffers without consulting them, so a listed buffer may be in use and an
 * empty one may be on no list.  We check each under its header lock, and the
 * clock finds the ones that we do not know of.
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

#include "storage/bufscale_pool.h"

StaticAssertDecl(sizeof(BufferFreeListPadded) == PG_CACHE_LINE_SIZE,
				 "BufferFreeList must fit in a cache line");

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
 * chain at the end of each partition.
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
		BufferDesc *last = GetBufferDescriptor(part->first + part->nbuffers - 1);

		SpinLockInit(&list->mutex);
		list->head = part->first;
		list->nfree = part->nbuffers;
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

/* Try the lists on home's node, or else all the others, beginning at home. */
static BufferDesc *
search_lists(int home, bool local, uint32 *buf_state)
{
	int			node = GetBufferPartition(home)->node;
	int			partno = home;
	BufferDesc *buf = NULL;

	do
	{
		if ((GetBufferPartition(partno)->node == node) == local)
			buf = list_take(partno, buf_state);
		if (++partno == BufferPartitions->count)
			partno = 0;
	} while (buf == NULL && partno != home);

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
	int			home;

	if (BufferFreeListsAreEmpty())
		return NULL;

	home = BufferPartitionHome();
	buf = search_lists(home, true, buf_state);
	return buf != NULL ? buf : search_lists(home, false, buf_state);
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

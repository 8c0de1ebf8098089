/*-------------------------------------------------------------------------
 *
 * sizes.c
 *	  Lets a part of the pool lie unused.
 *
 * shared_buffers is the "ceiling".  NBuffers and every array have that size, and
 * bufscale.pool_size says how many of the buffers are to be used.  Each partition
 * gets its share of those, so that NUMA nodes keep theirs:
 *
 * 		first                                                    first + nbuffers
 * 		|---------- active ----------|-- -- --  --  --|..... retired ........|
 * 		                             active length    extent
 *
 * The "active" buffers are those that the hands go round, and of which all limits
 * are shares.  A "retired" buffer is one that nobody may use.  The others are
 * "in service".  Only while the size is changing are there any of those beyond
 * the active length, and they all lie within the partition's "extent".
 *
 * RETIRED IS PINNED: a retired buffer has no tag, and has one pin that belongs to
 * no process.  Nobody can look it up, for want of a tag.  Nobody can take it for
 * a page, since whoever takes a buffer checks under the header lock that it has
 * no pin: rings, freelists, queues and hands, and extensions too.  So all those
 * may go on remembering its number, nothing depends on who has noticed a change
 * of size, and neither a hit nor a miss has anything new to check.  To a pass,
 * it is an empty buffer.
 *
 * So the memory of a retired buffer's block is not needed.  Its descriptor and
 * its elements of the other arrays are, and are what a high ceiling costs.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/resize/sizes.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifndef WIN32
#include <sys/mman.h>
#endif

#include "access/parallel.h"
#include "miscadmin.h"
#include "port/pg_numa.h"
#include "storage/bufscale_machine.h"
#include "storage/bufscale_modules.h"
#include "storage/bufscale_numa.h"
#include "storage/bufscale_pool.h"
#include "storage/bufscale_registry.h"
#include "storage/bufscale_resize_internal.h"
#include "storage/pg_shmem.h"
#include "storage/shmem.h"
#include "utils/guc_tables.h"

/*
 * With fewer buffers than these, ordinary queries would fail for want of one
 * that is not pinned.  An update that waits for a row holds about three pins.
 */
#define MIN_BUFFERS					128
#define MIN_BUFFERS_PER_CONNECTION	4

/* GUC variable; 0 means all of shared_buffers */
int			bufscale_pool_size = 0;

BufferSizeControl *BufferSizes = NULL;

/* block_memory.c sets this, but only where peeks need to be announced. */
BufferPeekSlot *BufferPeekSlots = NULL;

/* The least size that is allowed, or 0 until shared memory is set up */
static int	smallest_size = 0;

static inline bool
is_allowed(int size)
{
	return size == 0 || (size >= smallest_size && size <= NBuffers);
}

static inline long long
kilobytes(int buffers)
{
	return (long long) buffers * (BLCKSZ / 1024);
}

/* Say why a size is not allowed. */
static char *
describe_refusal(int size)
{
	if (size > NBuffers)
		return psprintf(_("\"%s\" (%lld kB) cannot be more than \"%s\" (%lld kB)"),
						"bufscale.pool_size", kilobytes(size),
						"shared_buffers", kilobytes(NBuffers));
	return psprintf(_("\"%s\" (%lld kB) is too small for this server, which needs at least %lld kB"),
					"bufscale.pool_size", kilobytes(size), kilobytes(smallest_size));
}

static const char *
describe_remedy(int size)
{
	if (size > NBuffers)
		return _("Choose a smaller size, or raise \"shared_buffers\" and restart the server first.");
	return _("Choose a larger size, or 0 for all of \"shared_buffers\".");
}

/*
 * The GUC check hook.  While the server starts, the settings that the limits
 * depend on may not have been read yet, so it accepts any size then.  A parallel
 * worker has to accept whatever its leader has, and a reload what the start did.
 */
bool
check_pool_size(int *newval, void **extra, GucSource source)
{
	char	   *refusal;

	if (smallest_size == 0 || InitializingParallelWorker ||
		*newval == bufscale_pool_size || is_allowed(*newval))
		return true;

	refusal = describe_refusal(*newval);
	GUC_check_errmsg("%s", refusal);
	GUC_check_errhint("%s", describe_remedy(*newval));
	pfree(refusal);
	return false;
}

/*
 * Returns the number of buffers that this process's setting asks for, brought
 * into range.  A size that was allowed when it was set need not be at the next
 * start, when shared_buffers or max_connections may have changed.
 */
int
BufferSizeConfigured(void)
{
	Assert(smallest_size > 0);

	if (bufscale_pool_size == 0)
		return NBuffers;
	return Min(Max(bufscale_pool_size, smallest_size), NBuffers);
}

int
BufferSizeSmallest(void)
{
	return smallest_size;
}

/*
 * Warn if the server has started with a size that is out of range.
 */
void
BufferSizeLogStartup(void)
{
	if (!is_allowed(bufscale_pool_size))
		ereport(WARNING,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg_internal("%s", describe_refusal(bufscale_pool_size)),
				errdetail("A size of %lld kB is used instead.", kilobytes(BufferSizeConfigured())),
				errhint("%s", describe_remedy(bufscale_pool_size)));
}

/*
 * Returns further flags for mapping the main segment on ordinary pages.  The
 * kernel refuses a mapping that exceeds the machine's memory, unless we say that
 * we may not use all of it.  We say so whenever a size is set, even to 0,
 * since the whole ceiling may be a size that the pool has never reached.  A server
 * that has started that way must also get through a crash restart, whatever the
 * setting is by then.
 */
int
BufferSizeMapFlags(void)
{
	static int	flags = 0;

#ifdef MAP_NORESERVE
	if (find_option("bufscale.pool_size", false, false, ERROR)->source != PGC_S_DEFAULT)
		flags = MAP_NORESERVE;
#endif
	return flags;
}

/*
 * Divide a size among the partitions.  Each gets one buffer, and the rest are
 * dealt in proportion to the room that is left in each.
 */
void
BufferSizeShares(int size, int *lengths)
{
	int			count = BufferPartitions->count;
	int64		sum = 0;
	int			dealt = 0;

	Assert(size >= count && size <= NBuffers);

	for (int i = 0; i < count; i++)
	{
		int			due;

		sum += GetBufferPartition(i)->nbuffers - 1;
		due = (int) (sum * (size - count) / Max(NBuffers - count, 1));
		lengths[i] = 1 + due - dealt;
		dealt = due;
	}
	Assert(count + dealt == size);
}

Size
BufferSizeShmemSize(void)
{
	return CACHELINEALIGN(offsetof(BufferSizeControl, retired) +
						  NBuffers / BITS_PER_BYTE + 1);
}

/*
 * Returns the size to start with.  Under MAP_NORESERVE the kernel has not checked
 * that there is memory for the size that is asked for, which may be one that the
 * pool has failed to grow to.  If there is not, we take half of what there is, so
 * that the processes have room too.
 */
static int
affordable_size(int size)
{
	int64		arrays = ((PGShmemHeader *) BufferNumaSegment)->totalsize - NBuffers * (int64) BLCKSZ;
	int64		spare;

	if (BufferSizeMapFlags() == 0 || huge_pages_status == HUGE_PAGES_ON)
		return size;

	spare = (MemoryRoom() - arrays) / BLCKSZ;
	return size <= spare ? size : Max(spare / 2, smallest_size);
}

/*
 * Set the size with which the pool begins, before any buffer is used or retired.
 */
void
BufferSizeStartWith(int size)
{
	int			lengths[MAX_BUFFER_POOL_PARTITIONS];

	Assert(!IsUnderPostmaster && size >= smallest_size);

	BufferSizes->in_service = BufferSizes->untouched = size;
	BufferSizeShares(size, lengths);
	for (int i = 0; i < BufferPartitions->count; i++)
		BufferPartitionSetExtent(i, lengths[i]);
	BufferPartitionsSetActive(lengths);
}

/*
 * Call this once the partitions are final, and before anybody reads their
 * active lengths.
 */
void
BufferSizeShmemInit(void)
{
	bool		found;

	smallest_size = Max(MIN_BUFFERS, MIN_BUFFERS_PER_CONNECTION * MaxConnections);
	smallest_size = Min(Max(smallest_size, BufferPartitions->count), NBuffers);

	BufferSizes = ShmemInitStruct("Buffer Pool Size", BufferSizeShmemSize(), &found);
	if (found)
		return;

	/* In single-user mode there is no startup process to do this. */
	if (!IsPostmasterEnvironment)
		BufferSizeLogStartup();

	BufferSizeStartWith(affordable_size(BufferSizeConfigured()));
}

static inline void
set_retired(int buf_id, bool retired)
{
	Assert(BufferIsRetired(buf_id) != retired);
	BufferSizes->retired[buf_id / BITS_PER_BYTE] ^= 1 << buf_id % BITS_PER_BYTE;
}

/*
 * The descriptors have been set up.  Retire the buffers that are not active.
 */
void
BufferSizeRetireAtStart(void)
{
	for (int i = 0; i < BufferPartitions->count; i++)
	{
		const BufferPartition *part = GetBufferPartition(i);

		for (int id = part->first + part->active; id < part->first + part->nbuffers; id++)
		{
			pg_atomic_write_u32(&GetBufferDescriptor(id)->state, BUF_REFCOUNT_ONE);
			GetBufferDescriptor(id)->freeNext = FREENEXT_NOT_IN_LIST;
			set_retired(id, true);
		}
	}
}

/*
 * Retire an empty buffer, on which the caller has the only pin.  The caller still
 * has to release that.
 */
void
BufferSizeRetire(BufferDesc *buf)
{
	uint32		state = LockBufHdr(buf);

	Assert(BUF_STATE_GET_REFCOUNT(state) == 1 && !(state & BM_TAG_VALID));
	Assert(!BufferIsActive(buf->buf_id));

	set_retired(buf->buf_id, true);
	UnlockBufHdr(buf, state + BUF_REFCOUNT_ONE);
	BufferSizes->in_service--;
}

/*
 * Put a retired buffer back in service.  On reserved huge pages, its memory must
 * have been committed.  The caller puts it on its freelist.
 */
void
BufferSizeRestore(BufferDesc *buf, bool committed)
{
	int			partno = BufferPartitionOf(buf->buf_id);
	int			length = buf->buf_id - GetBufferPartition(partno)->first + 1;
	uint32		state;

	Assert(committed || huge_pages_status != HUGE_PAGES_ON);

	BufferPartitionSetExtent(partno, Max(BufferPartitions->extents[partno], length));

	state = LockBufHdr(buf);
	Assert(BUF_STATE_GET_REFCOUNT(state) > 0 && !(state & BM_TAG_VALID));
	set_retired(buf->buf_id, false);
	UnlockBufHdr(buf, state - BUF_REFCOUNT_ONE);
	BufferSizes->in_service++;
	BufferSizes->untouched += !committed;
}

/*
 * Unless it was committed, a buffer takes its memory only as it comes into use.
 * Returns how many have yet to, at most.  They are all on the freelists, so each
 * call can lower the bound to the length of those.
 */
int
BufferSizeUntouched(void)
{
	int			nfree = 0;

	Assert(AmBackgroundWriterProcess());

	for (int i = 0; i < BufferPartitions->count; i++)
		nfree += *(volatile int *) &GetBufferFreeList(i)->nfree;
	if (nfree < BufferSizes->untouched)
		BufferSizes->untouched = nfree;
	return BufferSizes->untouched;
}

/*
 * Touch shared memory, so that the kernel will tell its NUMA node.  In the block
 * of a buffer that is not active, that would commit memory, so return false.
 */
bool
BufferSizeTouch(void *address)
{
	Size		buf_id = ((uintptr_t) address - (uintptr_t) BufferBlocks) / BLCKSZ;

	if (buf_id >= NBuffers)
		pg_numa_touch_mem_if_required(address);
	else if (!BufferIsActive(buf_id))
		return false;
	else
		(void) BufferMemoryPeek(address);
	return true;
}

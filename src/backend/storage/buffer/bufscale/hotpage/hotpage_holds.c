/*-------------------------------------------------------------------------
 *
 * hotpage_holds.c
 *	  Pins and share locks that leave no trace in the descriptor.
 *
 * A "hold" is a pin or a share lock on a buffer.  Ordinarily it is "counted": it
 * adds one to the reference count or to the content lock's count of sharers.
 * Every reader of an index root thus writes the root's descriptor four times.
 *
 * A buffer can be "marked" as a hot page.  The mark comes with "standing" holds,
 * which are counted but belong to no process.  Under their cover a reader need
 * only "record" its hold, in a slot that other processes seldom read:
 *
 * R1. It writes the buffer's number into a free slot of its own.
 * R2. It checks that the buffer is marked.  If not, it gives the hold up as in
 *     R3, and takes a counted one.
 * R3. When done, it empties the slot.  If that was empty already, the hold has
 *     become a counted one, and is released as such.
 *
 * Whoever needs the true counts "revokes" the mark:
 *
 * V1. It clears the mark.  Of several that try, one succeeds and goes on.
 * V2. For each slot that names the buffer, it adds a counted hold and then
 *     empties the slot.  If the owner was quicker, it takes the addition back.
 * V3. It releases the standing pins, and then the standing lock.
 *
 * The revoker waits for no holder, allocates nothing and raises no error.
 *
 * NO RECORD IS MISSED: a full barrier follows each of R1 and V1.  So either R2
 * sees the mark gone, or V2 sees the slot.  The barriers are explicit, since on
 * POWER and Arm an atomic operation lets a later load overtake its store.
 *
 * RECORDS ARE COVERED: a record that has passed R2 lasts only while standing
 * holds are counted, since V3 follows V2.  So code that knows nothing of marks
 * sees the buffer as pinned and share-locked by others.  The page cannot be
 * evicted or changed, and nobody can find that theirs is the only pin.
 *
 * COUNT BEFORE EMPTYING: in V2 the addition comes first, or the owner could
 * release a hold that is not yet counted.
 *
 * EXCLUSIVE MEANS EXACT: every attempt at an exclusive lock revokes, in
 * LWLockAttemptLock(), and none succeeds before V3 is complete.  No mark is made
 * while that lock is held.  So its holder sees the true reference count, and
 * cleanup locks need no code of their own.
 *
 * NOBODY SLEEPS BEHIND A MARK: standing holds are not released unasked, so a
 * process that waited for them would starve.  The mark lies in the same word as
 * the lock's flag for waiters, and is not set if that is.  A waiter makes one
 * more attempt after it has set the flag, and so sees any earlier mark.  The flag
 * for a cleanup waiter is set under the exclusive lock, so the marker, which
 * looks at it after taking the standing lock, either sees it or is revoked first.
 *
 * A process's own lists of pins and locks treat both kinds of hold alike.  So
 * resource owners, LWLockHeldByMe(), the clean-up after an error, held-off
 * interrupts and recovery conflicts need not know of records.
 *
 * hotpage_heat.c decides which buffers are marked.  The idea is that of the lock
 * manager's fast path, and of BRAVO (Dice and Kogan, USENIX ATC 2019).
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/hotpage/hotpage_holds.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "storage/bufscale_hotpage_internal.h"
#include "storage/bufscale_modules.h"
#include "utils/injection_point.h"

/*
 * A hold has two slots to choose from, by its buffer and its kind, so nobody has
 * to search.  If both are taken, the hold is counted.
 */
#define NUM_SETS		8
#define SLOTS_PER_SET	2
#define NUM_SLOTS		(NUM_SETS * NUM_HOT_PAGE_HOLDS * SLOTS_PER_SET)

/* A slot holds a Buffer.  Only its owner fills it; a revoker may empty it. */
typedef struct HotPageSlots
{
	pg_atomic_uint32 slots[NUM_SLOTS];
} HotPageSlots;

StaticAssertDecl(sizeof(HotPageSlots) % PG_CACHE_LINE_SIZE == 0,
				 "processes must not share a cache line of slots");

/* By ProcNumber.  Auxiliary processes have none, and count all their holds. */
static HotPageSlots *all_slots = NULL;

/* A bitmap of the processes that use their slots, so that V2 skips the rest */
static pg_atomic_uint32 *attached = NULL;

#define ATTACHED_WORDS	((MaxBackends + 31) / 32)

/* NULL until our first record, and again once we are exiting */
static pg_atomic_uint32 *my_slots = NULL;
static bool exiting = false;

/* What we put into our slots, whether or not a revoker has emptied them since */
static Buffer my_records[NUM_SLOTS];

int			HotPageRecords[NUM_HOT_PAGE_HOLDS];

Size
HotPageHoldsShmemSize(void)
{
	return add_size(mul_size(MaxBackends, sizeof(HotPageSlots)),
					CACHELINEALIGN(ATTACHED_WORDS * sizeof(*attached)));
}

void
HotPageHoldsShmemInit(void)
{
	bool		found;

	/* New shared memory is zero, which is InvalidBuffer. */
	all_slots = ShmemInitStruct("Buffer Hot Page Slots", HotPageHoldsShmemSize(), &found);
	attached = (pg_atomic_uint32 *) (all_slots + MaxBackends);
}

static inline int
first_slot(Buffer buffer, HotPageHold kind)
{
	return ((uint32) buffer % NUM_SETS * NUM_HOT_PAGE_HOLDS + kind) * SLOTS_PER_SET;
}

/* Add to a count that cannot be zero, so that no writer can be in the way. */
static void
add_counted(BufferDesc *buf, HotPageHold kind, int count)
{
	uint32		state;

	if (kind == HOT_PAGE_PIN)
	{
		state = LockBufHdr(buf);
		Assert(BUF_STATE_GET_REFCOUNT(state) > 0);
		UnlockBufHdr(buf, state + count * BUF_REFCOUNT_ONE);
	}
	else
	{
		state = pg_atomic_fetch_add_u32(&buf->content_lock.state,
										count * HOT_PAGE_LW_SHARED);
		Assert((state & MAX_BACKENDS) > 0);
	}
}

/* Release counted holds that are in no process's lists, and wake any waiter. */
static pg_noinline void
release_counted(BufferDesc *buf, HotPageHold kind, int count)
{
	if (kind == HOT_PAGE_PIN)
	{
		uint32		state = LockBufHdr(buf);

		Assert(BUF_STATE_GET_REFCOUNT(state) >= count);
		UnlockBufHdr(buf, state - count * BUF_REFCOUNT_ONE);
		if (state & BM_PIN_COUNT_WAITER)
			WakePinCountWaiter(buf);
	}
	else
	{
		Assert(count == 1);
		LWLockReleaseDisowned(&buf->content_lock, LW_SHARED);
	}
}

static pg_noinline bool
attach(void)
{
	if (exiting || MyProcNumber < 0 || MyProcNumber >= MaxBackends)
		return false;

	/* A revoker that misses this bit has cleared the mark before our R2. */
	pg_atomic_fetch_or_u32(&attached[MyProcNumber / 32], 1U << MyProcNumber % 32);
	my_slots = all_slots[MyProcNumber].slots;
	return true;
}

/* Step R3.  Returns false if the hold is a counted one by now. */
static pg_always_inline bool
empty_slot(int slot, HotPageHold kind)
{
	Assert(my_records[slot] != InvalidBuffer && HotPageRecords[kind] > 0);
	my_records[slot] = InvalidBuffer;
	HotPageRecords[kind]--;

	/*
	 * The exchange follows all our reads of the page.  Its partner is V3,
	 * which precedes the next writer's changes.
	 */
	return pg_atomic_exchange_u32(&my_slots[slot], InvalidBuffer) != InvalidBuffer;
}

/* Steps R1 and R2.  If this returns false, nothing is held. */
static pg_always_inline bool
record(BufferDesc *buf, HotPageHold kind)
{
	Buffer		buffer = BufferDescriptorGetBuffer(buf);
	int			slot = first_slot(buffer, kind);

	if (unlikely(my_slots == NULL) && !attach())
		return false;

	INJECTION_POINT("hot-page-before-record", NULL);

	StaticAssertStmt(SLOTS_PER_SET == 2, "the search of a set is spelled out");
	if (unlikely(my_records[slot] != InvalidBuffer) && my_records[++slot] != InvalidBuffer)
		return false;
	Assert(pg_atomic_read_u32(&my_slots[slot]) == InvalidBuffer);

	my_records[slot] = buffer;
	HotPageRecords[kind]++;
	pg_atomic_write_u32(&my_slots[slot], buffer);
	pg_memory_barrier();		/* NO RECORD IS MISSED; pairs with V1 */

	INJECTION_POINT("hot-page-after-record", NULL);

	/*
	 * Extending a relation can make a leftover page invalid while it is
	 * pinned.
	 */
	if (likely(HotPageIsMarked(buf) &&
			   (kind == HOT_PAGE_LOCK || (pg_atomic_read_u32(&buf->state) & BM_VALID))))
	{
		/* Pairs with the setting of the mark, for the tag and the contents. */
		pg_read_barrier();
		return true;
	}

	if (!empty_slot(slot, kind))
		release_counted(buf, kind, 1);
	return false;
}

/* Returns a slot in which we have recorded such a hold, or -1. */
static pg_always_inline int
find_record(BufferDesc *buf, HotPageHold kind)
{
	Buffer		buffer = BufferDescriptorGetBuffer(buf);
	int			slot = first_slot(buffer, kind);

	return my_records[slot] == buffer || my_records[++slot] == buffer ? slot : -1;
}

/* The same for a lock, which may be any LWLock */
static pg_always_inline int
find_lock_record(LWLock *lock)
{
	if ((uintptr_t) lock - (uintptr_t) BufferDescriptors >=
		NBuffers * sizeof(BufferDescPadded))
		return -1;
	return find_record(HotPageOfLock(lock), HOT_PAGE_LOCK);
}

/* Turn a record of our own into a counted hold, unless a revoker has. */
static void
count_own(int slot, HotPageHold kind)
{
	BufferDesc *buf = GetBufferDescriptor(my_records[slot] - 1);

	add_counted(buf, kind, 1);
	if (!empty_slot(slot, kind))
		release_counted(buf, kind, 1);
}

/*
 * Try to pin a marked buffer, which we have not pinned yet.  It is then valid,
 * but the caller has to check the tag.
 */
bool
HotPageRecordPin(BufferDesc *buf)
{
	Assert(find_record(buf, HOT_PAGE_PIN) < 0);
	return record(buf, HOT_PAGE_PIN);
}

/* Give up our pin, unless it is counted, which is left to the caller. */
bool
HotPageErasePin(BufferDesc *buf)
{
	int			slot = find_record(buf, HOT_PAGE_PIN);

	return slot >= 0 && empty_slot(slot, HOT_PAGE_PIN);
}

/* Take a content lock in share mode, unless the buffer's mark has gone. */
bool
HotPageShareLock(LWLock *lock)
{
	uint32		state;

	if (likely(record(HotPageOfLock(lock), HOT_PAGE_LOCK)))
		return true;

	/* We may have no slot.  While there is a mark, there is no writer. */
	state = pg_atomic_read_u32(&lock->state);
	while (state & LW_FLAG_HOT_PAGE)
	{
		if (pg_atomic_compare_exchange_u32(&lock->state, &state, state + HOT_PAGE_LW_SHARED))
			return true;
	}
	return false;
}

/*
 * Give up a lock, unless it is counted, which is left to the caller.  If we hold
 * it several times, it does not matter which hold goes first.
 */
bool
HotPageEraseLock(LWLock *lock)
{
	int			slot = find_lock_record(lock);

	return slot >= 0 && empty_slot(slot, HOT_PAGE_LOCK);
}

/* Make sure that a lock of ours is counted, so that others can release it. */
void
HotPageCountLock(LWLock *lock)
{
	int			slot = find_lock_record(lock);

	if (slot >= 0)
		count_own(slot, HOT_PAGE_LOCK);
}

/* Leave our slots empty for the next process, even if we have leaked a hold. */
void
HotPageProcessExits(void)
{
	exiting = true;
	if (my_slots == NULL)
		return;

	for (int slot = 0; slot < NUM_SLOTS; slot++)
	{
		if (my_records[slot] != InvalidBuffer)
			count_own(slot, slot / SLOTS_PER_SET % NUM_HOT_PAGE_HOLDS);
	}
	pg_atomic_fetch_and_u32(&attached[MyProcNumber / 32], ~(1U << MyProcNumber % 32));
	my_slots = NULL;
}

/*
 * Mark a buffer that the caller has pinned.  This fails if anyone has or wants an
 * exclusive lock.  If it succeeds, the caller must look for a cleanup waiter, and
 * revoke the mark if there is one.
 */
bool
HotPageMark(BufferDesc *buf)
{
	pg_atomic_uint32 *word = &buf->content_lock.state;
	uint32		state;

	Assert(InterruptHoldoffCount > 0);

	add_counted(buf, HOT_PAGE_PIN, HOT_PAGE_STANDING_PINS);
	state = pg_atomic_read_u32(word);

	INJECTION_POINT("hot-page-before-mark", NULL);

	do
	{
		if (state & (HOT_PAGE_LW_WANTED | LW_FLAG_HOT_PAGE))
		{
			release_counted(buf, HOT_PAGE_PIN, HOT_PAGE_STANDING_PINS);
			return false;
		}
	} while (!pg_atomic_compare_exchange_u32(word, &state,
											 state + HOT_PAGE_LW_SHARED + LW_FLAG_HOT_PAGE));

	return true;
}

/* Step V2, for one kind of hold of one process */
static inline void
count_records(BufferDesc *buf, HotPageHold kind, ProcNumber owner)
{
	Buffer		buffer = BufferDescriptorGetBuffer(buf);
	pg_atomic_uint32 *set = &all_slots[owner].slots[first_slot(buffer, kind)];

	for (int i = 0; i < SLOTS_PER_SET; i++)
	{
		uint32		found = pg_atomic_read_u32(&set[i]);

		if (likely(found != buffer))
			continue;

		add_counted(buf, kind, 1);	/* COUNT BEFORE EMPTYING */
		INJECTION_POINT("hot-page-before-emptying", NULL);
		if (!pg_atomic_compare_exchange_u32(&set[i], &found, InvalidBuffer))
			release_counted(buf, kind, 1);
	}
}

/*
 * Steps V1 to V3.  Returns false if the buffer was not marked, and otherwise sets
 * *nprocs to the number of processes whose slots we had to read.
 */
bool
HotPageUnmark(BufferDesc *buf, int *nprocs)
{
	Assert(InterruptHoldoffCount > 0);

	if (!(pg_atomic_fetch_and_u32(&buf->content_lock.state, ~LW_FLAG_HOT_PAGE) &
		  LW_FLAG_HOT_PAGE))
		return false;
	pg_memory_barrier();		/* NO RECORD IS MISSED; pairs with R1 */

	INJECTION_POINT("hot-page-after-unmark", NULL);

	*nprocs = 0;
	for (int i = 0; i < ATTACHED_WORDS; i++)
	{
		for (uint32 bits = pg_atomic_read_u32(&attached[i]); bits != 0; bits &= bits - 1)
		{
			ProcNumber	owner = i * 32 + pg_rightmost_one_pos32(bits);

			count_records(buf, HOT_PAGE_PIN, owner);
			count_records(buf, HOT_PAGE_LOCK, owner);
			++*nprocs;
		}
	}

	/*
	 * The pins go first; see EXCLUSIVE MEANS EXACT.  So for a moment the
	 * buffer may be share-locked with no pin.  If it gets another page then,
	 * the first to lock that exclusively waits for us.
	 */
	release_counted(buf, HOT_PAGE_PIN, HOT_PAGE_STANDING_PINS);
	INJECTION_POINT("hot-page-before-unlock", NULL);
	release_counted(buf, HOT_PAGE_LOCK, 1);
	return true;
}

/*
 * A model of the lock-free lookup (hint_lookup.c) against eviction, reuse,
 * invalidation and a waiter for a cleanup lock.  Each inline follows the
 * function of the same name in bufmgr.c or bufscale_lookup.h.
 *
 * It allows more than the server does: a hint may name any buffer, any
 * unpinned buffer may be the victim, and a page may be dropped at any time.
 * Without a usage count, a reused buffer always comes back to the same state
 * word.  It leaves out dirty pages, the BufferEvict locks, torn tags and weak
 * memory order.  A loop that only spins is a statement that blocks.
 *
 * Each of these macros breaks the protocol, and must make the check fail:
 * NO_SECOND_TAG_CHECK, NO_VALID_TEST_ON_RETRY, NO_VALID_TEST_WHEN_PINNED,
 * IGNORE_HEADER_LOCK, NO_WAKE_UP.
 */

#define NPAGES		2			/* numbered from 1; a tag of 0 is a cleared one */
#define NONE		255

#define REFCOUNT(s)	((s) & 7)
#define LOCKED		8
#define TAG_VALID	16
#define VALID		32
#define IO			64
#define WAITER		128

#define HAS(s, flags)	(((s) & (flags)) != 0)

byte state[NBUFFERS];
byte tag[NBUFFERS];
byte contents[NBUFFERS];

/* The exact table, with a mapping lock for each page */
byte table[NPAGES + 1] = NONE;
byte sharers[NPAGES + 1];
bool exclusive[NPAGES + 1];

bool signalled;					/* the latch of the one waiter */
byte users[NBUFFERS];			/* who has been given the page, and not let go */

/* A process's variables: its buffer, a copy of the state word, an old tag */
#define LOCALS		byte b = NONE, s, old

inline LockShared(p)		{ d_step { !exclusive[p] -> sharers[p]++ } }
inline LockExclusive(p)		{ d_step { !exclusive[p] && sharers[p] == 0 -> exclusive[p] = true } }

inline LockBufHdr()
{
	d_step { !HAS(state[b], LOCKED) -> s = state[b]; state[b] = s | LOCKED }
}

/* A plain store, which undoes what others wrote meanwhile */
inline UnlockBufHdr()		{ d_step { state[b] = s; s = 0 } }

inline PinBuffer()			{ d_step { !HAS(state[b], LOCKED) -> state[b]++ } }

inline AnyBuffer()
{
	if
	:: b = 0
	:: b = NBUFFERS - 1
	fi
}

inline DropPin()
{
	d_step {
		!HAS(state[b], LOCKED) ->
		assert(REFCOUNT(state[b]) > 0);
		state[b]--;
		s = state[b] & WAITER
	}
}

inline UnpinBuffer()
{
	DropPin();
	if
	:: HAS(s, WAITER) ->		/* WakePinCountWaiter() */
		LockBufHdr();
		if
		:: HAS(s, WAITER) && REFCOUNT(s) == 1 ->
			s = s & ~WAITER;
			UnlockBufHdr();
			signalled = true
		:: else -> UnlockBufHdr()
		fi
	:: else
	fi;
	b = NONE
}

#ifdef IGNORE_HEADER_LOCK
#define PINNABLE(s)	HAS(s, VALID)
#else
#define PINNABLE(s)	(((s) & (VALID | LOCKED)) == VALID)
#endif

#ifdef NO_VALID_TEST_ON_RETRY
#define STILL_PINNABLE(s)	!HAS(s, LOCKED)
#else
#define STILL_PINNABLE(s)	PINNABLE(s)
#endif

/* Step 3.  It may give up after any failed attempt. */
inline BufferLookupTryPin()
{
	s = state[b];
	if
	:: PINNABLE(s) ->
		do
		:: d_step { state[b] == s -> state[b]++ }; break
		:: d_step { state[b] != s -> s = state[b] };
			if
			:: STILL_PINNABLE(s)
			:: b = NONE; break
			fi
		od
	:: else -> b = NONE
	fi;
	s = 0
}

inline PinBufferByHint(page)
{
	AnyBuffer();				/* step 1 */
	if
	:: tag[b] == page -> BufferLookupTryPin()	/* step 2 */
	:: else -> b = NONE
	fi;
#ifndef NO_SECOND_TAG_CHECK
	if
	:: b != NONE && tag[b] != page ->	/* step 4 */
#ifdef NO_WAKE_UP
		DropPin(); s = 0; b = NONE
#else
		UnpinBuffer()
#endif
	:: else
	fi
#endif
}

/* The promise to whoever is told that a page was found */
#define HOLDS(b, page) \
	(tag[b] == page && HAS(state[b], VALID) && contents[b] == page && table[page] == b)

/* The branch for a buffer that we have pinned already: no second check. */
inline PinBufferByHintAgain(page)
{
	if
#ifdef NO_VALID_TEST_WHEN_PINNED
	:: tag[b] == page -> assert(HOLDS(b, page))
#else
	:: tag[b] == page && HAS(state[b], VALID) -> assert(HOLDS(b, page))
#endif
	:: else
	fi
}

/* With the mapping lock and the header lock.  The entry outlives the tag. */
inline ClearTagAndDelete()
{
	d_step { assert(users[b] == 0); tag[b] = 0; s = REFCOUNT(s) };
	UnlockBufHdr();
	d_step { assert(table[old] == b); table[old] = NONE };
	d_step { exclusive[old] = false; old = 0 }
}

inline InvalidateVictimBuffer()
{
	old = tag[b];
	LockExclusive(old);
	LockBufHdr();
	if
	:: REFCOUNT(s) == 1 -> ClearTagAndDelete()
	:: else ->
		UnlockBufHdr();
		d_step { exclusive[old] = false; old = 0 };
		UnpinBuffer()
	fi
}

inline GetVictimBuffer()
{
	do
	:: b == NONE ->
		if
		:: d_step { REFCOUNT(state[0]) == 0 && !HAS(state[0], LOCKED) -> b = 0; LockBufHdr() }
		:: d_step {
			REFCOUNT(state[NBUFFERS - 1]) == 0 && !HAS(state[NBUFFERS - 1], LOCKED) ->
			b = NBUFFERS - 1; LockBufHdr() }
		fi;
		if						/* PinBuffer_Locked() */
		:: d_step { HAS(s, TAG_VALID) -> s++; UnlockBufHdr() }; InvalidateVictimBuffer()
		:: d_step { !HAS(s, TAG_VALID) -> s++; UnlockBufHdr() }
		fi
	:: else -> break
	od
}

inline BufferAllocLocked(page)
{
	LockShared(page);
	b = table[page];
	if
	:: b != NONE -> PinBuffer(); sharers[page]--
	:: else ->
		sharers[page]--;
		GetVictimBuffer();
		LockExclusive(page);
		if
		:: table[page] != NONE ->	/* somebody else was quicker */
			UnpinBuffer();
			b = table[page];
			PinBuffer()
		:: else ->
			table[page] = b;
			LockBufHdr();
			d_step { assert(s == 1); tag[b] = page; s = s | TAG_VALID };
			UnlockBufHdr()
		fi;
		exclusive[page] = false
	fi
}

/* StartBufferIO(), the read and TerminateBufferIO() */
inline ReadIfInvalid(page)
{
	d_step { !HAS(state[b], LOCKED | IO) -> LockBufHdr() };
	if
	:: HAS(s, VALID) -> UnlockBufHdr()
	:: else ->
		s = s | IO;
		UnlockBufHdr();
		contents[b] = page;
		LockBufHdr();
		s = (s & ~IO) | VALID;
		UnlockBufHdr()
	fi
}

inline ReadBuffer(page)
{
	PinBufferByHint(page);
	if
	:: b == NONE ->
		BufferAllocLocked(page);
		PinBufferByHintAgain(page);	/* as a read stream may, before the read */
		ReadIfInvalid(page)
	:: else
	fi;
	d_step { assert(HOLDS(b, page)); users[b]++ }
}

inline ReleaseBuffer(page)
{
	d_step { assert(HOLDS(b, page)); users[b]-- };
	UnpinBuffer()
}

inline LockBufferForCleanup()
{
	do
	:: LockBufHdr();
		if
		:: REFCOUNT(s) == 1 -> assert(users[b] == 1); UnlockBufHdr(); break
		:: else -> s = s | WAITER; UnlockBufHdr()
		fi;
		d_step { signalled -> signalled = false };
		LockBufHdr();
		s = s & ~WAITER;
		UnlockBufHdr()
	od
}

proctype Reader(byte page)
{
	LOCALS;

	ReadBuffer(page);
	ReleaseBuffer(page)
}

proctype Vacuum(byte page)
{
	LOCALS;

	ReadBuffer(page);
	LockBufferForCleanup();
	ReleaseBuffer(page)
}

/* InvalidateBuffer(), which holds no pin */
proctype Dropper()
{
	LOCALS;

	AnyBuffer();
	LockBufHdr();
	old = tag[b];
	UnlockBufHdr();
	do
	:: old != 0 ->
		LockExclusive(old);
		LockBufHdr();
		if
		:: tag[b] != old -> UnlockBufHdr(); exclusive[old] = false; break
		:: tag[b] == old && REFCOUNT(s) == 0 -> ClearTagAndDelete()
		:: else -> UnlockBufHdr(); exclusive[old] = false; REFCOUNT(state[b]) == 0
		fi
	:: else -> break
	od
}

/* Page 1 is in buffer 0.  PROCESSES is a list of run statements. */
init
{
	atomic {
		state[0] = TAG_VALID | VALID;
		tag[0] = 1;
		contents[0] = 1;
		table[1] = 0;
		PROCESSES
	};
	_nr_pr == 1;
	assert(REFCOUNT(state[0]) == 0 && REFCOUNT(state[NBUFFERS - 1]) == 0)
}

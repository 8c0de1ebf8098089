/*
 * A model of hot pages (hotpage_holds.c, whose steps and rules are named here)
 * with the content lock of lwlock.c and the cleanup lock of bufmgr.c.
 *
 * There is one buffer, which is always valid.  It allows more than the server
 * does: a reader may mark at any time, even during a revocation.  A sleeper is
 * woken only by a release that finds the lock free, so a process that sleeps
 * behind a mark shows as an invalid end state.  It leaves out the header
 * lock, under which a change of the reference count is one step, and weak
 * memory order.
 *
 * Each of these macros breaks the protocol, and must make the check fail:
 * NO_SECOND_LOOK, EMPTY_BEFORE_COUNTING, PINS_NOT_MOVED, LOCK_GOES_FIRST,
 * IGNORE_LOCK_WAITERS, IGNORE_CLEANUP_WAITER, ONE_STANDING_PIN.
 */

#define NREADERS	2
#define PIN			0
#define LOCK		1
#define SLOT(process, kind)	(2 * (process) + (kind))

#ifdef ONE_STANDING_PIN
#define STANDING_PINS	1
#else
#define STANDING_PINS	2
#endif

/* The descriptor */
byte counted[2];				/* the reference count, and the lock's sharers */
bool cleanup_waiter;
bool marked, exclusive;
byte waiters;					/* a bit for each process in the lock's queue */

bool slots[2 * NREADERS];

/* The truth: processes that believe that they have a pin, or a share lock */
byte believed[2];
byte revoking;					/* revocations under way */

/* "me" numbers the process.  Only the first NREADERS have slots. */
#define LOCALS		bool recorded[2], ok; byte i

/* To be used inside an atomic sequence */
inline Release(kind, count)
{
	assert(counted[kind] >= count);
	counted[kind] = counted[kind] - count;
	waiters = (kind == LOCK && counted[LOCK] == 0 -> 0 : waiters);
	cleanup_waiter = cleanup_waiter && counted[PIN] != 1
}

inline Revoke()
{
	atomic { ok = marked; marked = false; revoking = revoking + ok }	/* V1 */
	if
	:: atomic { ok -> ok = false }
		do																/* V2 */
		:: atomic { i < 2 * NREADERS && !slots[i] -> i++ }
#ifdef PINS_NOT_MOVED
		:: atomic { i < 2 * NREADERS && i % 2 == PIN -> i++ }
#endif
		:: i < 2 * NREADERS && slots[i] ->
#ifdef EMPTY_BEFORE_COUNTING
			if
			:: atomic { slots[i] -> slots[i] = false }; counted[i % 2]++
			:: !slots[i]
			fi;
#else
			atomic { assert(counted[i % 2] > 0); counted[i % 2]++ }
			if
			:: atomic { slots[i] -> slots[i] = false }
			:: !slots[i] -> atomic { Release(i % 2, 1) }
			fi;
#endif
			i++
		:: atomic { i == 2 * NREADERS -> i = 0 }; break
		od;
#ifdef LOCK_GOES_FIRST
		atomic { Release(LOCK, 1) }
		atomic { Release(PIN, STANDING_PINS); revoking-- }
#else
		atomic { Release(PIN, STANDING_PINS); revoking-- }				/* V3 */
		atomic { Release(LOCK, 1) }
#endif
	:: else
	fi
}

inline Mark()
{
	counted[PIN] = counted[PIN] + STANDING_PINS;
	atomic {
		ok = !marked && !exclusive;
#ifndef IGNORE_LOCK_WAITERS
		ok = ok && waiters == 0;
#endif
		marked = marked || ok;
		counted[LOCK] = counted[LOCK] + ok
	}
	if
	:: !ok -> atomic { Release(PIN, STANDING_PINS) }
#ifndef IGNORE_CLEANUP_WAITER
	:: ok && cleanup_waiter -> Revoke()
#endif
	:: else -> ok = false
	fi
}

/* R3 */
inline GiveUp(kind)
{
	if
	:: atomic { recorded[kind] && slots[SLOT(me, kind)] -> slots[SLOT(me, kind)] = false }
	:: !(recorded[kind] && slots[SLOT(me, kind)]) -> atomic { Release(kind, 1) }
	fi;
	recorded[kind] = false
}

/* A reader that has seen the mark may or may not have a free slot. */
inline TryToRecord(kind)
{
	if
	:: marked && me < NREADERS ->
		atomic { slots[SLOT(me, kind)] = true; recorded[kind] = true }	/* R1 */
#ifndef NO_SECOND_LOOK
		if																/* R2 */
		:: marked
		:: else -> GiveUp(kind)
		fi
#endif
	:: true
	fi
}

inline Pin()
{
	TryToRecord(PIN);
	atomic { counted[PIN] = counted[PIN] + !recorded[PIN]; believed[PIN]++ }
}

inline Unpin()
{
	believed[PIN]--;
	GiveUp(PIN)
}

inline AttemptExclusive()
{
	do
	:: marked -> Revoke()
	:: atomic { !marked -> ok = !exclusive && counted[LOCK] == 0; exclusive = exclusive || ok }
		break
	od
}

/* LWLockAcquire(): try, join the queue, try again, sleep. */
inline LockExclusive()
{
	do
	::	AttemptExclusive();
		if
		:: ok -> break
		:: else -> waiters = waiters | 1 << me
		fi;
		AttemptExclusive();
		if
		:: ok -> waiters = waiters & ~(1 << me); break
		:: else -> !(waiters & 1 << me)
		fi
	od;
	atomic { ok = false; assert(believed[LOCK] == 0) }
}

inline UnlockExclusive()
{
	atomic { assert(believed[LOCK] == 0); exclusive = false; waiters = 0 }
}

proctype Reader(byte me; bool marks)
{
	LOCALS;

	Pin();
	if
	:: marks -> Mark()
	:: else
	fi;
	TryToRecord(LOCK);
	if
	:: atomic { recorded[LOCK] -> believed[LOCK]++ }
	:: atomic { !recorded[LOCK] && !exclusive -> counted[LOCK]++; believed[LOCK]++ }
	fi;
	atomic { assert(!exclusive); believed[LOCK]-- }
	GiveUp(LOCK);
	Unpin()
}

proctype Writer(byte me)
{
	LOCALS;

	Pin();
	LockExclusive();
	UnlockExclusive();
	Unpin()
}

proctype Vacuum(byte me)
{
	LOCALS;

	Pin();
	do
	::	LockExclusive();
		if
		:: atomic { counted[PIN] == 1 -> assert(believed[PIN] == 1) }; break
		:: atomic { counted[PIN] != 1 -> cleanup_waiter = true; assert(revoking == 0) }
		fi;
		UnlockExclusive();
		!cleanup_waiter
	od;
	UnlockExclusive();
	Unpin()
}

/* Code that knows nothing of marks asks whether its pin is the only one. */
proctype Stranger(byte me)
{
	LOCALS;

	Pin();
	assert(counted[PIN] > 1 || believed[PIN] == 1);
	Unpin()
}

/* The background writer, DROP or a search revokes, and has no pin. */
proctype Cooler()
{
	LOCALS;

	Revoke()
}

/* RECORDS ARE COVERED, at any moment */
active proctype Observer()
{
end:
	atomic {
		believed[PIN] > 0 && counted[PIN] == 0 || believed[LOCK] > 0 && counted[LOCK] == 0 ->
		assert(false)
	}
}

init
{
	atomic { PROCESSES }

	/* When all have finished, only the standing holds are left. */
	_nr_pr == 2;
	assert(counted[PIN] == marked * STANDING_PINS && counted[LOCK] == marked)
}

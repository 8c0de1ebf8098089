/*
 * A model of reusing a snapshot without ProcArrayLock (snapshot_reuse.c, whose
 * steps and rules are named here), against commits, horizons and recovery.
 *
 * Transactions 1, 2, ... commit in turn, and each replaces the one row.  With
 * n of them committed, a snapshot has the xmin n + 1 and needs version n.
 *
 * The reader's xmin and the committer's count pass through store buffers, which
 * drain at any time and at the latest at a barrier.  Other reorderings, as on Arm
 * and POWER, are left out.  With STANDBY, the committer is the startup process.
 * It removes what the primary has removed, and cancels a reader that needs it.
 * With FEEDBACK as well, the primary obeys the standby's horizon.
 *
 * Each of these macros breaks the protocol, and must make the check fail:
 * NO_RECHECK, NO_BARRIER, NO_COMMIT_BARRIER, PUBLISH_LAST, NO_WITHDRAWAL,
 * WITHDRAW_ANY_XMIN, BELIEVE_TENTATIVE.
 */

#define COMMITS			3
#define TRANSACTIONS	2
#define NO_XMIN			0
#define EMPTY			255

#define MIN(a, b)		((a) < (b) -> (a) : (b))

/* Shared memory */
byte committed;					/* what a snapshot is built from */
byte count = 1;
byte xmin = NO_XMIN;			/* the reader's */
byte sharers;					/* ProcArrayLock */
bool exclusive;
bool own_lock;					/* the reader's fpInfoLock */

byte buffered_xmin = EMPTY;
byte buffered_count = EMPTY;

/* The truth */
byte oldest_version;			/* that has not been removed */
byte acknowledged;				/* commits that clients have heard of */
byte reported = 1;				/* the standby's last horizon */
byte transaction = 1;			/* the reader's */
byte cancelled;					/* the last of those to be cancelled */

/* These two are for use inside an atomic sequence. */
inline Drain(buffer, memory)
{
	memory = (buffer == EMPTY -> memory : buffer);
	buffer = EMPTY
}

inline StoreXmin(value)
{
	Drain(buffered_xmin, xmin);
	buffered_xmin = value;
	my_xmin = value
}

active proctype StoreBuffers()
{
end:
	do
	:: atomic { buffered_xmin != EMPTY -> Drain(buffered_xmin, xmin) }
	:: atomic { buffered_count != EMPTY -> Drain(buffered_count, count) }
	od
}

inline Reuse()
{
	publish = my_xmin == NO_XMIN;
#ifdef STANDBY
	atomic { !own_lock -> own_lock = publish; Drain(buffered_xmin, xmin) }
#endif
#ifndef PUBLISH_LAST
	atomic { if :: publish -> StoreXmin(version + 1) :: else fi }		/* 2 */
#endif
#ifndef NO_BARRIER
	atomic { Drain(buffered_xmin, xmin) }								/* 3 */
#endif
#ifndef NO_RECHECK
	reused = count == built_at;
#endif
	atomic {
		if
#ifdef PUBLISH_LAST
		:: publish && reused -> StoreXmin(version + 1)
#endif
#ifdef WITHDRAW_ANY_XMIN
		:: !reused -> StoreXmin(NO_XMIN)
#elif !defined(NO_WITHDRAWAL)
		:: publish && !reused -> StoreXmin(NO_XMIN)						/* 4 */
#endif
		:: else
		fi
	}
#ifdef STANDBY
	atomic { if :: publish -> Drain(buffered_xmin, xmin); own_lock = false :: else fi }
#endif
}

inline GetSnapshot()
{
	heard_of = acknowledged;
	reused = count == built_at;											/* 1 */
	if
	:: reused -> Reuse()
	:: else
	fi;
	if
	:: !reused ->
		atomic { !exclusive -> sharers++; Drain(buffered_xmin, xmin) }
		atomic {
			version = committed;
			built_at = count;
			if :: my_xmin == NO_XMIN -> StoreXmin(version + 1) :: else fi
		}
		atomic { Drain(buffered_xmin, xmin); sharers-- }
	:: else
	fi;
	assert(version >= heard_of)
}

/* Each transaction opens a cursor, runs a statement, and reads the cursor. */
active proctype Reader()
{
	byte my_xmin = NO_XMIN, version, built_at, heard_of, cursor;
	bool reused, publish;

	do
	:: transaction <= TRANSACTIONS ->
		GetSnapshot();
		atomic { cursor = version; assert(my_xmin == cursor + 1) }
		GetSnapshot();
		assert(oldest_version <= cursor || cancelled == transaction);
		atomic { StoreXmin(NO_XMIN); Drain(buffered_xmin, xmin); transaction++ }
	:: else -> break
	od
}

/* As ComputeXidHorizons() does it */
inline Horizon(result)
{
	atomic { !exclusive -> sharers++; result = committed + 1 }
	result = (xmin == NO_XMIN -> result : MIN(result, xmin));
	sharers--
}

#ifdef STANDBY
/* The reader's transaction, if it is in the way */
#define CONFLICT	(xmin != NO_XMIN && xmin <= limit -> transaction : 0)

/* Replay the removal of the versions before "limit", which transaction limit ended. */
inline ReplayRemoval()
{
	atomic { !exclusive -> sharers++ }
	conflict = CONFLICT;
#ifndef BELIEVE_TENTATIVE
	if
	:: conflict -> atomic { !own_lock -> conflict = CONFLICT }
	:: else
	fi;
#endif
	sharers--;
#ifdef FEEDBACK
	assert(!conflict);													/* NO FALSE CONFLICT */
#endif
	atomic { cancelled = (conflict -> conflict : cancelled); oldest_version = limit; conflict = 0 }
}
#endif

active proctype Committer()
{
	byte limit, conflict;

	do
	:: committed < COMMITS ->
		atomic { !exclusive && sharers == 0 -> exclusive = true; Drain(buffered_count, count) }
		committed++;
		buffered_count = count + 1;
		atomic {
#ifndef NO_COMMIT_BARRIER
			Drain(buffered_count, count);
#endif
			exclusive = false
		}
		atomic { buffered_count == EMPTY -> acknowledged = committed }
#ifdef STANDBY
#ifdef FEEDBACK
	:: atomic { reported - 1 > oldest_version -> limit = reported - 1 }; ReplayRemoval()
#else
	:: atomic { committed > oldest_version -> limit = committed }; ReplayRemoval()
#endif
#endif
	:: break
	od
}

/* On a standby, this is the WAL receiver. */
active proctype Vacuum()
{
	byte horizon;

end:
	do
	:: Horizon(horizon);
		atomic {
#ifdef STANDBY
			reported = horizon;
#else
			oldest_version = (horizon - 1 > oldest_version -> horizon - 1 : oldest_version);
#endif
			horizon = 0
		}
	od
}

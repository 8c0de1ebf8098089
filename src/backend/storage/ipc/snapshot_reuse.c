/*-------------------------------------------------------------------------
 *
 * snapshot_reuse.c
 *	  Reusing a snapshot without ProcArrayLock.
 *
 * A snapshot stays current until xactCompletionCount changes; see
 * GetSnapshotDataReuse().  That function holds ProcArrayLock only so that the
 * count cannot change between its test and the publishing of the snapshot's xmin
 * in MyProc.  Here we let it change, and find out:
 *
 *   1. Compare the count with the snapshot's.
 *   2. Publish the xmin, unless we have one.  It is "tentative" for now.
 *   3. Pass a full barrier, and compare the count again.
 *   4. If it has changed, withdraw a tentative xmin.  The caller takes the lock.
 *
 * SEEN OR WITHDRAWN: if step 3 finds the count unchanged, then whoever holds
 * ProcArrayLock after the count's next change sees the xmin.  We store the xmin
 * and then load the count.  A committer stores the count, and the next holder of
 * the lock then loads the xmin.  With a full barrier on both sides, the loads
 * cannot both miss.  The other side's is the atomic operation with which the
 * committer releases the lock, under which every change of the count is made.
 *
 * A holder of the lock who comes before that change may miss the xmin.  So it may
 * in stock, where we could have taken the lock just after it.  It is therefore as
 * if we had held the lock at step 3.
 *
 * What is new is that others may see an xmin that is then withdrawn.  Had we taken
 * the lock at step 1, that xmin would have been ours for good, so nobody waits for
 * a transaction that it could not have waited for in stock.  A horizon that is
 * computed in those few instructions is held back, and so can move backwards,
 * as it does in stock whenever a snapshot counts a transaction of another
 * database.  Those who import a snapshot rely on another backend's xmin, but
 * only while that backend holds the snapshot, and its xmin is then not
 * tentative.
 *
 * NO FALSE CONFLICT: on a standby that is not enough.  Between steps 1 and 2,
 * hot_standby_feedback may have let the primary remove rows, and a conflict with
 * the tentative xmin would stall replay and cancel a query that needs none of them.
 * So during recovery an xmin is tentative only while its backend holds its own
 * fpInfoLock, and the startup process takes that before it believes in a conflict.
 * That lock is written by its backend in every transaction anyway, and nobody who
 * holds it waits for ProcArrayLock.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/ipc/snapshot_reuse.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "port/pg_lfind.h"
#include "storage/procarray.h"
#include "storage/snapshot_reuse.h"
#include "utils/injection_point.h"
#include "utils/snapmgr.h"

/* GUC variable */
bool		bufscale_lockfree_snapshots = true;

/*
 * Has no transaction ended since the snapshot was built?  One that must not be
 * reused, such as an imported one, has the count 0, which the server's never is.
 */
static inline bool
is_current(Snapshot snapshot)
{
#if defined(PG_HAVE_8BYTE_SINGLE_COPY_ATOMICITY) && SIZEOF_VOID_P >= 8
	return snapshot->snapXactCompletionCount ==
		*(volatile uint64 *) &TransamVariables->xactCompletionCount;
#else
	return false;				/* a torn count could match by chance */
#endif
}

static inline void
set_my_xmin(TransactionId xmin)
{
	*(volatile TransactionId *) &MyProc->xmin = xmin;
}

#ifdef USE_ASSERT_CHECKING

/* Does a snapshot's own content say that a transaction may be running? */
static bool
may_be_running(Snapshot snapshot, TransactionId xid, bool maybe_subxact)
{
	if (TransactionIdFollowsOrEquals(xid, snapshot->xmax) ||
		(maybe_subxact && snapshot->suboverflowed))
		return true;
	return pg_lfind32(xid, snapshot->xip, snapshot->xcnt) ||
		pg_lfind32(xid, snapshot->subxip, snapshot->subxcnt);
}

static void
assert_running_in_both(Snapshot from, Snapshot in)
{
	for (uint32 i = 0; i < from->xcnt; i++)
		Assert(may_be_running(in, from->xip[i], false));
	for (int32 i = 0; i < from->subxcnt; i++)
		Assert(may_be_running(in, from->subxip[i], true));
}

/*
 * Check that the lock would have given the same, unless a transaction has ended
 * since step 3.  The lists need not be equal: subtransactions start or overflow,
 * and a transaction that is being prepared is listed twice, all with no change of
 * the count.  This cannot tell whether the xmin was published in time.
 */
static void
assert_lock_would_agree(Snapshot reused)
{
	static SnapshotData built = {SNAPSHOT_MVCC};

	Assert(TransactionIdPrecedesOrEquals(MyProc->xmin, reused->xmin));

	/*
	 * At a promotion and after a crash of the primary, recovery moves xmin or
	 * xmax over transactions that will never commit, and leaves the count. So
	 * there stock too reuses a snapshot that differs from a new one.
	 */
	if (reused->takenDuringRecovery)
		return;

	built.snapXactCompletionCount = 0;
	GetSnapshotData(&built);

	Assert(reused->snapXactCompletionCount <= built.snapXactCompletionCount);
	if (reused->snapXactCompletionCount == built.snapXactCompletionCount)
	{
		Assert(reused->xmin == built.xmin && reused->xmax == built.xmax);
		assert_running_in_both(reused, &built);
		assert_running_in_both(&built, reused);
	}
}

#endif							/* USE_ASSERT_CHECKING */

/*
 * Do what GetSnapshotDataReuse() does, with no lock held.  Returns false, with
 * nothing changed, if the caller has to take the lock.
 */
bool
SnapshotReuseWithoutLock(Snapshot snapshot)
{
	bool		publish = !TransactionIdIsValid(MyProc->xmin);
	bool		own_lock = publish && snapshot->takenDuringRecovery;
	bool		current;

	if (!bufscale_lockfree_snapshots)
		return false;

	if (!is_current(snapshot))	/* 1 */
		return false;

	INJECTION_POINT("snapshot-reuse-before-publish", NULL);

	if (own_lock)				/* NO FALSE CONFLICT */
		LWLockAcquire(&MyProc->fpInfoLock, LW_EXCLUSIVE);
	if (publish)				/* 2 */
		set_my_xmin(snapshot->xmin);

	INJECTION_POINT("snapshot-reuse-before-recheck", NULL);

	/*
	 * 3.  The barrier pairs with a committer's release of ProcArrayLock, for
	 * SEEN OR WITHDRAWN.  It is needed even if we publish nothing, so that we
	 * see any commit that our caller has heard of.
	 */
	pg_memory_barrier();
	current = is_current(snapshot);

	if (publish && !current)	/* 4 */
		set_my_xmin(InvalidTransactionId);
	if (own_lock)
		LWLockRelease(&MyProc->fpInfoLock);
	if (!current)
	{
		INJECTION_POINT("snapshot-reuse-failed", NULL);
		return false;
	}

	/* As under the lock, nothing is read with the snapshot before step 3. */
	pg_read_barrier();

	if (publish)
		TransactionXmin = snapshot->xmin;
#ifdef USE_ASSERT_CHECKING
	assert_lock_would_agree(snapshot);
#endif
	RecentXmin = snapshot->xmin;

	snapshot->curcid = GetCurrentCommandId(false);
	snapshot->active_count = 0;
	snapshot->regd_count = 0;
	snapshot->copied = false;

	INJECTION_POINT("snapshot-reuse-done", NULL);
	return true;
}

/*
 * Read a backend's xmin during recovery.  A result that does not follow limitXmin
 * was not tentative; see NO FALSE CONFLICT.
 */
TransactionId
SnapshotReuseFirmXmin(PGPROC *proc, TransactionId limitXmin)
{
	TransactionId xmin = *(volatile TransactionId *) &proc->xmin;

	Assert(LWLockHeldByMe(ProcArrayLock));

	if (TransactionIdIsValid(xmin) && !TransactionIdFollows(xmin, limitXmin))
	{
		LWLockAcquire(&proc->fpInfoLock, LW_SHARED);
		xmin = *(volatile TransactionId *) &proc->xmin;
		LWLockRelease(&proc->fpInfoLock);
	}
	return xmin;
}

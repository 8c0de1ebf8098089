/*-------------------------------------------------------------------------
 *
 * snapshot_reuse.h
 *	  Reusing a snapshot without ProcArrayLock.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/snapshot_reuse.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef SNAPSHOT_REUSE_H
#define SNAPSHOT_REUSE_H

#include "storage/proc.h"
#include "utils/snapshot.h"

/* GUC variable */
extern PGDLLIMPORT bool bufscale_lockfree_snapshots;

extern bool SnapshotReuseWithoutLock(Snapshot snapshot);
extern TransactionId SnapshotReuseFirmXmin(PGPROC *proc, TransactionId limitXmin);

#endif							/* SNAPSHOT_REUSE_H */

/*-------------------------------------------------------------------------
 *
 * bufscale_policy_hotcold.h
 *	  The internals of the policy that tells hot pages from cold ones.
 *
 * These are for its own files, for the table of policies, for monitoring and
 * for tests.  Everybody else uses bufscale_policy.h.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_policy_hotcold.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_POLICY_HOTCOLD_H
#define BUFSCALE_POLICY_HOTCOLD_H

#include "storage/bufscale_policy.h"

/* ----------------
 * hotcold.c
 * ----------------
 */

/* hotcold.c shows how a page moves among these.  All but one are cold. */
typedef enum BufferClass
{
	BUFFER_PLAIN,				/* unused, evicted, or filled for a ring */
	BUFFER_NEW,					/* just filled; its hits do not count yet */
	BUFFER_TRIAL,				/* a usage count above 1 will make it hot */
	BUFFER_DEMOTED,				/* was hot, and any hit will make it so again */
	BUFFER_HOT,
} BufferClass;

/* How far the trailing hand follows the main hand, in sixteenths of a lap */
#define BUFFER_TRAIL_SIXTEENTHS	5

/* No page's fate is settled until the trailing hand has passed it. */
#define BUFFER_HOTCOLD_UNSETTLED_DIVISOR	2

StaticAssertDecl(BUFFER_TRAIL_SIXTEENTHS < 16 / BUFFER_HOTCOLD_UNSETTLED_DIVISOR,
				 "the unsettled part of a lap must cover the trailing hand");

/* A BufferClass for each buf_id.  With no lock, what you read is a hint. */
extern PGDLLIMPORT uint8 *BufferClasses;

extern Size BufferHotColdShmemSize(void);
extern void BufferHotColdShmemInit(void);

/* The callbacks */
extern BufferDesc *BufferHotColdFindVictim(BufferSearch *search);
extern bool BufferHotColdWouldEvict(int buf_id, uint32 usage);
extern int	BufferHotColdGuessVictim(void);
extern void BufferHotColdPageCameIn(int buf_id, uint32 hashcode, bool for_ring,
									bool extending);
extern void BufferHotColdPageEvicted(int buf_id, uint32 hashcode);

/* ----------------
 * hotcold_balance.c
 * ----------------
 */

typedef enum BufferBalanceCounter
{
	BUFFER_HOT_BUFFERS,			/* now; the others are since startup */
	BUFFER_COLD_EVICTIONS,
	BUFFER_HOT_EVICTIONS,
	BUFFER_PROMOTIONS,
	BUFFER_DEMOTIONS,
	BUFFER_GHOST_HITS,
} BufferBalanceCounter;

#define NUM_BUFFER_BALANCE_COUNTERS	(BUFFER_GHOST_HITS + 1)

/* One cache line, with no lock */
typedef struct BufferBalanceControl
{
	pg_atomic_uint64 counts[NUM_BUFFER_BALANCE_COUNTERS];
	pg_atomic_uint32 cold_target;
	pg_atomic_uint32 pool_filled;	/* set by the first search for a victim */
} BufferBalanceControl;

extern PGDLLIMPORT BufferBalanceControl *BufferBalance;

/* What this process has yet to add to the shared counts */
extern PGDLLIMPORT int64 BufferBalancePending[NUM_BUFFER_BALANCE_COUNTERS];

static inline void
BufferBalanceAdd(BufferBalanceCounter counter, int amount)
{
	BufferBalancePending[counter] += amount;
}

/* A count, without what other processes have pending */
static inline int64
BufferBalanceCount(BufferBalanceCounter counter)
{
	return (int64) pg_atomic_read_u64(&BufferBalance->counts[counter]) +
		BufferBalancePending[counter];
}

extern Size BufferBalanceShmemSize(void);
extern void BufferBalanceShmemInit(void);
extern int	BufferBalanceCold(void);
extern int	BufferBalanceTarget(void);
extern void BufferBalanceMoveTarget(int buffers);
extern void BufferBalanceChanged(void);
extern void BufferBalanceFlush(void);

/* ----------------
 * hotcold_ghosts.c
 * ----------------
 */

typedef enum BufferGhostKind
{
	BUFFER_GHOST_COLD,			/* evicted without having been hot */
	BUFFER_GHOST_HOT,
} BufferGhostKind;

#define NUM_BUFFER_GHOST_KINDS	(BUFFER_GHOST_HOT + 1)

/* An epoch lasts for this share of the pool, in evictions of one kind. */
#define BUFFER_GHOST_EPOCHS_PER_POOL	32

extern Size BufferGhostShmemSize(void);
extern void BufferGhostShmemInit(void);
extern void BufferGhostLeave(uint32 hashcode, BufferGhostKind kind);
extern int	BufferGhostTake(uint32 hashcode, BufferGhostKind kind);
extern void BufferGhostPrefetch(uint32 hashcode);

#endif							/* BUFSCALE_POLICY_HOTCOLD_H */

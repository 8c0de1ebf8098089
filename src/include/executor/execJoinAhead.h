/*-------------------------------------------------------------------------
 *
 * execJoinAhead.h
 *	  Lets a nested loop read ahead for its later outer rows.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/executor/execJoinAhead.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef EXECJOINAHEAD_H
#define EXECJOINAHEAD_H

#include "executor/executor.h"
#include "storage/bufscale_readahead.h"

/* ----------------
 * execJoinAhead.c
 * ----------------
 */

/*
 * Extensions know the layout of NestLoopState, so our state follows it in the
 * same allocation.
 */
typedef struct JoinAheadState
{
	NestLoopState join;

	uint32		waits_seen;		/* ReadAheadWaits, when we last considered */
	bool		engaged;		/* consider at the next row, even with no wait */
	int			queued;			/* outer rows that the join has yet to get */
	struct JoinQueue *queue;	/* NULL until we first consider */
} JoinAheadState;

extern TupleTableSlot *ExecJoinAheadNext(JoinAheadState *state);
extern void ExecJoinAheadReScan(NestLoopState *join);

static inline NestLoopState *
ExecJoinAheadMakeNode(void)
{
	JoinAheadState *state = (JoinAheadState *) newNode(sizeof(JoinAheadState), T_NestLoopState);

	state->waits_seen = ReadAheadWaits;
	state->engaged = bufscale_debug_read_ahead;
	return &state->join;
}

/* Like ExecProcNode() on the outer plan.  Until a read waits, it is just that. */
static inline TupleTableSlot *
ExecJoinAheadOuter(NestLoopState *join)
{
	JoinAheadState *state = (JoinAheadState *) join;

	if (unlikely(state->engaged || state->waits_seen != ReadAheadWaits))
		return ExecJoinAheadNext(state);
	return ExecProcNode(outerPlanState(join));
}

static inline int
ExecJoinAheadQueued(NestLoopState *join)
{
	return ((JoinAheadState *) join)->queued;
}

/* ----------------
 * execJoinLookups.c
 * ----------------
 */

struct BTLookup;
typedef struct JoinTargets JoinTargets;

extern JoinTargets *ExecJoinFindTargets(NestLoopState *join);
extern int	ExecJoinBeginLookups(JoinTargets *targets);
extern int	ExecJoinAddLookups(JoinTargets *targets, TupleTableSlot *row,
							   ExprContext *econtext, struct BTLookup *lookups, int room);

#endif							/* EXECJOINAHEAD_H */

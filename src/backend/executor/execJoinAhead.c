/*-------------------------------------------------------------------------
 *
 * execJoinAhead.c
 *	  Lets a nested loop read ahead for its later outer rows.
 *
 * A nested loop waits for the inner side's pages one outer row after the other.
 * When it has had to wait, we take a batch of outer rows into a queue, work out the
 * index lookups that they will cause, and give the read hints for those together.
 * The join then gets the rows from the queue, in the same order.
 *
 * Nobody can tell, because of three rules:
 *
 * ONLY WHAT IS SURE: we take no row that the join might not have asked for; see
 * execDemand.c.  So the outer plan does exactly the work that it would have done,
 * and the queue is empty before the query stops, pauses or rescans the join.
 *
 * ONLY WHAT IS PURE: that work is merely done sooner, and only if nothing in it has
 * an effect or depends on one; see execEarly.c.  In a serializable transaction
 * every read has an effect, so there we do nothing.
 *
 * ERRORS IN THEIR TURN: pure work can still fail on its data, as in a division by
 * zero.  The rows before that one have to be joined first, since they may fail in
 * another way or reach the client.  So we keep such an error, and throw it when the
 * join asks for that row.  This needs no subtransaction, because we do not recover
 * from the error: the plan that raised it is never called again, and by the first
 * rule the query is sure to end with this error or an earlier one.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/executor/execJoinAhead.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/nbtpeek.h"
#include "access/xact.h"
#include "executor/execDemand.h"
#include "executor/execEarly.h"
#include "executor/execJoinAhead.h"
#include "executor/execUpdateAhead.h"
#include "miscadmin.h"
#include "storage/bufscale_readahead.h"
#include "storage/lwlock.h"
#include "utils/memutils.h"

#define MAX_QUEUED_ROWS		(2 * READ_AHEAD_MAX_CHUNK)

/*
 * The outer plan may be pure only once it has begun, for instance when a sort has
 * read its input.  So we ask this often in each scan.
 */
#define MAX_REFUSALS		2

/*
 * The rows in our queue are withheld from other processes of a parallel scan,
 * which may be idle.  So we queue at most this part of those that we have had.
 */
#define PARALLEL_DIVISOR	4

typedef struct JoinQueue
{
	JoinTargets *targets;		/* NULL if there is nothing to read ahead */
	ExprContext *econtext;		/* its per-tuple memory lasts for a batch */
	ReadAheadHistory history;
	int			batch_size;		/* in lookups, or 0 at first */

	/* For the present scan of the outer plan */
	bool		pure;
	bool		parallel;
	int			refusals;
	int64		rows_seen;

	/* The rows, and what comes after them */
	int			next;
	bool		at_end;
	ErrorData  *error;
	TupleTableSlot *rows[MAX_QUEUED_ROWS];
} JoinQueue;

static JoinQueue *
make_queue(NestLoopState *join)
{
	EState	   *estate = join->js.ps.state;
	MemoryContext old_context = MemoryContextSwitchTo(estate->es_query_cxt);
	JoinQueue  *queue = palloc0_object(JoinQueue);

	queue->targets = ExecJoinFindTargets(join);
	queue->econtext = CreateExprContext(estate);
	MemoryContextSwitchTo(old_context);
	return queue;
}

/* Return how many outer rows we may take at once, whatever they cost. */
static int64
rows_allowed(NestLoopState *join, JoinQueue *queue)
{
	int64		rows;

	if (IsolationIsSerializable() || queue->refusals == MAX_REFUSALS ||
		(rows = ExecNodeDemand(outerPlanState(join))) == 1)
		return 1;

	if (!queue->pure &&
		!(queue->pure = ExecPlanMayRunEarly(outerPlanState(join), &queue->parallel)))
	{
		queue->refusals++;
		return 1;
	}
	return queue->parallel ? Min(rows, 1 + queue->rows_seen / PARALLEL_DIVISOR) : rows;
}

/*
 * Copy an outer row into the queue, and return its size.  The join's expressions
 * may have been compiled for the outer plan's kind of slot, so ours are of that.
 */
static Size
store_row(NestLoopState *join, JoinQueue *queue, int place, TupleTableSlot *row)
{
	EState	   *estate = join->js.ps.state;
	TupleTableSlot *copy = queue->rows[place];

	if (copy == NULL)
	{
		MemoryContext old_context = MemoryContextSwitchTo(estate->es_query_cxt);

		copy = queue->rows[place] =
			ExecInitExtraTupleSlot(estate, ExecGetResultType(outerPlanState(join)),
								   ExecGetResultSlotOps(outerPlanState(join), NULL));
		MemoryContextSwitchTo(old_context);
	}

	/* The copy must not keep a pin. */
	ExecCopySlot(copy, row);
	ExecMaterializeSlot(copy);

	slot_getallattrs(copy);
	return heap_compute_data_size(copy->tts_tupleDescriptor, copy->tts_values, copy->tts_isnull);
}

/* Take outer rows until there are enough, or their lookups or bytes are. */
static void
take_rows(JoinAheadState *state, int max_rows, BTLookup *lookups, volatile int *nlookups)
{
	JoinQueue  *queue = state->queue;
	MemoryContext batch_context = queue->econtext->ecxt_per_tuple_memory;
	Size		bytes = 0;

	while (state->queued < max_rows && *nlookups < queue->batch_size &&
		   (state->queued == 0 ||
			bytes + MemoryContextMemAllocated(batch_context, true) < work_mem * (Size) 1024))
	{
		TupleTableSlot *row = ExecProcNode(outerPlanState(state));

		if (TupIsNull(row))
		{
			queue->at_end = true;
			break;
		}
		bytes += store_row(&state->join, queue, state->queued, row);

		/* If its key fails, the error takes the row's place. */
		*nlookups += ExecJoinAddLookups(queue->targets, queue->rows[state->queued],
										queue->econtext, lookups + *nlookups,
										queue->batch_size - *nlookups);
		state->queued++;
	}
}

static void
note_lock(LWLock *lock, LWLockMode mode, void *found)
{
	*(bool *) found = true;
}

/* May the error that has just been caught wait for its turn? */
static bool
error_can_wait(void)
{
	bool		locked = false;

	ForEachLWLockHeldByMe(note_lock, &locked);

	/* A value can cause these.  A cancel, for one, cannot wait. */
	switch (ERRCODE_TO_CATEGORY(geterrcode()))
	{
		case ERRCODE_DATA_EXCEPTION:
		case ERRCODE_FEATURE_NOT_SUPPORTED:
		case ERRCODE_PROGRAM_LIMIT_EXCEEDED:
			return !locked;
		default:
			/* The rest of this class includes errors of files. */
			return !locked && geterrcode() == ERRCODE_SYNTAX_ERROR;
	}
}

static void
fill_queue(JoinAheadState *state, int max_rows, int depth)
{
	JoinQueue  *queue = state->queue;
	MemoryContext old_context = CurrentMemoryContext;
	MemoryContext batch_context = queue->econtext->ecxt_per_tuple_memory;
	BTLookup   *lookups;
	volatile int nlookups = 0;

	Assert(state->queued == 0 && !queue->at_end && queue->error == NULL);
	Assert(max_rows <= MAX_QUEUED_ROWS && queue->pure);

	/* Rows of an earlier, longer batch must not count twice against work_mem. */
	for (int i = 0; i < queue->next; i++)
		ExecClearTuple(queue->rows[i]);
	queue->next = 0;

	if (queue->batch_size == 0 || queue->batch_size > depth)
		queue->batch_size = depth;
	lookups = MemoryContextAlloc(batch_context, queue->batch_size * sizeof(BTLookup));

	PG_TRY();
	{
		take_rows(state, max_rows, lookups, &nlookups);
	}
	PG_CATCH();
	{
		if (!error_can_wait())
			PG_RE_THROW();
		MemoryContextSwitchTo(state->join.js.ps.state->es_query_cxt);
		queue->error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();

	MemoryContextSwitchTo(batch_context);
	if (nlookups > 1)
	{
		BTLookupResult result = _bt_hint_lookups(lookups, nlookups, depth, &queue->history);

		ExecUpdateAheadOfLookups(lookups, result.done, &queue->history);
		queue->batch_size = result.next_size;
	}
	MemoryContextSwitchTo(old_context);
	ResetExprContext(queue->econtext);
}

/*
 * Return the next outer row, from the queue or from the plan.
 */
TupleTableSlot *
ExecJoinAheadNext(JoinAheadState *state)
{
	JoinQueue  *queue;

	if (state->queue == NULL)
		state->queue = make_queue(&state->join);
	queue = state->queue;
	queue->rows_seen++;

	if (state->queued == 0 && !queue->at_end && queue->error == NULL)
	{
		int			depth = queue->targets == NULL ? 0 : ExecJoinBeginLookups(queue->targets);
		int64		rows = depth == 0 ? 1 : rows_allowed(&state->join, queue);

		state->waits_seen = ReadAheadWaits;
		state->engaged = rows > 1 || bufscale_debug_read_ahead;
		if (rows == 1)
			return ExecProcNode(outerPlanState(state));
		fill_queue(state, Min(rows, depth), depth);
	}

	Assert(state->engaged);

	if (state->queued > 0)
	{
		state->queued--;
		return queue->rows[queue->next++];
	}
	if (queue->error != NULL)
		ReThrowError(queue->error);

	Assert(queue->at_end);
	queue->at_end = false;
	return NULL;
}

/*
 * The join is about to rescan its outer plan.
 */
void
ExecJoinAheadReScan(NestLoopState *join)
{
	JoinQueue  *queue = ((JoinAheadState *) join)->queue;

	if (queue == NULL)
		return;

	/* See ONLY WHAT IS SURE.  To go on would return wrong rows. */
	if (ExecJoinAheadQueued(join) > 0 || queue->at_end || queue->error != NULL)
		elog(ERROR, "nested loop was rescanned with outer rows in its queue");

	queue->pure = queue->parallel = false;
	queue->refusals = 0;
	queue->rows_seen = 0;
}

/*-------------------------------------------------------------------------
 *
 * execBitmapAhead.c
 *	  Lets a bitmap heap scan read its next pages ahead.
 *
 * The scan's read stream reads ahead by itself, but by default through three I/O
 * workers, each of which waits for one read at a time.  So we go further ahead in
 * the bitmap with an iterator of our own, and give read hints a chunk at a time, as
 * nbtaheadrows.c does.  The workers then find their pages in the kernel's cache.
 *
 * It is the workers that wait for the disk, so the scan's reads earn no credit.
 * Instead we now and then read the next missing page ourselves, as a test.
 *
 * A parallel scan cannot tell which pages will be its own, so it does none of this.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/executor/execBitmapAhead.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/execBitmapAhead.h"
#include "executor/execDemand.h"
#include "executor/execUpdateAhead.h"
#include "storage/bufscale_readahead.h"

/* Without credit, we make a test after so many reads.  Each is a system call. */
#define READS_PER_TEST	32

typedef struct BitmapCursor
{
	TBMPrivateIterator *iterator;
	TBMIterateResult page;		/* the first that we have not looked at */
	bool		at_end;
	BlockNumber due;			/* look further on coming to this block */
	int64		first_demand;
	int64		missing;		/* pages that we have found missing */
	int64		rows_ahead;		/* those of the last chunk */
	ReadAheadHistory history;

	/* The first row of each page that was missing in the last chunk */
	int			ntids;
	ItemPointerData tids[READ_AHEAD_MAX_CHUNK];
} BitmapCursor;

/* This spans scans, so that many short ones take no more than a long one. */
static int64 next_test = 0;

/*
 * The scan has a new bitmap.
 */
void
ExecBitmapAheadBegin(BitmapHeapScanState *scan)
{
	BitmapAheadState *state = (BitmapAheadState *) scan;

	state->reads_seen = pgBufferUsage.shared_blks_read;
	if (state->cursor != NULL)
	{
		tbm_end_private_iterate(state->cursor->iterator);
		pfree(state->cursor);
		state->cursor = NULL;
	}
}

static void
advance(BitmapCursor *cursor)
{
	cursor->at_end = !tbm_private_iterate(cursor->iterator, &cursor->page);
}

/* Return the cursor, at a page after this block. */
static BitmapCursor *
cursor_after(BitmapAheadState *state, BlockNumber block)
{
	if (state->cursor == NULL)
	{
		MemoryContext old_context = MemoryContextSwitchTo(state->scan.ss.ps.state->es_query_cxt);

		state->cursor = palloc0_object(BitmapCursor);
		state->cursor->iterator = tbm_begin_private_iterate(state->scan.tbm);
		state->cursor->first_demand = ExecNodeDemand(&state->scan.ss.ps);
		advance(state->cursor);
		MemoryContextSwitchTo(old_context);
	}
	while (!state->cursor->at_end && state->cursor->page.blockno <= block)
		advance(state->cursor);
	return state->cursor;
}

/* Pass the cursor's page, note its first row, and return how many it may have. */
static int
pass_page(BitmapCursor *cursor, ItemPointer first)
{
	OffsetNumber offset = FirstOffsetNumber;
	int			rows = cursor->page.lossy ? MaxHeapTuplesPerPage :
		tbm_extract_page_tuple(&cursor->page, &offset, 1);

	ItemPointerSet(first, cursor->page.blockno, offset);
	advance(cursor);
	return rows;
}

/* Read the next missing page that is sure to be wanted, to see if that waits. */
static void
take_test(BitmapCursor *cursor, Relation heap, int64 demand)
{
	int64		rows = 1;

	for (int i = 0; i < READS_PER_TEST && !cursor->at_end && rows < demand; i++)
	{
		ItemPointerData tid;
		PGAlignedBlock page;

		rows += pass_page(cursor, &tid);
		if (ReadAheadPage(&cursor->history, heap, ItemPointerGetBlockNumber(&tid), false))
		{
			(void) ReadAheadCopyPage(heap, ItemPointerGetBlockNumber(&tid), page.data);
			return;
		}
	}
}

/* Hint a chunk.  So many rows after the scan's present one are sure to be wanted. */
static void
hint_chunk(BitmapCursor *cursor, Relation heap, int chunk, int64 sure)
{
	int64		risk = ReadAheadRisk(cursor->missing, cursor->first_demand) / 2;

	sure -= cursor->rows_ahead;
	cursor->due = cursor->at_end ? InvalidBlockNumber : cursor->page.blockno;
	cursor->rows_ahead = 0;
	cursor->ntids = 0;

	while (!cursor->at_end && cursor->ntids < chunk && ReadAheadIsDue(heap) &&
		   (cursor->rows_ahead < sure || cursor->ntids < risk))
	{
		ItemPointer tid = &cursor->tids[cursor->ntids];

		cursor->rows_ahead += pass_page(cursor, tid);
		cursor->ntids += ReadAheadPage(&cursor->history, heap, ItemPointerGetBlockNumber(tid), true);
	}

	/* If we have hinted nothing, the scan is reading a page by itself. */
	cursor->missing += Max(cursor->ntids, 1);
}

/*
 * The scan is at this block, and the process has read a page since we last looked.
 */
void
ExecBitmapAheadLook(BitmapAheadState *state, BlockNumber block)
{
	Relation	heap = state->scan.ss.ss_currentRelation;
	BitmapCursor *cursor = state->cursor;
	int64		demand;
	int			chunk;

	state->reads_seen = pgBufferUsage.shared_blks_read;

	if ((cursor != NULL && block < cursor->due) || state->scan.pstate != NULL ||
		(!ReadAheadIsDue(heap) && state->reads_seen < next_test))
		return;

	next_test = state->reads_seen + READS_PER_TEST;
	if ((chunk = ReadAheadChunk(heap)) == 0)
		return;

	cursor = cursor_after(state, block);
	demand = ExecNodeDemand(&state->scan.ss.ps);
	if (!ReadAheadIsDue(heap))
		take_test(cursor, heap, demand);

	/* With nothing ahead of the scan, make up for the chunk before. */
	if (cursor->rows_ahead == 0)
		hint_chunk(cursor, heap, chunk, demand - 1);
	if (demand == DEMAND_ALL)
		ExecUpdateAhead(heap, cursor->tids, cursor->ntids, &cursor->history);
	if (cursor->rows_ahead > 0)
		hint_chunk(cursor, heap, chunk, demand - 1);
}

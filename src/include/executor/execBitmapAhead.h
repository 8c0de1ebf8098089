/*-------------------------------------------------------------------------
 *
 * execBitmapAhead.h
 *	  Lets a bitmap heap scan read its next pages ahead.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/executor/execBitmapAhead.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef EXECBITMAPAHEAD_H
#define EXECBITMAPAHEAD_H

#include "executor/instrument.h"
#include "nodes/execnodes.h"

/*
 * Extensions know the layout of BitmapHeapScanState, so our state follows it in
 * the same allocation.
 */
typedef struct BitmapAheadState
{
	BitmapHeapScanState scan;

	int64		reads_seen;		/* the process's reads when we last looked */
	struct BitmapCursor *cursor;	/* NULL until we first look */
} BitmapAheadState;

extern void ExecBitmapAheadBegin(BitmapHeapScanState *scan);
extern void ExecBitmapAheadLook(BitmapAheadState *state, BlockNumber block);

static inline BitmapHeapScanState *
ExecBitmapAheadMakeNode(void)
{
	return (BitmapHeapScanState *) newNode(sizeof(BitmapAheadState), T_BitmapHeapScanState);
}

/* Call this when the scan has found a row.  Until a page is read, it only tests. */
static inline void
ExecBitmapAhead(BitmapHeapScanState *scan, TupleTableSlot *row)
{
	BitmapAheadState *state = (BitmapAheadState *) scan;

	if (unlikely(state->reads_seen != pgBufferUsage.shared_blks_read))
		ExecBitmapAheadLook(state, ItemPointerGetBlockNumberNoCheck(&row->tts_tid));
}

#endif							/* EXECBITMAPAHEAD_H */

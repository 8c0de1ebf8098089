/*-------------------------------------------------------------------------
 *
 * execUpdateAhead.h
 *	  Reads ahead the leaves in which an UPDATE will enter its new rows.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/executor/execUpdateAhead.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef EXECUPDATEAHEAD_H
#define EXECUPDATEAHEAD_H

#include "access/genam.h"
#include "storage/bufscale_readahead.h"

extern void ExecUpdateAhead(IndexScanDesc scan, const ItemPointerData *tids, int ntids,
							ReadAheadHistory *history);

#endif							/* EXECUPDATEAHEAD_H */

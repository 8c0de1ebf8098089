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

#include "access/nbtpeek.h"
#include "storage/bufscale_readahead.h"

extern void ExecUpdateAhead(Relation heap, const ItemPointerData *tids, int ntids,
							ReadAheadHistory *history);
extern void ExecUpdateAheadOfLookups(const BTLookup *lookups, int nlookups,
									 ReadAheadHistory *history);

#endif							/* EXECUPDATEAHEAD_H */

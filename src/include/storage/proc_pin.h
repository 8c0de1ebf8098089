/*-------------------------------------------------------------------------
 *
 * proc_pin.h
 *	  Keeps a process, and its private memory, on one NUMA node.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/proc_pin.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef PROC_PIN_H
#define PROC_PIN_H

#include "lib/ilist.h"

struct PGShmemHeader;

extern void ProcPinNewSegment(struct PGShmemHeader *segment);
extern Size ProcPinShmemSize(void);
extern void ProcPinShmemInit(void);
extern void ProcPinLogProblems(void);
extern void ProcPinSelf(const dlist_head *freelist);

#endif							/* PROC_PIN_H */

/*-------------------------------------------------------------------------
 *
 * bufscale_victim.h
 *	  Getting a victim, when no buffer is free.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_victim.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_VICTIM_H
#define BUFSCALE_VICTIM_H

#include "storage/buf_internals.h"

/* ----------------
 * search.c
 * ----------------
 */

extern BufferDesc *BufferSearchVictim(uint32 *buf_state);
extern int	BufferSearchForQueue(uint32 *buf_state);

#endif							/* BUFSCALE_VICTIM_H */

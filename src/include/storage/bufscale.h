/*-------------------------------------------------------------------------
 *
 * bufscale.h
 *	  What the server calls as it starts, to set bufscale up.
 *
 * See src/backend/storage/buffer/README.bufscale.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_H
#define BUFSCALE_H

/* The release of the series as a whole; packages take theirs from here. */
#define BUFSCALE_VERSION	"3.0"

/* What follows PostgreSQL's version wherever the server introduces itself. */
#define BUFSCALE_SUFFIX		" (bufscale " BUFSCALE_VERSION ")"

struct config_generic;
struct PGShmemHeader;

/* settings.c; the list ends with NULL */
extern PGDLLIMPORT struct config_generic *const BufscaleSettings[];

/* modules.c */
extern PGDLLIMPORT const char BufscaleVersion[];

extern Size BufscaleShmemSize(void);
extern void BufscaleNewSegment(struct PGShmemHeader *segment);
extern void BufscaleShmemInit(bool early);
extern void BufscaleLogStartup(void);
extern const char *BufscaleVersionString(void);

#endif							/* BUFSCALE_H */

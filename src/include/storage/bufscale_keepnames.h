/*-------------------------------------------------------------------------
 *
 * bufscale_keepnames.h
 *	  From bufscale.keep_relations to the files whose pages are kept.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_keepnames.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_KEEPNAMES_H
#define BUFSCALE_KEEPNAMES_H

#include "storage/sinval.h"

/* ----------------
 * keep_changes.c
 * ----------------
 */

extern void KeepChangesAnnounced(const SharedInvalidationMessage *msgs, int n);

/* ----------------
 * keep_refresh.c
 * ----------------
 */

extern void InitKeepRelations(void);
extern void KeepRelationsRefresh(void);
extern void KeepRelationsSettingAltered(Oid database, Oid role,
										const char *name, const char *value);

#endif							/* BUFSCALE_KEEPNAMES_H */

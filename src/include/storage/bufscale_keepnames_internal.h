/*-------------------------------------------------------------------------
 *
 * bufscale_keepnames_internal.h
 *	  For the files in keepnames/, and for the settings, the views and the tests.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_keepnames_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_KEEPNAMES_INTERNAL_H
#define BUFSCALE_KEEPNAMES_INTERNAL_H

#include "nodes/pg_list.h"
#include "storage/bufscale_keepnames.h"
#include "utils/guc.h"

#define KEEP_RELATIONS_SETTING	"bufscale.keep_relations"

/* One item of the setting */
typedef struct KeepName
{
	char	   *database;		/* or NULL */
	char	   *schema;			/* or NULL */
	char	   *relation;
	char	   *text;			/* the item as it was written */
	uint32		hash;			/* of text */
} KeepName;

/* The settings that decide what is kept in a database */
typedef struct KeepSettings
{
	const char *relations;
	const char *search_path;
} KeepSettings;

/* ----------------
 * keep_settings.c
 * ----------------
 */

extern PGDLLIMPORT char *bufscale_keep_relations;

extern bool check_keep_relations(char **newval, void **extra, GucSource source);
extern const char *KeepSettingsParse(const char *value, List **names);
extern void KeepSettingsNoEffect(void);
extern uint32 KeepSettingsGeneration(void);
extern void KeepSettingsAdvance(void);
extern void KeepSettingsNoteDatabaseValue(void);
extern bool KeepSettingsInUse(void);
extern KeepSettings KeepSettingsOfServer(void);
extern KeepSettings KeepSettingsOfDatabase(Oid database, KeepSettings server);
extern bool KeepSettingsFirstReport(uint32 hash);

/* ----------------
 * keep_changes.c
 * ----------------
 */

/* Has anything that this session watches been invalidated? */
extern PGDLLIMPORT bool KeepChangesPending;

extern uint32 KeepChangesStamp(Oid relid);
extern void KeepChangesListen(void);
extern void KeepChangesForget(bool will_watch);
extern bool KeepChangesWatching(void);
extern bool KeepChangesWatchRelation(Oid relid);
extern void KeepChangesWatchName(int cacheid, uint32 hashvalue);

/* ----------------
 * keep_names.c
 * ----------------
 */

extern List *KeepNamesCheck(KeepSettings settings);
extern List *KeepNamesUpdateOwnDatabase(KeepSettings server, bool *changed);
extern void KeepNamesPruneOtherDatabases(void);

#endif							/* BUFSCALE_KEEPNAMES_INTERNAL_H */

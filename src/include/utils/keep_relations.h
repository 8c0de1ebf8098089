/*-------------------------------------------------------------------------
 *
 * keep_relations.h
 *	  From bufscale.keep_relations to the files whose pages are kept.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/utils/keep_relations.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef KEEP_RELATIONS_H
#define KEEP_RELATIONS_H

#include "nodes/pg_list.h"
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

/* utils/misc/keep_settings.c */
extern PGDLLIMPORT char *bufscale_keep_relations;

extern bool check_keep_relations(char **newval, void **extra, GucSource source);
extern const char *KeepSettingsParse(const char *value, List **names);
extern void KeepSettingsNoEffect(void);

extern Size KeepSettingsShmemSize(void);
extern void KeepSettingsShmemInit(void);
extern void KeepSettingsPublish(void);
extern uint32 KeepSettingsGeneration(void);
extern void KeepSettingsAdvance(void);
extern void KeepSettingsNoteDatabaseValue(void);
extern bool KeepSettingsInUse(void);
extern KeepSettings KeepSettingsOfServer(void);
extern KeepSettings KeepSettingsOfDatabase(Oid database, KeepSettings server);
extern bool KeepSettingsFirstReport(uint32 hash);

/* utils/cache/keep_relations.c */
extern void InitKeepRelations(void);
extern void KeepRelationsRefresh(void);
extern void KeepRelationsSettingAltered(Oid database, Oid role,
										const char *name, const char *value);

#endif							/* KEEP_RELATIONS_H */

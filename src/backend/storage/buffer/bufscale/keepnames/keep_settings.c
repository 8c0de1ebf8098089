/*-------------------------------------------------------------------------
 *
 * keep_settings.c
 *	  The syntax of bufscale.keep_relations, and the value that counts.
 *
 * All sessions of a database share one list of kept files, so they must agree
 * on the setting.  Their own variables do not: a session may have used SET,
 * may have a role's value, may be older than an ALTER DATABASE, or may be too
 * busy to reload.  So nobody goes by their own.  A database's value is read
 * from the catalog, and the server's from shared memory, where the background
 * writer puts it.  That process runs on a standby too, reloads promptly, and
 * has no values but the server's.  The same goes for the search path in which
 * unqualified names are sought.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/keepnames/keep_settings.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/parallel.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_db_role_setting.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "parser/scansup.h"
#include "storage/bufscale_duties.h"
#include "storage/bufscale_keep.h"
#include "storage/bufscale_keepnames_internal.h"
#include "storage/bufscale_modules.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#define MAX_VALUE_LENGTH	16383
#define MAX_PATH_LENGTH		1023
#define REPORTS_REMEMBERED	256

typedef struct KeepSettingsShared
{
	pg_atomic_uint32 generation;	/* advances when all must look again */

	LWLock		lock;			/* protects the rest */
	bool		database_value_set; /* by ALTER DATABASE, since startup */
	char		relations[MAX_VALUE_LENGTH + 1];
	char		search_path[MAX_PATH_LENGTH + 1];

	/* A ring of hashes of what was last logged */
	int			next_report;
	uint32		reports[REPORTS_REMEMBERED];
} KeepSettingsShared;

/* GUC variable */
char	   *bufscale_keep_relations = NULL;

static KeepSettingsShared *shared = NULL;

/* Did our database have a value when we connected? */
static bool database_had_value = false;

static const char *
skip_space(const char *p)
{
	while (scanner_isspace(*p))
		p++;
	return p;
}

static bool
is_identifier_start(char c)
{
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' ||
		IS_HIGHBIT_SET(c);
}

/*
 * Read an identifier as scan.l does, and move *cursor past it.  Returns NULL,
 * or what is wrong.
 */
static const char *
parse_identifier(const char **cursor, char **identifier)
{
	const char *p = *cursor;

	if (*p == '"')
	{
		StringInfoData buf;

		initStringInfoExt(&buf, NAMEDATALEN);
		for (p++; *p != '"' || *++p == '"'; p++)
		{
			if (*p == '\0')
				return _("A quoted name is not terminated.");
			appendStringInfoChar(&buf, *p);
		}
		if (buf.len == 0)
			return _("A quoted name is empty.");
		truncate_identifier(buf.data, buf.len, false);
		*identifier = buf.data;
	}
	else if (is_identifier_start(*p))
	{
		while (is_identifier_start(*p) || (*p >= '0' && *p <= '9') || *p == '$')
			p++;
		*identifier = downcase_truncate_identifier(*cursor, p - *cursor, false);
	}
	else if (*p == '\0')
		return _("A name is missing at the end.");
	else
		return psprintf(_("Expected a name at \"%s\"."), p);

	*cursor = p;
	return NULL;
}

/* Likewise for an item of the list, and the white space after it. */
static const char *
parse_name(const char **cursor, KeepName *name)
{
	const char *p = *cursor;

	for (;;)
	{
		const char *problem;

		if (name->database != NULL)
			return _("A name has more than three dotted parts.");
		name->database = name->schema;
		name->schema = name->relation;
		problem = parse_identifier(&p, &name->relation);
		if (problem != NULL)
			return problem;

		if (*skip_space(p) != '.')
			break;
		p = skip_space(skip_space(p) + 1);
	}

	name->text = pnstrdup(*cursor, p - *cursor);
	name->hash = hash_bytes((const unsigned char *) *cursor, p - *cursor);
	*cursor = skip_space(p);
	return NULL;
}

/*
 * Turn a value into a list of KeepName.  Returns NULL, or a sentence that says
 * what is wrong.
 *
 * SplitIdentifierString() will not do.  It knows one separator where we have
 * two, and takes any punctuation for part of a name.
 */
const char *
KeepSettingsParse(const char *value, List **names)
{
	const char *p = skip_space(value);

	*names = NIL;
	if (strlen(value) > MAX_VALUE_LENGTH)
		return psprintf(_("The list is longer than %d bytes."), MAX_VALUE_LENGTH);
	if (*p == '\0')
		return NULL;

	for (;;)
	{
		KeepName   *name = palloc0_object(KeepName);
		const char *problem = parse_name(&p, name);

		if (problem != NULL)
			return problem;
		*names = lappend(*names, name);

		if (*p == '\0')
			return NULL;
		if (*p != ',')
			return psprintf(_("Expected a comma at \"%s\"."), p);
		p = skip_space(p + 1);
	}
}

/* Tell the user that a value is accepted, but does not count. */
void
KeepSettingsNoEffect(void)
{
	ereport(NOTICE,
			(errmsg("\"%s\" has no effect when set for a session or a role",
					KEEP_RELATIONS_SETTING),
			 errhint("Use ALTER DATABASE, ALTER SYSTEM or the configuration file.")));
}

/*
 * GUC check_hook for bufscale.keep_relations
 */
bool
check_keep_relations(char **newval, void **extra, GucSource source)
{
	MemoryContext context;
	MemoryContext oldcontext;
	const char *problem;
	List	   *names;

	/* We get to see this value even if a role's or the client's hides it. */
	if (source == PGC_S_DATABASE)
		database_had_value = true;

	context = AllocSetContextCreate(CurrentMemoryContext, "keep_relations check",
									ALLOCSET_SMALL_SIZES);
	oldcontext = MemoryContextSwitchTo(context);
	problem = KeepSettingsParse(*newval, &names);
	MemoryContextSwitchTo(oldcontext);

	if (problem != NULL)
	{
		GUC_check_errdetail("%s", problem);
		GUC_check_errhint("Give names of relations, quoted as in SQL and separated by commas.");
	}
	else if (source == PGC_S_SESSION && !IsParallelWorker())
		KeepSettingsNoEffect();

	MemoryContextDelete(context);
	return problem == NULL;
}

/* Copy this process's values to shared memory. */
static void
store_values(void)
{
	strlcpy(shared->relations, bufscale_keep_relations, sizeof(shared->relations));
	strlcpy(shared->search_path, namespace_search_path, sizeof(shared->search_path));
}

Size
KeepSettingsShmemSize(void)
{
	return sizeof(KeepSettingsShared);
}

void
KeepSettingsShmemInit(void)
{
	bool		found;

	shared = ShmemInitStruct("Keep Settings", KeepSettingsShmemSize(), &found);
	if (found)
		return;

	memset(shared, 0, sizeof(KeepSettingsShared));
	pg_atomic_init_u32(&shared->generation, 1);
	LWLockInitialize(&shared->lock, LWTRANCHE_BUFFER_KEEP);
	store_values();
}

/*
 * The duty of making the background writer's values the server's, after a reload.
 */
long
KeepSettingsStep(WritebackContext *wb_context)
{
	static TimestampTz published = 0;

	Assert(AmBackgroundWriterProcess());

	if (published == PgReloadTime)
		return DUTY_NEXT_CYCLE;
	published = PgReloadTime;

	LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
	if (strcmp(shared->relations, bufscale_keep_relations) != 0 ||
		strncmp(shared->search_path, namespace_search_path, MAX_PATH_LENGTH) != 0)
	{
		store_values();
		KeepSettingsAdvance();
	}
	LWLockRelease(&shared->lock);
	return DUTY_NEXT_CYCLE;
}

/*
 * A number that changes with the result of KeepSettingsOfServer(), and when the
 * list of files may be wrong.
 */
uint32
KeepSettingsGeneration(void)
{
	return pg_atomic_read_u32(&shared->generation);
}

/*
 * Make every session look the names up again.
 */
void
KeepSettingsAdvance(void)
{
	pg_atomic_fetch_add_u32(&shared->generation, 1);
}

/*
 * A database is getting a value, which its open sessions did not see when they
 * connected.  This must come before the commit.
 */
void
KeepSettingsNoteDatabaseValue(void)
{
	LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
	shared->database_value_set = true;
	LWLockRelease(&shared->lock);
}

/*
 * Might this session have anything to keep, or to let go?  This reads no
 * catalog, and so misses a value that recovery has set since we connected.
 */
bool
KeepSettingsInUse(void)
{
	bool		named;

	LWLockAcquire(&shared->lock, LW_SHARED);
	named = shared->database_value_set || shared->relations[0] != '\0';
	LWLockRelease(&shared->lock);

	/* Whoever is making the list active checks it afterwards. */
	return named || database_had_value || BufferKeep->active;
}

KeepSettings
KeepSettingsOfServer(void)
{
	KeepSettings settings;

	LWLockAcquire(&shared->lock, LW_SHARED);
	settings.relations = pstrdup(shared->relations);
	settings.search_path = pstrdup(shared->search_path);
	LWLockRelease(&shared->lock);

	return settings;
}

/*
 * The server's settings, overridden by those of ALTER DATABASE.
 */
KeepSettings
KeepSettingsOfDatabase(Oid database, KeepSettings server)
{
	KeepSettings settings = server;
	Relation	rel = table_open(DbRoleSettingRelationId, AccessShareLock);
	List	   *names = NIL;
	List	   *values = NIL;
	ListCell   *name;
	ListCell   *value;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple	tuple;

	ScanKeyInit(&keys[0], Anum_pg_db_role_setting_setdatabase,
				BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(database));
	ScanKeyInit(&keys[1], Anum_pg_db_role_setting_setrole,
				BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(InvalidOid));
	scan = systable_beginscan(rel, DbRoleSettingDatidRolidIndexId, true,
							  NULL, lengthof(keys), keys);
	tuple = systable_getnext(scan);
	if (HeapTupleIsValid(tuple))
	{
		bool		isnull;
		Datum		config = heap_getattr(tuple, Anum_pg_db_role_setting_setconfig,
										  RelationGetDescr(rel), &isnull);

		if (!isnull)
			TransformGUCArray(DatumGetArrayTypeP(config), &names, &values);
	}
	systable_endscan(scan);
	table_close(rel, AccessShareLock);

	forboth(name, names, value, values)
	{
		List	   *parsed;

		/*
		 * A server without bufscale stores any value.  Each new session warns
		 * of a bad one and ignores it, so we ignore it too.
		 */
		if (pg_strcasecmp(lfirst(name), KEEP_RELATIONS_SETTING) == 0 &&
			KeepSettingsParse(lfirst(value), &parsed) == NULL)
			settings.relations = lfirst(value);
		else if (pg_strcasecmp(lfirst(name), "search_path") == 0)
			settings.search_path = lfirst(value);
	}
	return settings;
}

/*
 * Every session finds the same faults in the setting.  Returns true to the
 * first that brings this hash of them.
 */
bool
KeepSettingsFirstReport(uint32 hash)
{
	bool		first = true;

	LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
	for (int i = 0; i < REPORTS_REMEMBERED && first; i++)
		first = (shared->reports[i] != hash);
	if (first)
	{
		shared->reports[shared->next_report] = hash;
		shared->next_report = (shared->next_report + 1) % REPORTS_REMEMBERED;
	}
	LWLockRelease(&shared->lock);

	return first;
}

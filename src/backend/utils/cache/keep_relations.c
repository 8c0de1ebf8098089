/*-------------------------------------------------------------------------
 *
 * keep_relations.c
 *	  From the names in bufscale.keep_relations to the files to keep.
 *
 * storage/buffer/buf_keep.c has a list of relation files, which is a cache of
 * what the setting and the catalogs say.  Only a session of a database can
 * read its catalogs, so the sessions keep their database's part up to date.
 * One does so when it starts, when the setting changes, and when invalidation
 * messages show a change to something that it looked at last time.  That needs
 * no help from the commands that change files, and works alike on a standby.
 *
 * The work is done between the user's transactions, in one of our own, so it
 * sees only what is committed.  It locks no relation but catalogs, waits only
 * briefly for those, and an error in it goes only to the log.
 *
 * LAST WORD: without locks, we may store a list that is out of date already,
 * even over a newer one.  So we look for news after storing, and repeat.  If
 * we must stop before we are sure, we make all sessions look again.  A commit
 * is visible before its invalidations are sent, so we may find no news yet.
 * But then they have yet to reach every session, the committing one included,
 * and the next to run a command puts the list right when it is idle again.
 *
 * utils/misc/keep_settings.c says which value of the setting counts.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/utils/cache/keep_relations.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/namespace.h"
#include "catalog/pg_db_role_setting.h"
#include "catalog/pg_index.h"
#include "catalog/pg_inherits.h"
#include "commands/dbcommands.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "replication/walsender.h"
#include "storage/buf_keep.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "utils/fmgroids.h"
#include "utils/hsearch.h"
#include "utils/injection_point.h"
#include "utils/inval.h"
#include "utils/keep_relations.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/relmapper.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

/* Under a storm of DDL, let the user have a turn after so many tries. */
#define MAX_TRIES		3

/* The pause after an error, which may well happen again */
#define RETRY_DELAY_MS	1000

/* How long the user may be kept waiting for a lock on a catalog */
#define LOCK_TIMEOUT_MS	10

/* Something whose invalidation concerns us */
typedef struct KeepWatch
{
	int			cacheid;		/* a syscache, or RELCACHE */
	uint32		value;			/* a hash value in it, or a relation's OID */
} KeepWatch;

#define RELCACHE	(-1)

/* The files found so far */
typedef struct KeepFiles
{
	BufferKeepFile *files;
	int			count;
	int			allocated;
} KeepFiles;

/* A set of KeepWatch, or NULL if nothing is named */
static HTAB *watches = NULL;

static bool invalidated = false;
static uint32 generation_seen = 0;	/* zero in a new session */
static TimestampTz retry_at = 0;
static bool began_in_recovery = false;

/* Has the current refresh changed our database's part of the list? */
static bool list_changed = false;

/*
 * Ask to hear of changes.  This must come before reading what may change.
 * Returns false if we have asked already.
 */
static bool
watch(int cacheid, uint32 value)
{
	KeepWatch	key = {cacheid, value};
	bool		found = false;

	if (watches != NULL)
		(void) hash_search(watches, &key, HASH_ENTER, &found);
	return !found;
}

static void
reset_watches(bool needed)
{
	HASHCTL		ctl;

	ctl.keysize = sizeof(KeepWatch);
	ctl.entrysize = sizeof(KeepWatch);

	hash_destroy(watches);
	watches = NULL;
	if (needed)
		watches = hash_create("Kept relations", 32, &ctl, HASH_ELEM | HASH_BLOBS);
}

static void
syscache_callback(Datum arg, int cacheid, uint32 value)
{
	KeepWatch	key = {cacheid, value};

	if (watches != NULL &&
		(value == 0 || hash_search(watches, &key, HASH_FIND, NULL) != NULL))
		invalidated = true;
}

static void
relcache_callback(Datum arg, Oid relid)
{
	/* The former is the signal of KeepRelationsSettingAltered(). */
	if (relid == DbRoleSettingRelationId || !OidIsValid(relid))
		invalidated = true;
	else
		syscache_callback(arg, RELCACHE, relid);
}

/*
 * Called while a backend starts, before it reads its database's settings.
 */
void
InitKeepRelations(void)
{
	began_in_recovery = RecoveryInProgress();

	CacheRegisterRelcacheCallback(relcache_callback, (Datum) 0);
	CacheRegisterSyscacheCallback(RELNAMENSP, syscache_callback, (Datum) 0);
	CacheRegisterSyscacheCallback(NAMESPACENAME, syscache_callback, (Datum) 0);
}

/*
 * The names of the schemas in which an unqualified name is sought.  The result
 * must be the same for all users, so "$user" means nothing.
 */
static List *
schemas_of_path(const char *search_path)
{
	List	   *listed;
	List	   *schemas = NIL;
	bool		has_catalog = false;

	/* Should the path have been cut short, make do with its beginning. */
	(void) SplitIdentifierString(pstrdup(search_path), ',', &listed);

	foreach_ptr(char, schema, listed)
	{
		has_catalog |= (strcmp(schema, "pg_catalog") == 0);
		if (strcmp(schema, "$user") != 0)
			schemas = lappend(schemas, schema);
	}
	return has_catalog ? schemas : lcons("pg_catalog", schemas);
}

static Oid
find_in_schemas(const char *relation, List *schemas)
{
	foreach_ptr(char, schema, schemas)
	{
		Oid			nspid;
		Oid			relid;

		watch(NAMESPACENAME,
			  GetSysCacheHashValue1(NAMESPACENAME, CStringGetDatum(schema)));
		nspid = get_namespace_oid(schema, true);
		if (!OidIsValid(nspid))
			continue;

		watch(RELNAMENSP,
			  GetSysCacheHashValue2(RELNAMENSP, CStringGetDatum(relation),
									ObjectIdGetDatum(nspid)));
		relid = get_relname_relid(relation, nspid);
		if (OidIsValid(relid))
			return relid;
	}
	return InvalidOid;
}

/*
 * Find the relation that a name stands for.  If there is none to keep, return
 * InvalidOid, and add a message to *problems unless the name is meant for
 * another database.
 */
static Oid
find_relation(const KeepName *name, List *path, List **problems)
{
	const char *database = get_database_name(MyDatabaseId);
	const char *reason = NULL;
	HeapTuple	tuple = NULL;
	Oid			relid = InvalidOid;

	if (name->database == NULL || strcmp(name->database, database) == 0)
		relid = find_in_schemas(name->relation,
								name->schema ? list_make1(name->schema) : path);
	else if (OidIsValid(get_database_oid(name->database, true)))
		return InvalidOid;

	if (OidIsValid(relid))
		tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));

	if (!HeapTupleIsValid(tuple))
		reason = _("relation does not exist");
	else
	{
		Form_pg_class form = (Form_pg_class) GETSTRUCT(tuple);

		if (!RELKIND_HAS_STORAGE(form->relkind) &&
			!RELKIND_HAS_PARTITIONS(form->relkind))
			reason = _("relation has no storage");
		else if (form->relpersistence == RELPERSISTENCE_TEMP)
			reason = _("relation is temporary");
		else if (form->relisshared)
			reason = _("relation is a shared catalog");
		ReleaseSysCache(tuple);
	}
	if (reason == NULL)
		return relid;

	*problems = lappend(*problems,
						psprintf(_("\"%s\" ignores %s in database \"%s\": %s"),
								 KEEP_RELATIONS_SETTING, name->text, database, reason));
	return InvalidOid;
}

/*
 * Append to a list the OIDs in one column of those rows of a catalog that have
 * relid in another.  The usual ways to find indexes and partitions would lock
 * them.
 */
static List *
append_related(List *relids, Oid relid, Oid catalog, Oid index,
			   AttrNumber key_column, AttrNumber result_column)
{
	Relation	rel = table_open(catalog, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple	tuple;

	ScanKeyInit(&key, key_column, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	scan = systable_beginscan(rel, index, true, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		bool		isnull;
		Datum		related = heap_getattr(tuple, result_column,
										   RelationGetDescr(rel), &isnull);

		relids = lappend_oid(relids, DatumGetObjectId(related));
	}
	systable_endscan(scan);
	table_close(rel, AccessShareLock);

	return relids;
}

static void
add_file(KeepFiles *found, RelFileNumber number, const KeepName *name)
{
	BufferKeepFile *file;

	if (found->count == found->allocated)
	{
		found->allocated *= 2;
		found->files = repalloc_array(found->files, BufferKeepFile, found->allocated);
	}
	file = &found->files[found->count++];
	file->database = MyDatabaseId;
	file->number = number;
	file->reason = name->hash;
}

/*
 * Add the files of a relation, and of its indexes, TOAST table, partitions and
 * children, and of theirs.
 */
static void
add_family(KeepFiles *found, Oid root, const KeepName *name)
{
	List	   *relids = list_make1_oid(root);

	/* The list grows as we go. */
	foreach_oid(relid, relids)
	{
		HeapTuple	tuple;
		Form_pg_class form;

		CHECK_FOR_INTERRUPTS();

		if (!watch(RELCACHE, relid))
			continue;
		tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
		if (!HeapTupleIsValid(tuple))
			continue;
		form = (Form_pg_class) GETSTRUCT(tuple);
		if (form->relpersistence == RELPERSISTENCE_TEMP)
			continue;

		if (RELKIND_HAS_STORAGE(form->relkind))
			add_file(found,
					 RelFileNumberIsValid(form->relfilenode) ? form->relfilenode :
					 RelationMapOidToFilenumber(relid, false),
					 name);

		if (form->relhasindex)
			relids = append_related(relids, relid,
									IndexRelationId, IndexIndrelidIndexId,
									Anum_pg_index_indrelid, Anum_pg_index_indexrelid);
		if (OidIsValid(form->reltoastrelid))
			relids = lappend_oid(relids, form->reltoastrelid);
		if (form->relhassubclass)
			relids = append_related(relids, relid,
									InheritsRelationId, InheritsParentIndexId,
									Anum_pg_inherits_inhparent, Anum_pg_inherits_inhrelid);
		heap_freetuple(tuple);
	}
}

/* Returns a list of KeepName. */
static List *
names_of_settings(KeepSettings settings)
{
	List	   *names;

	if (KeepSettingsParse(settings.relations, &names) != NULL)
		elog(ERROR, "unchecked value of \"%s\"", KEEP_RELATIONS_SETTING);
	return names;
}

/* Store our database's part of the list.  Returns a list of messages. */
static List *
update_own_database(KeepSettings server)
{
	KeepSettings settings = KeepSettingsOfDatabase(MyDatabaseId, server);
	List	   *names = names_of_settings(settings);
	List	   *path = schemas_of_path(settings.search_path);
	List	   *problems = NIL;
	KeepFiles	found = {.allocated = 16};
	int			stored;

	found.files = palloc_array(BufferKeepFile, found.allocated);
	reset_watches(names != NIL);

	foreach_ptr(KeepName, name, names)
	{
		Oid			relid = find_relation(name, path, &problems);

		if (OidIsValid(relid))
			add_family(&found, relid, name);
	}

	INJECTION_POINT("keep-relations-before-store", NULL);

	stored = BufferKeepSetFiles(MyDatabaseId, found.files, found.count,
								&list_changed);
	if (stored < found.count)
		problems = lappend(problems,
						   psprintf(_("\"%s\" covers %d tables and indexes in database \"%s\", but \"%s\" leaves room for only %d"),
									KEEP_RELATIONS_SETTING, found.count,
									get_database_name(MyDatabaseId),
									"shared_buffers", stored));
	return problems;
}

static bool
has_name(List *names, uint32 hash)
{
	foreach_ptr(KeepName, name, names)
	{
		if (name->hash == hash)
			return true;
	}
	return false;
}

/*
 * Another database may have no session to notice that a name was removed.  We
 * cannot look its names up, but each file bears the hash of the name that led
 * to it, and the settings are open to all.
 */
static void
prune_other_databases(void)
{
	int			nfiles;
	BufferKeepFile *files = BufferKeepCopyFiles(&nfiles);
	int			nstale = 0;
	Oid			database = InvalidOid;
	List	   *names = NIL;
	KeepSettings server;

	/* Our settings must be no older than those behind the files. */
	server = KeepSettingsOfServer();
	InvalidateCatalogSnapshot();

	for (int i = 0; i < nfiles; i++)
	{
		if (files[i].database == MyDatabaseId)
			continue;
		if (files[i].database != database)
		{
			database = files[i].database;
			if (SearchSysCacheExists1(DATABASEOID, ObjectIdGetDatum(database)))
				names = names_of_settings(KeepSettingsOfDatabase(database, server));
			else
				names = NIL;
		}
		if (!has_name(names, files[i].reason))
			files[nstale++] = files[i];
	}
	if (nstale > 0)
	{
		INJECTION_POINT("keep-relations-before-remove", NULL);
		BufferKeepRemoveFiles(files, nstale);

		/* A name may have come back since we read the settings. */
		KeepSettingsAdvance();
	}
}

/* Log a warning, of which the client, who did not ask, is told nothing. */
static void
log_warning(const char *message)
{
	CommandDest dest = whereToSendOutput;

	HOLD_INTERRUPTS();
	whereToSendOutput = DestNone;
	ereport(WARNING, errmsg_internal("%s", message), errhidestmt(true));
	whereToSendOutput = dest;
	RESUME_INTERRUPTS();
}

static void
report_problems(List *problems)
{
	uint32		hash = generation_seen;

	foreach_ptr(char, problem, problems)
		hash = hash_combine(hash, hash_bytes((unsigned char *) problem, strlen(problem)));

	if (problems != NIL && KeepSettingsFirstReport(hash))
	{
		foreach_ptr(char, problem, problems)
			log_warning(problem);
	}
}

static inline bool
is_stale(void)
{
	return invalidated || generation_seen != KeepSettingsGeneration();
}

static void
update_list(void)
{
	for (int i = 0; i < MAX_TRIES; i++)
	{
		List	   *problems;

		invalidated = false;
		generation_seen = KeepSettingsGeneration();

		/* The lock in KeepSettingsOfServer() orders its reads after that. */
		prune_other_databases();
		problems = update_own_database(KeepSettingsOfServer());

		/* See LAST WORD. */
		AcceptInvalidationMessages();
		if (!is_stale() || i == MAX_TRIES - 1)
		{
			report_problems(problems);
			break;
		}
	}
}

static pg_noinline void
refresh(void)
{
	MemoryContext context = CurrentMemoryContext;
	int			save_lock_timeout = LockTimeout;
	int			save_transaction_timeout = TransactionTimeout;

	if (IsTransactionOrTransactionBlock() || am_walsender)
		return;

	/*
	 * Where the feature is not used, start no transaction.  But on a standby
	 * only the catalog can tell whether an invalidation stands for a replayed
	 * ALTER DATABASE that names something.
	 */
	if (watches == NULL && !(began_in_recovery && invalidated))
	{
		uint32		generation = KeepSettingsGeneration();

		if (!KeepSettingsInUse())
		{
			generation_seen = generation;
			invalidated = false;
			return;
		}
	}

	invalidated = true;
	if (retry_at != 0 && GetCurrentTimestamp() < retry_at)
		return;
	retry_at = 0;

	/*
	 * The user's timeouts are not meant for this transaction, and
	 * transaction_timeout would end the session.  Nothing in it sets or
	 * reloads these variables.
	 */
	TransactionTimeout = 0;
	LockTimeout = LOCK_TIMEOUT_MS;
	list_changed = false;

	PG_TRY();
	{
		SetCurrentStatementStartTimestamp();
		StartTransactionCommand();
		update_list();
		CommitTransactionCommand();

		/* Leave no recovery conflict or lock timeout to the user's command. */
		CHECK_FOR_INTERRUPTS();
	}
	PG_CATCH();
	{
		ErrorData  *error;

		HOLD_INTERRUPTS();
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		AbortOutOfAnyTransaction();
		MemoryContextSwitchTo(context);

		invalidated = true;
		if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		{
			/* It was meant for the user's command, if one is to follow. */
			QueryCancelPending = true;
			InterruptPending = true;
		}
		else
		{
			retry_at = TimestampTzPlusMilliseconds(GetCurrentTimestamp(),
												   RETRY_DELAY_MS);
			if (error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE)
				log_warning(psprintf(_("could not look up the names in \"%s\": %s"),
									 KEEP_RELATIONS_SETTING, error->message));
		}
		FreeErrorData(error);
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();

	TransactionTimeout = save_transaction_timeout;
	LockTimeout = save_lock_timeout;

	/*
	 * See LAST WORD.  Without the first condition, sessions could keep each
	 * other stale for ever.
	 */
	if (list_changed && is_stale())
		KeepSettingsAdvance();

	MemoryContextSwitchTo(context);
}

/*
 * Bring the list of kept files up to date, if we know of a change and are not
 * in a transaction.  PostgresMain() calls this before and after each command.
 */
void
KeepRelationsRefresh(void)
{
	if (unlikely(is_stale()))
		refresh();
}

/*
 * ALTER DATABASE or ALTER ROLE has stored a setting.  value is NULL for RESET,
 * and name too for RESET ALL.
 */
void
KeepRelationsSettingAltered(Oid database, Oid role,
							const char *name, const char *value)
{
	bool		ours = name != NULL && pg_strcasecmp(name, KEEP_RELATIONS_SETTING) == 0;

	if (OidIsValid(role) || !OidIsValid(database))
	{
		if (ours && value != NULL)
			KeepSettingsNoEffect();
		return;
	}

	if (ours && value != NULL)
		KeepSettingsNoteDatabaseValue();

	/*
	 * The catalog has no syscache, so its changes are not announced.  But it
	 * is shared, so this reaches all sessions at commit, also on standbys.
	 */
	if (ours || name == NULL || pg_strcasecmp(name, "search_path") == 0)
		CacheInvalidateRelcacheByRelid(DbRoleSettingRelationId);

	/* Only a notice: a restore sets the value before it creates the tables. */
	if (ours && value != NULL && database == MyDatabaseId)
	{
		KeepSettings settings = KeepSettingsOfDatabase(database, KeepSettingsOfServer());
		List	   *path = schemas_of_path(settings.search_path);
		List	   *problems = NIL;

		settings.relations = value;
		foreach_ptr(KeepName, item, names_of_settings(settings))
			(void) find_relation(item, path, &problems);
		foreach_ptr(char, problem, problems)
			ereport(NOTICE, errmsg_internal("%s", problem));
	}
}

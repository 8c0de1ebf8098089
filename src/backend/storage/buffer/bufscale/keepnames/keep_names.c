/*-------------------------------------------------------------------------
 *
 * keep_names.c
 *	  From the names in bufscale.keep_relations to the files to keep.
 *
 * A name stands for a family of relations: the one named, and as its
 * "children" its indexes, TOAST table, partitions and inheritance children,
 * and theirs.  A family may be large, so each entry of the list of files
 * remembers what we read about its relation.  While its stamp (keep_changes.c)
 * stands, we read no catalog for it.
 *
 * Everything here runs in a transaction, and locks no relation but catalogs.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/keepnames/keep_names.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_index.h"
#include "catalog/pg_inherits.h"
#include "commands/dbcommands.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/bufscale_keep.h"
#include "storage/bufscale_keepnames_internal.h"
#include "utils/fmgroids.h"
#include "utils/injection_point.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/relmapper.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

/* An entry that the list had, linked to those of its family */
typedef struct KeepKnown
{
	Oid			relation;
	char		status;			/* for simplehash.h */
	const BufferKeepFile *file;
	List	   *children;		/* the relations that name it as their parent */
} KeepKnown;

#define SH_PREFIX		known
#define SH_ELEMENT_TYPE	KeepKnown
#define SH_KEY_TYPE		Oid
#define SH_KEY			relation
#define SH_HASH_KEY(table, key)	murmurhash32(key)
#define SH_EQUAL(table, a, b)	((a) == (b))
#define SH_SCOPE		static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

/* One walk over the families of our database */
typedef struct KeepWalk
{
	struct known_hash *known;

	/* Is the named relation a partitioned index? */
	bool		from_index;

	/* The entries that it is to have */
	BufferKeepFile *found;
	int			nfound;
	int			allocated;
} KeepWalk;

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

		KeepChangesWatchName(NAMESPACENAME,
							 GetSysCacheHashValue1(NAMESPACENAME, CStringGetDatum(schema)));
		nspid = get_namespace_oid(schema, true);
		if (!OidIsValid(nspid))
			continue;

		KeepChangesWatchName(RELNAMENSP,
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

/*
 * Returns a copy of a relation's row of pg_class, or NULL.  The caller has read
 * its stamp, so this must use no syscache; see COMMIT, STAMP, MESSAGE.
 */
static HeapTuple
read_class(Oid relid)
{
	Relation	rel = table_open(RelationRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple	tuple;

	InvalidateCatalogSnapshot();
	ScanKeyInit(&key, Anum_pg_class_oid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	scan = systable_beginscan(rel, ClassOidIndexId, true, NULL, 1, &key);
	tuple = heap_copytuple(systable_getnext(scan));
	systable_endscan(scan);
	table_close(rel, AccessShareLock);

	return tuple;
}

/*
 * Fill in a relation's entry from the catalogs, and list its children.  Returns
 * false if it is gone or temporary.
 */
static bool
read_relation(const KeepWalk *walk, BufferKeepFile *file, List **children)
{
	Oid			relid = file->relation;
	HeapTuple	tuple = read_class(relid);
	Form_pg_class form;
	bool		has_heirs;

	if (!HeapTupleIsValid(tuple))
		return false;
	form = (Form_pg_class) GETSTRUCT(tuple);
	if (form->relpersistence == RELPERSISTENCE_TEMP)
		return false;

	if (form->relhasindex)
		*children = append_related(*children, relid,
								   IndexRelationId, IndexIndrelidIndexId,
								   Anum_pg_index_indrelid, Anum_pg_index_indexrelid);
	if (OidIsValid(form->reltoastrelid))
		*children = lappend_oid(*children, form->reltoastrelid);

	/* If a table is named, its partitions lead to those of its indexes. */
	has_heirs = form->relhassubclass &&
		(form->relkind != RELKIND_PARTITIONED_INDEX || walk->from_index);
	if (has_heirs)
		*children = append_related(*children, relid,
								   InheritsRelationId, InheritsParentIndexId,
								   Anum_pg_inherits_inhparent, Anum_pg_inherits_inhrelid);

	file->number = form->relfilenode;
	file->nchildren = list_length(*children);

	/* Only a partitioned table is invalidated whenever it loses an heir. */
	if (has_heirs && form->relkind != RELKIND_PARTITIONED_TABLE)
		file->nchildren = -1;

	/* The map of the catalogs' files is a cache, so no stamp vouches for it. */
	if (RELKIND_HAS_STORAGE(form->relkind) && !RelFileNumberIsValid(file->number))
	{
		file->number = RelationMapOidToFilenumber(relid, false);
		file->nchildren = -1;
	}
	heap_freetuple(tuple);
	return true;
}

/*
 * Do as read_relation() does, from the entries that the list had.  Returns false
 * if they do not tell: the relation is new or has changed, or some child of it
 * found no room or is listed under another parent.
 */
static bool
recall_relation(const KeepWalk *walk, BufferKeepFile *file, List **children)
{
	const KeepKnown *known = known_lookup(walk->known, file->relation);

	if (known == NULL || known->file->stamp != file->stamp ||
		known->file->parent != file->parent ||
		known->file->nchildren != list_length(known->children))
		return false;

	file->number = known->file->number;
	file->nchildren = known->file->nchildren;
	*children = known->children;
	return true;
}

/* Add the entries of a relation and of its family, unless it has one. */
static void
add_family(KeepWalk *walk, Oid relid, Oid parent, const KeepName *name)
{
	BufferKeepFile file = {
		.database = MyDatabaseId,
		.reason = name->hash,
		.relation = relid,
		.parent = parent,
	};
	List	   *children = NIL;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();

	if (!KeepChangesWatchRelation(relid))
		return;
	file.stamp = KeepChangesStamp(relid);
	if (!recall_relation(walk, &file, &children) && !read_relation(walk, &file, &children))
		return;

	if (walk->nfound == walk->allocated)
	{
		walk->allocated *= 2;
		walk->found = repalloc_array(walk->found, BufferKeepFile, walk->allocated);
	}
	walk->found[walk->nfound++] = file;

	foreach_oid(child, children)
		add_family(walk, child, relid, name);
}

static void
begin_walk(KeepWalk *walk)
{
	int			nfiles;
	const BufferKeepFile *files = BufferKeepCopyFiles(&nfiles);
	bool		found;

	walk->known = known_create(CurrentMemoryContext, nfiles * 2, NULL);
	for (const BufferKeepFile *file = files; file < files + nfiles; file++)
	{
		if (file->database == MyDatabaseId)
		{
			KeepKnown  *known = known_insert(walk->known, file->relation, &found);

			known->file = file;
			known->children = NIL;
		}
	}
	for (const BufferKeepFile *file = files; file < files + nfiles; file++)
	{
		KeepKnown  *parent;

		if (file->database == MyDatabaseId && OidIsValid(file->parent) &&
			(parent = known_lookup(walk->known, file->parent)) != NULL)
			parent->children = lappend_oid(parent->children, file->relation);
	}

	walk->nfound = 0;
	walk->allocated = nfiles + 16;
	walk->found = palloc_array(BufferKeepFile, walk->allocated);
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

/*
 * Returns a list of messages about the names that stand for nothing to keep.
 */
List *
KeepNamesCheck(KeepSettings settings)
{
	List	   *path = schemas_of_path(settings.search_path);
	List	   *problems = NIL;

	foreach_ptr(KeepName, name, names_of_settings(settings))
		(void) find_relation(name, path, &problems);
	return problems;
}

/*
 * Store our database's part of the list, and set *changed if that changes it.
 * Returns a list of messages.
 */
List *
KeepNamesUpdateOwnDatabase(KeepSettings server, bool *changed)
{
	KeepSettings settings = KeepSettingsOfDatabase(MyDatabaseId, server);
	List	   *names = names_of_settings(settings);
	List	   *path = schemas_of_path(settings.search_path);
	List	   *problems = NIL;
	KeepWalk	walk;
	int			stored;

	begin_walk(&walk);
	KeepChangesForget(names != NIL);

	foreach_ptr(KeepName, name, names)
	{
		Oid			relid = find_relation(name, path, &problems);

		if (!OidIsValid(relid))
			continue;
		walk.from_index = get_rel_relkind(relid) == RELKIND_PARTITIONED_INDEX;
		add_family(&walk, relid, InvalidOid, name);
	}

	INJECTION_POINT("keep-relations-before-store", NULL);

	stored = BufferKeepSetFiles(MyDatabaseId, walk.found, walk.nfound, changed);
	if (stored < walk.nfound)
		problems = lappend(problems,
						   psprintf(_("\"%s\" covers %d tables and indexes in database \"%s\", but \"%s\" leaves room for only %d"),
									KEEP_RELATIONS_SETTING, walk.nfound,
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
void
KeepNamesPruneOtherDatabases(void)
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

/*-------------------------------------------------------------------------
 *
 * relations.c
 *	  The view bufscale_relations: what is in the pool, by relation.
 *
 * One pass over the descriptors counts the buffers of each relation file of
 * this database, shared catalogs included.  Only then do we ask the catalog
 * which relations those files belong to.  A file that belongs to none that we
 * can see is "nameless".  Usually it is the work of a transaction that is still
 * open.  All nameless files make one row, whose relation is null.
 *
 * We lock no buffer header, and no relation but pg_class and one of its
 * indexes.  In return, a buffer that changes its page just as we read its tag
 * may be left out, or be counted for the wrong file.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  contrib/bufscale/relations.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_tablespace_d.h"
#include "common/hashfn.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "port/pg_prefetch.h"
#include "storage/bufscale_keep.h"
#include "storage/bufscale_policy_hotcold.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/relmapper.h"
#include "utils/snapmgr.h"

/* A relation file of this database or of all, with all its forks */
typedef struct PoolFile
{
	Oid			tablespace;		/* never 0, unlike in pg_class */
	RelFileNumber number;
} PoolFile;

typedef struct PoolFileCounts
{
	PoolFile	file;			/* the hash key */
	char		status;			/* for simplehash.h */
	Oid			relation;		/* invalid while the file is nameless */
	int			buffers;
	int			dirty;
	int			hot;
	int			kept;
} PoolFileCounts;

static inline bool
same_file(PoolFile a, PoolFile b)
{
	return a.number == b.number && a.tablespace == b.tablespace;
}

static inline uint32
hash_file(PoolFile file)
{
	return murmurhash32(file.number + (file.tablespace << 16));
}

/* A sparse table keeps the probes short, and we make one for every buffer. */
#define SH_FILLFACTOR		0.5
#define SH_PREFIX			poolfiles
#define SH_ELEMENT_TYPE		PoolFileCounts
#define SH_KEY_TYPE			PoolFile
#define SH_KEY				file
#define SH_HASH_KEY(tb, key) hash_file(key)
#define SH_EQUAL(tb, a, b)	same_file(a, b)
#define SH_SCOPE			static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

#define RELATIONS_COLUMNS	5

/* We prefetch the counts for the buffer that lies this far ahead. */
#define PREFETCH_DISTANCE	16

PG_FUNCTION_INFO_V1(bufscale_relation_rows);

/* With many files, the table of counts is too large for the CPU's caches. */
static inline void
prefetch_counts(poolfiles_hash * files, int buf_id)
{
	const BufferTag *tag = &GetBufferDescriptor(Min(buf_id, NBuffers - 1))->tag;
	PoolFile	file = {tag->spcOid, tag->relNumber};

	pg_prefetch_line(&files->data[hash_file(file) & files->sizemask]);
}

/* Count the buffers of each file.  All the files are left nameless. */
static poolfiles_hash *
count_buffers(void)
{
	poolfiles_hash *files = poolfiles_create(CurrentMemoryContext, 256, NULL);
	PoolFileCounts *counts = NULL;

	for (int buf_id = 0; buf_id < NBuffers; buf_id++)
	{
		BufferDesc *buf = GetBufferDescriptor(buf_id);
		uint32		state = pg_atomic_read_u32(&buf->state);

		/* Each field is read once, since it may change under us. */
		const volatile BufferTag *tag = &buf->tag;
		PoolFile	file = {tag->spcOid, tag->relNumber};

		CHECK_FOR_INTERRUPTS();

		if (!(state & BM_VALID) ||
			(tag->dbOid != MyDatabaseId && file.tablespace != GLOBALTABLESPACE_OID))
			continue;

		/* Neighbors often hold pages of the same file. */
		if (counts == NULL || !same_file(counts->file, file))
		{
			bool		found;

			prefetch_counts(files, buf_id + PREFETCH_DISTANCE);
			counts = poolfiles_insert(files, file, &found);
			if (!found)
				*counts = (PoolFileCounts)
			{
				.file = file,.status = counts->status
			};
		}

		counts->buffers++;
		counts->dirty += (state & BM_DIRTY) != 0;
		counts->hot += BufferHotColdPageIsHot(buf_id);
		counts->kept += BufferIsKept(buf_id);
	}
	return files;
}

/* Returns the catalog whose file this is according to the relation mapper. */
static Oid
mapped_relation(PoolFile file)
{
	bool		shared = file.tablespace == GLOBALTABLESPACE_OID;
	Oid			relation;

	if (!shared && file.tablespace != MyDatabaseTableSpace)
		return InvalidOid;

	/* The mapper also knows a file that our transaction has replaced. */
	relation = RelationMapFilenumberToOid(file.number, shared);
	if (OidIsValid(relation) && RelationMapOidToFilenumber(relation, shared) != file.number)
		return InvalidOid;
	return relation;
}

/*
 * Name the files that rows of pg_class lead to.  Read all rows, or only those
 * for one file if that is given.
 */
static void
scan_pg_class(poolfiles_hash * files, Relation pg_class, Snapshot snapshot,
			  const PoolFile *only)
{
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple	tuple;

	if (only != NULL)
	{
		ScanKeyInit(&keys[0], Anum_pg_class_reltablespace, BTEqualStrategyNumber, F_OIDEQ,
					ObjectIdGetDatum(only->tablespace == MyDatabaseTableSpace ?
									 InvalidOid : only->tablespace));
		ScanKeyInit(&keys[1], Anum_pg_class_relfilenode, BTEqualStrategyNumber, F_OIDEQ,
					ObjectIdGetDatum(only->number));
	}

	scan = systable_beginscan(pg_class, ClassTblspcRelfilenodeIndexId, only != NULL,
							  snapshot, only != NULL ? lengthof(keys) : 0, keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_class form = (Form_pg_class) GETSTRUCT(tuple);
		PoolFile	file = {form->reltablespace, form->relfilenode};
		PoolFileCounts *counts;

		/* A temporary relation's number may be that of a permanent one too. */
		if (form->relpersistence == RELPERSISTENCE_TEMP ||
			!RelFileNumberIsValid(file.number))
			continue;

		if (!OidIsValid(file.tablespace))
			file.tablespace = MyDatabaseTableSpace;
		if ((counts = poolfiles_lookup(files, file)) != NULL)
			counts->relation = form->oid;
	}
	systable_endscan(scan);
}

/*
 * Find each file's relation.  No relation gets two files, even if it is being
 * rewritten, because we read one state of the mapper and one of pg_class.
 *
 * RelidByRelfilenumber() does not promise that.  It would also leave an entry
 * for each file in a cache that the session then searches from end to end at
 * every invalidation.
 */
static void
name_files(poolfiles_hash * files)
{
	Relation	pg_class = table_open(RelationRelationId, AccessShareLock);
	Snapshot	snapshot = RegisterSnapshot(GetCatalogSnapshot(RelationRelationId));
	poolfiles_iterator iterator;
	PoolFileCounts *counts;

	poolfiles_start_iterate(files, &iterator);
	while ((counts = poolfiles_iterate(files, &iterator)) != NULL)
		counts->relation = mapped_relation(counts->file);

	/* Looking one file up costs about as much as scanning one page. */
	if (files->members >= RelationGetNumberOfBlocks(pg_class))
		scan_pg_class(files, pg_class, snapshot, NULL);
	else
	{
		poolfiles_start_iterate(files, &iterator);
		while ((counts = poolfiles_iterate(files, &iterator)) != NULL)
		{
			if (!OidIsValid(counts->relation))
				scan_pg_class(files, pg_class, snapshot, &counts->file);
		}
	}

	UnregisterSnapshot(snapshot);
	table_close(pg_class, AccessShareLock);
}

/*
 * Set up a result that stays in memory, whatever work_mem is.  It is no larger
 * than a few dozen bytes for each file that has a buffer.
 */
static ReturnSetInfo *
begin_result(FunctionCallInfo fcinfo)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;
	MemoryContext old_context;

	InitMaterializedSRF(fcinfo, 0);
	if (rsinfo->setDesc->natts > RELATIONS_COLUMNS)
		elog(ERROR, "incorrect number of output arguments");

	tuplestore_end(rsinfo->setResult);
	old_context = MemoryContextSwitchTo(rsinfo->econtext->ecxt_per_query_memory);
	rsinfo->setResult =
		tuplestore_begin_heap((rsinfo->allowedModes & SFRM_Materialize_Random) != 0,
							  false, MAX_KILOBYTES);
	MemoryContextSwitchTo(old_context);
	return rsinfo;
}

static void
put_counts(ReturnSetInfo *rsinfo, const PoolFileCounts *counts)
{
	Datum		values[RELATIONS_COLUMNS] = {
		ObjectIdGetDatum(counts->relation),
		Int64GetDatum(counts->buffers),
		Int64GetDatum(counts->dirty),
		Int64GetDatum(counts->hot),
		Int64GetDatum(counts->kept),
	};
	bool		nulls[RELATIONS_COLUMNS] = {!OidIsValid(counts->relation)};

	tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, values, nulls);
}

Datum
bufscale_relation_rows(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *rsinfo = begin_result(fcinfo);
	poolfiles_hash *files = count_buffers();
	PoolFileCounts nameless = {0};
	poolfiles_iterator iterator;
	PoolFileCounts *counts;

	name_files(files);

	poolfiles_start_iterate(files, &iterator);
	while ((counts = poolfiles_iterate(files, &iterator)) != NULL)
	{
		if (OidIsValid(counts->relation))
			put_counts(rsinfo, counts);
		else
		{
			nameless.buffers += counts->buffers;
			nameless.dirty += counts->dirty;
			nameless.hot += counts->hot;
			nameless.kept += counts->kept;
		}
	}
	if (nameless.buffers > 0)
		put_counts(rsinfo, &nameless);

	poolfiles_destroy(files);
	return (Datum) 0;
}

/*-------------------------------------------------------------------------
 *
 * keep_changes.c
 *	  Notices changes to the relations that are kept.
 *
 * There are two ways to notice, both by PostgreSQL's invalidation messages.
 *
 * A session "watches" the names and relations that it has looked at.  If a
 * message for one arrives, it knows that it must look again.
 *
 * But a new session has heard nothing, and there may have been no other to
 * hear.  So whoever sends a message for a relation also advances a shared
 * counter, the relation's "stamp".  What was read from the catalogs still
 * holds while the stamp is as it was before the reading.  Relations share
 * stamps, which only causes a needless reading now and then.
 *
 * COMMIT, STAMP, MESSAGE: a change is visible to new snapshots before the
 * stamp advances, and that is before the messages go out.  So whoever reads
 * the stamp, and then the catalog with a new snapshot, either sees the change
 * or has an old stamp; and whoever has got the message sees the new stamp.  A
 * syscache will not do for that reading, since it may be waiting for the
 * message.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/keepnames/keep_changes.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_db_role_setting.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/bufscale_keepnames_internal.h"
#include "storage/bufscale_modules.h"
#include "storage/shmem.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#define NUM_STAMPS	16384

/* Something whose invalidation concerns us */
typedef struct KeepWatch
{
	uint64		key;			/* see watch_key() */
	char		status;			/* for simplehash.h */
} KeepWatch;

#define SH_PREFIX		watches
#define SH_ELEMENT_TYPE	KeepWatch
#define SH_KEY_TYPE		uint64
#define SH_KEY			key
#define SH_HASH_KEY(table, key)	((uint32) murmurhash64(key))
#define SH_EQUAL(table, a, b)	((a) == (b))
#define SH_SCOPE		static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

#define RELCACHE	(-1)

bool		KeepChangesPending = false;

static pg_atomic_uint32 *stamps = NULL;

/* A set of KeepWatch, or NULL if nothing is named */
static watches_hash * watches = NULL;

Size
KeepChangesShmemSize(void)
{
	return NUM_STAMPS * sizeof(pg_atomic_uint32);
}

void
KeepChangesShmemInit(void)
{
	bool		found;

	stamps = ShmemInitStruct("Keep Stamps", KeepChangesShmemSize(), &found);
	for (int i = 0; !found && i < NUM_STAMPS; i++)
		pg_atomic_init_u32(&stamps[i], 0);
}

static pg_atomic_uint32 *
stamp_of(Oid database, Oid relid)
{
	return &stamps[(murmurhash32(database) + relid) % NUM_STAMPS];
}

/*
 * These messages are about to be sent.  We may be in a critical section.
 */
void
KeepChangesAnnounced(const SharedInvalidationMessage *msgs, int n)
{
	for (int i = 0; i < n; i++)
	{
		/* This is the full barrier of COMMIT, STAMP, MESSAGE. */
		if (msgs[i].id == SHAREDINVALRELCACHE_ID)
			pg_atomic_fetch_add_u32(stamp_of(msgs[i].rc.dbId, msgs[i].rc.relId), 1);
	}
}

/*
 * Returns the stamp of a relation of our database.
 */
uint32
KeepChangesStamp(Oid relid)
{
	uint32		stamp = pg_atomic_read_u32(stamp_of(MyDatabaseId, relid));

	pg_read_barrier();			/* pairs with KeepChangesAnnounced() */
	return stamp;
}

/* value is a hash value in a syscache, or with RELCACHE a relation's OID. */
static inline uint64
watch_key(int cacheid, uint32 value)
{
	return (uint64) (uint32) cacheid << 32 | value;
}

/*
 * Ask to hear of changes.  This must come before reading what may change.
 * Returns false if we have asked already.
 */
static bool
watch(int cacheid, uint32 value)
{
	bool		found = false;

	if (watches != NULL)
		(void) watches_insert(watches, watch_key(cacheid, value), &found);
	return !found;
}

bool
KeepChangesWatchRelation(Oid relid)
{
	return watch(RELCACHE, relid);
}

void
KeepChangesWatchName(int cacheid, uint32 hashvalue)
{
	Assert(cacheid == RELNAMENSP || cacheid == NAMESPACENAME);
	(void) watch(cacheid, hashvalue);
}

bool
KeepChangesWatching(void)
{
	return watches != NULL;
}

/*
 * Drop all watches.  Unless will_watch, new ones are ignored.
 */
void
KeepChangesForget(bool will_watch)
{
	if (watches == NULL && will_watch)
		watches = watches_create(TopMemoryContext, 32, NULL);
	else if (will_watch)
		watches_reset(watches);
	else if (watches != NULL)
	{
		watches_destroy(watches);
		watches = NULL;
	}
}

static void
syscache_callback(Datum arg, int cacheid, uint32 value)
{
	if (watches != NULL &&
		(value == 0 || watches_lookup(watches, watch_key(cacheid, value)) != NULL))
		KeepChangesPending = true;
}

static void
relcache_callback(Datum arg, Oid relid)
{
	/* The former is how ALTER DATABASE announces a change of the setting. */
	if (relid == DbRoleSettingRelationId || !OidIsValid(relid))
		KeepChangesPending = true;
	else
		syscache_callback(arg, RELCACHE, relid);
}

/*
 * Begin to receive the messages.  A session calls this once.
 */
void
KeepChangesListen(void)
{
	CacheRegisterRelcacheCallback(relcache_callback, (Datum) 0);
	CacheRegisterSyscacheCallback(RELNAMENSP, syscache_callback, (Datum) 0);
	CacheRegisterSyscacheCallback(NAMESPACENAME, syscache_callback, (Datum) 0);
}

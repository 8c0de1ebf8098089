/*-------------------------------------------------------------------------
 *
 * keep_refresh.c
 *	  Has sessions bring the list of kept files up to date.
 *
 * The list in keep_files.c is a cache of what the setting and the catalogs
 * say.  Only a session of a database can read its catalogs, so the sessions
 * keep their database's part up to date.  One does so when it starts, when the
 * setting changes, and when invalidation messages show a change to something
 * that it looked at last time.  That needs no help from the commands that
 * change files, and works alike on a standby.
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
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/keepnames/keep_refresh.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_db_role_setting.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "replication/walsender.h"
#include "storage/bufscale_keepnames_internal.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "utils/inval.h"
#include "utils/timestamp.h"

/* Under a storm of DDL, let the user have a turn after so many tries. */
#define MAX_TRIES		3

/* The pause after an error, which may well happen again */
#define RETRY_DELAY_MS	1000

/* How long the user may be kept waiting for a lock on a catalog */
#define LOCK_TIMEOUT_MS	10

static uint32 generation_seen = 0;	/* zero in a new session */
static TimestampTz retry_at = 0;
static bool began_in_recovery = false;

/* Has the current refresh changed our database's part of the list? */
static bool list_changed = false;

/*
 * Called while a backend starts, before it reads its database's settings.
 */
void
InitKeepRelations(void)
{
	began_in_recovery = RecoveryInProgress();
	KeepChangesListen();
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
	return KeepChangesPending || generation_seen != KeepSettingsGeneration();
}

static void
update_list(void)
{
	for (int i = 0; i < MAX_TRIES; i++)
	{
		List	   *problems;

		KeepChangesPending = false;
		generation_seen = KeepSettingsGeneration();

		/* The lock in KeepSettingsOfServer() orders its reads after that. */
		KeepNamesPruneOtherDatabases();
		problems = KeepNamesUpdateOwnDatabase(KeepSettingsOfServer(), &list_changed);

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
	bool		save_exit_on_error = ExitOnAnyError;

	if (IsTransactionOrTransactionBlock() || am_walsender)
		return;

	/*
	 * Where the feature is not used, start no transaction.  But on a standby
	 * only the catalog can tell whether an invalidation stands for a replayed
	 * ALTER DATABASE that names something.
	 */
	if (!KeepChangesWatching() && !(began_in_recovery && KeepChangesPending))
	{
		uint32		generation = KeepSettingsGeneration();

		if (!KeepSettingsInUse())
		{
			generation_seen = generation;
			KeepChangesPending = false;
			return;
		}
	}

	KeepChangesPending = true;
	if (retry_at != 0 && GetCurrentTimestamp() < retry_at)
		return;
	retry_at = 0;

	/*
	 * These settings of the user's are not meant for this transaction, and
	 * two of them would end the session.  Nothing in it sets or reloads them.
	 */
	ExitOnAnyError = false;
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

		KeepChangesPending = true;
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

	ExitOnAnyError = save_exit_on_error;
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

		settings.relations = value;
		foreach_ptr(char, problem, KeepNamesCheck(settings))
			ereport(NOTICE, errmsg_internal("%s", problem));
	}
}

/*
 * saboteur.c
 *	  A preloaded library that makes a server fail in the way that a file names.
 *
 * It spares stock, except for the way "both".  It calls no earlier hook, so it
 * must be loaded first.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xact.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/ipc.h"

PG_MODULE_MAGIC;

static bool
ordered(const char *way)
{
	return access(psprintf("/tmp/sabotage/%s", way), F_OK) == 0;
}

static void
fail_if(const char *way)
{
	if (ordered(way))
		elog(FATAL, "sabotaged at %s", way);
}

static void
start_either(void)
{
	fail_if("both");
}

static void
start_bufscale(void)
{
	if (ordered("hold"))
		elog(LOG, "held by the saboteur");
	while (ordered("hold"))
		pg_usleep(10000);
	fail_if("start");
	start_either();
}

static void
end_transaction(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT && AmRegularBackendProcess())
		fail_if("session");
}

void
_PG_init(void)
{
	shmem_startup_hook = start_either;
	if (strstr(my_exec_path, "bufscale") != NULL)
	{
		fail_if("load");
		shmem_startup_hook = start_bufscale;
		RegisterXactCallback(end_transaction, NULL);
	}
}

/*-------------------------------------------------------------------------
 *
 * disk_waits.c
 *	  Notices which relations make a process wait for the disk.
 *
 * A "read hint" asks the kernel to start reading a page.  It costs a system call,
 * which is wasted if the kernel has the page already.  So each process has an
 * account of "credit" for each relation, and reads ahead only while that is
 * positive.  A page that had to come from the disk earns credit.  A read that the
 * kernel served from its cache costs some, and so does all work of reading ahead.
 *
 * NO WAIT, NO WORK: credit has no other source, and has a limit.  So where pages
 * are cached nothing is done, and where they come to be it soon stops.
 *
 * To tell the two kinds of read apart, we first ask for the page with RWF_NOWAIT.
 * For a cached page that is the only system call.  Where the file system refuses
 * the flag we go by the time, which shows only slow disks.
 *
 * Hints that work hide the waits that earned them.  So when credit runs low, we
 * follow a hint by asking whether its page is there.  If not, it has earned too.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/readahead/disk_waits.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/atomics.h"
#include "port/pg_iovec.h"
#include "portability/instr_time.h"
#include "storage/aio.h"
#include "storage/aio_internal.h"
#include "storage/bufscale_machine.h"
#include "storage/bufscale_modules.h"
#include "storage/bufscale_readahead_internal.h"
#include "storage/shmem.h"

/*
 * A page that was hinted in vain costs two calls.  So reading ahead keeps itself
 * going if one page in twelve comes from the disk.  With fewer than that, few
 * reads would overlap anyway.
 */
#define WAIT_EARNS		(24 * READ_AHEAD_CALL_COST)
#define LOW_CREDIT		(3 * WAIT_EARNS)
#define MAX_CREDIT		(4 * WAIT_EARNS)

/* After many cached reads, it takes two waits close together to begin. */
#define MIN_CREDIT		(-40 * READ_AHEAD_CALL_COST)

/* No read from a cache takes this long, unless the process loses its CPU. */
#define SLOW_READ_US	200

/* Processes count in different cache lines, unless there are very many. */
typedef union ReadAheadCounters
{
	struct
	{
		pg_atomic_uint64 hints;
		pg_atomic_uint64 waits;
	}			c;
	char		pad[PG_CACHE_LINE_SIZE];
} ReadAheadCounters;

#define NUM_COUNTERS	128
#define MyCounters		(&counters[(uint32) MyProcNumber % NUM_COUNTERS].c)

/* GUC variables */
bool		bufscale_read_ahead = true;
bool		bufscale_debug_read_ahead = false;

int16		ReadAheadAccounts[READ_AHEAD_ACCOUNTS];
uint32		ReadAheadWaits = 0;

static ReadAheadCounters *counters;

/* May we call preadv2()?  If so, these tablespaces have refused its flag. */
static bool may_try_nowait = false;
static Oid	refusing[16];
static uint32 nrefusing = 0;

static void
open_accounts(bool on, bool forced)
{
	for (int i = 0; i < READ_AHEAD_ACCOUNTS; i++)
		ReadAheadAccounts[i] = on && forced ? MAX_CREDIT : 0;
}

void
assign_read_ahead(bool newval, void *extra)
{
	open_accounts(newval, bufscale_debug_read_ahead);
}

void
assign_debug_read_ahead(bool newval, void *extra)
{
	open_accounts(bufscale_read_ahead, newval);
}

static void
add_credit(const RelFileLocator *locator, int amount)
{
	int16	   *account = &ReadAheadAccounts[locator->relNumber % READ_AHEAD_ACCOUNTS];

	Assert(bufscale_read_ahead || amount <= 0);

	if (!bufscale_debug_read_ahead)
		*account = Max(Min(*account + amount, MAX_CREDIT), MIN_CREDIT);
}

/*
 * Pay for work in memory.  That says nothing about the kernel's cache, so it
 * leaves no debt.
 */
void
ReadAheadSpend(Relation rel, int cost)
{
	if (ReadAheadCredit(rel) > 0)
		add_credit(&rel->rd_locator, -Min(cost, ReadAheadCredit(rel)));
}

static ssize_t
read_nowait(int fd, void *to, size_t size, off_t offset)
{
#ifdef RWF_NOWAIT
	struct iovec iov = {to, size};

	return preadv2(fd, &iov, 1, offset, RWF_NOWAIT);
#else
	errno = EOPNOTSUPP;
	return -1;
#endif
}

static int
try_nowait(void)
{
	return read_nowait(-1, NULL, 0, 0);
}

static bool
allows_nowait(Oid tablespace)
{
	for (int i = 0; i < Min(nrefusing, lengthof(refusing)); i++)
	{
		if (refusing[i] == tablespace)
			return false;
	}
	return may_try_nowait;
}

static void
note_read(const RelFileLocator *locator, bool waited)
{
	add_credit(locator, waited ? WAIT_EARNS : -READ_AHEAD_CALL_COST);
	if (waited)
	{
		ReadAheadWaits++;
		pg_atomic_fetch_add_u64(&MyCounters->waits, 1);
	}
}

/*
 * Read a page like pg_pread(), and note whether that waited for the disk.  This
 * may run in a critical section.
 */
ssize_t
ReadAheadReadPage(const RelFileLocator *locator, int fd, void *page, off_t offset)
{
	instr_time	start;
	instr_time	time;
	ssize_t		result;

	if (allows_nowait(locator->spcOid))
	{
		result = read_nowait(fd, page, BLCKSZ, offset);
		if (result >= 0 || errno == EAGAIN)
		{
			/* A part of a page may be cached, so a short read proves no end. */
			note_read(locator, result != BLCKSZ);
			return result == BLCKSZ ? result : pg_pread(fd, page, BLCKSZ, offset);
		}
		if (errno == EOPNOTSUPP || errno == EINVAL || errno == ENOSYS || errno == EPERM)
			refusing[nrefusing++ % lengthof(refusing)] = locator->spcOid;
	}

	INSTR_TIME_SET_CURRENT(start);
	result = pg_pread(fd, page, BLCKSZ, offset);
	if (result == BLCKSZ)
	{
		INSTR_TIME_SET_CURRENT(time);
		INSTR_TIME_SUBTRACT(time, start);
		note_read(locator, INSTR_TIME_GET_MICROSEC(time) >= SLOW_READ_US);
	}
	return result;
}

/*
 * Do the read of an AIO handle, like pg_preadv().  We watch those that an index
 * scan makes: of one page of a relation's main fork, for the process itself.
 */
ssize_t
ReadAheadPerformRead(PgAioHandle *ioh, const struct iovec *iov)
{
	const int	wanted = PGAIO_HF_SYNCHRONOUS | PGAIO_HF_BUFFERED;

	if (bufscale_read_ahead &&
		(ioh->flags & (wanted | PGAIO_HF_REFERENCES_LOCAL)) == wanted &&
		ioh->target == PGAIO_TID_SMGR &&
		ioh->target_data.smgr.forkNum == MAIN_FORKNUM &&
		ioh->op_data.read.iov_length == 1 && iov->iov_len == BLCKSZ)
		return ReadAheadReadPage(&ioh->target_data.smgr.rlocator, ioh->op_data.read.fd,
								 iov->iov_base, ioh->op_data.read.offset);

	return pg_preadv(ioh->op_data.read.fd, iov, ioh->op_data.read.iov_length,
					 ioh->op_data.read.offset);
}

/*
 * The caller has just given a read hint for the page at this offset.
 */
void
ReadAheadHintGiven(Relation rel, File file, off_t offset)
{
	char		byte;

	pg_atomic_fetch_add_u64(&MyCounters->hints, 1);

	if (ReadAheadCredit(rel) < LOW_CREDIT && allows_nowait(rel->rd_locator.spcOid) &&
		read_nowait(FileGetRawDesc(file), &byte, 1, offset + BLCKSZ - 1) < 0 &&
		errno == EAGAIN)
		add_credit(&rel->rd_locator, WAIT_EARNS);
	else
		add_credit(&rel->rd_locator, -READ_AHEAD_CALL_COST);
}

/*
 * Is a byte of a file in the kernel's cache, or beyond the file's end?  If the
 * system does not tell, we say no.
 */
bool
ReadAheadIsCached(Oid tablespace, int fd, off_t offset)
{
	char		byte;

	return allows_nowait(tablespace) && read_nowait(fd, &byte, 1, offset) >= 0;
}

ReadAheadTotals
ReadAheadCounts(void)
{
	ReadAheadTotals totals = {0};

	for (int i = 0; i < NUM_COUNTERS; i++)
	{
		totals.hints += pg_atomic_read_u64(&counters[i].c.hints);
		totals.waits += pg_atomic_read_u64(&counters[i].c.waits);
	}
	return totals;
}

Size
ReadAheadShmemSize(void)
{
	return NUM_COUNTERS * sizeof(ReadAheadCounters);
}

void
ReadAheadShmemInit(void)
{
	bool		found;

	may_try_nowait = !SeccompWouldKill(try_nowait);

	counters = ShmemInitStruct("Read Ahead Counters", ReadAheadShmemSize(), &found);
	for (int i = 0; !found && i < NUM_COUNTERS; i++)
	{
		pg_atomic_init_u64(&counters[i].c.hints, 0);
		pg_atomic_init_u64(&counters[i].c.waits, 0);
	}
}

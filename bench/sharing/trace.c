/*
 * trace.c
 *	  Count a process's writes to each cache line of shared memory.
 *
 * A traced process makes its own mapping of the main segment read-only.  Each
 * write then goes through three steps:
 *
 * 1. It faults.  on_fault() counts it, opens its memory page for writing, and
 *    sets the CPU's trap flag.
 * 2. The instruction runs again, and succeeds.
 * 3. The flag raises SIGTRAP, and on_step() closes the page.
 *
 * The pages in the pool are left writable, since the kernel reads into them.
 * At exit the counts go to the file sharing/PID in the data directory, as
 * pairs of 64-bit numbers: a line's offset in the segment, and its writes.
 * The file sharing.commits gets a line with the three figures of "seen".
 *
 * This needs Linux on x86-64, and no change to the server.
 */
#include "postgres.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "access/transam.h"
#include "access/xact.h"
#include "bufsharing.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/guc.h"
#include "utils/pgstat_internal.h"
#include "utils/wait_event.h"

PG_MODULE_MAGIC;

#define MEMORY_PAGE_SIZE	4096
#define TRAP_FLAG			0x100

/* The bit of a signal in the kernel's mask, which has 64 bits */
#define SIGNAL_BIT(signo)	(UINT64CONST(1) << ((signo) - 1))

/* GUC variables: trace from the SET to the disconnection, or a whole life. */
static bool trace_session = false;
static bool trace_new_processes = false;

static char *segment_start;
static char *segment_end;
static Size pool_size;
static Size statistics_size;

/* There is a count for each line outside the pool; NULL until we trace. */
static uint32 *counts = NULL;

/* The memory that is writable between steps 1 and 3; NULL if there is none */
static char *open_start = NULL;
static char *open_end;

/* Is the whole segment writable, for a read by the kernel? */
static bool all_open = false;

/* The signals that were blocked before step 1 */
static uint64 saved_mask;

/*
 * Whether a backend can use its last snapshot again depends on what the others
 * did meanwhile, and so on how they took turns.  This is a record of that.
 */
static struct
{
	uint64		gaps;			/* between the ends of our transactions */
	uint64		commits;		/* of writers in those gaps, aborts included */
	uint64		gaps_with_commits;
}			seen;

/* A count with a gap in it would mislead, so take the server down instead. */
static void
check(bool ok, const char *what)
{
	if (!ok)
	{
		write_stderr("PANIC: cannot trace writes: %s: %m\n", what);
		_exit(2);
	}
}

/*
 * Returns the start of the segment for a direction of -1, and its end for 1.
 * The server exports only a test for whether an address lies within it.
 */
char *
segment_edge(int direction)
{
	intptr_t	inside = (intptr_t) BufferBlocks;

	for (intptr_t step = (intptr_t) 1 << 46; step > 0; step /= 2)
	{
		if (ShmemAddrIsValid((void *) (inside + direction * step)))
			inside += direction * step;
	}
	return (char *) inside + (direction > 0);
}

static void
protect(char *start, char *end, int protection)
{
	check(mprotect(start, end - start, protection) == 0, "mprotect");
}

static void
protect_segment(int protection)
{
	protect(segment_start, BufferBlocks, protection);
	protect(BufferBlocks + pool_size, segment_end, protection);
}

/*
 * An instruction that writes the same line again, with no other write between,
 * is spinning on a lock or copying a string.  Tracing makes spinning far more
 * common than it really is, so such a run counts once.
 */
static void
count_write(const char *address, greg_t instruction)
{
	static Size last_line;
	static greg_t last_instruction;
	Size		line = (address - segment_start - (address > BufferBlocks ? pool_size : 0)) / LINE_SIZE;

	if (line != last_line || instruction != last_instruction)
		counts[line]++;
	last_line = line;
	last_instruction = instruction;
}

/*
 * Between transactions, a backend reports its statistics at most once a second.
 * Tracing fits so few transactions into a second that the reports would seem a
 * thousand times as common as they are.
 */
static bool
is_periodic_report(const char *address)
{
	const char *start = (const char *) pgStatLocal.shmem;

	return address >= start && address < start + statistics_size &&
		!IsTransactionOrTransactionBlock();
}

/* Step 1.  It runs twice for a write that straddles two pages. */
static void
on_fault(int signo, siginfo_t * info, void *argument)
{
	ucontext_t *context = argument;
	char	   *address = info->si_addr;
	char	   *page = (char *) TYPEALIGN_DOWN(MEMORY_PAGE_SIZE, address);
	uint64		mask = ~(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGTRAP));

	/* Let a real crash happen, when the instruction runs again. */
	if (address < segment_start || address >= segment_end)
	{
		signal(SIGSEGV, SIG_DFL);
		return;
	}

	if (trace_new_processes || !(proc_exit_inprogress || is_periodic_report(address)))
		count_write(address, context->uc_mcontext.gregs[REG_RIP]);

	/* The server's signal handlers write too, so they wait until step 3. */
	if (open_start == NULL)
	{
		memcpy(&saved_mask, &context->uc_sigmask, sizeof(mask));
		memcpy(&context->uc_sigmask, &mask, sizeof(mask));
		open_start = open_end = page;
	}
	open_start = Min(open_start, page);
	open_end = Max(open_end, page + MEMORY_PAGE_SIZE);
	protect(open_start, open_end, PROT_READ | PROT_WRITE);
	context->uc_mcontext.gregs[REG_EFL] |= TRAP_FLAG;
}

/* Step 3 */
static void
on_step(int signo, siginfo_t * info, void *argument)
{
	ucontext_t *context = argument;

	/*
	 * The kernel also reads into the buffers of SLRUs, and would fail with
	 * EFAULT.  The write of the wait event announces that.  Open everything,
	 * and go on stepping until the event is over.
	 */
	if (*my_wait_event_info == WAIT_EVENT_SLRU_READ)
	{
		if (!all_open)
			protect_segment(PROT_READ | PROT_WRITE);
		all_open = true;
		return;
	}

	if (all_open)
		protect_segment(PROT_READ);
	else
		protect(open_start, open_end, PROT_READ);
	all_open = false;
	open_start = NULL;
	memcpy(&context->uc_sigmask, &saved_mask, sizeof(saved_mask));
	context->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
}

static void
count_commits(XactEvent event, void *argument)
{
	static uint64 last = 0;		/* the server counts from 1 */
	uint64		now = TransamVariables->xactCompletionCount;

	if ((event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT) ||
		counts == NULL || proc_exit_inprogress)
		return;

	if (last != 0)
	{
		seen.gaps++;
		seen.commits += now - last;
		seen.gaps_with_commits += now != last;
	}
	last = now;
}

static void
save_commits(void)
{
	const char *path = "sharing.commits";
	FILE	   *file = fopen(path, "a");

	check(file != NULL, path);
	fprintf(file, UINT64_FORMAT " " UINT64_FORMAT " " UINT64_FORMAT "\n",
			seen.gaps, seen.commits, seen.gaps_with_commits);
	check(fclose(file) == 0, path);
}

static Size
line_count(void)
{
	return (segment_end - segment_start - pool_size) / LINE_SIZE + 1;
}

static void
save_counts(void)
{
	char		path[MAXPGPATH];
	FILE	   *file;

	snprintf(path, sizeof(path), "sharing/%d", (int) getpid());
	file = fopen(path, "ab");
	check(file != NULL, path);
	for (Size line = 0; line < line_count(); line++)
	{
		uint64		pair[2] = {line * LINE_SIZE, counts[line]};

		if (segment_start + pair[0] >= BufferBlocks)
			pair[0] += pool_size;
		if (pair[1] > 0)
			check(fwrite(pair, sizeof(pair), 1, file) == 1, path);
	}
	check(fclose(file) == 0, path);
}

static void
handle(int signo, void (*handler) (int, siginfo_t *, void *))
{
	struct sigaction action = {.sa_sigaction = handler,.sa_flags = SA_SIGINFO};

	sigfillset(&action.sa_mask);
	check(sigaction(signo, &action, NULL) == 0, "sigaction");
}

static void
start_tracing(void)
{
	if (counts != NULL)
		return;

	segment_start = segment_edge(-1);
	segment_end = segment_edge(1);
	pool_size = (Size) NBuffers * BLCKSZ;
	statistics_size = StatsShmemSize();
	counts = mmap(NULL, line_count() * sizeof(*counts), PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	check(counts != MAP_FAILED, "mmap");
	atexit(save_counts);
	atexit(save_commits);
	handle(SIGSEGV, on_fault);
	handle(SIGTRAP, on_step);
	protect_segment(PROT_READ);
}

/* A parallel worker comes here too, as it takes over its leader's settings. */
static void
assign_trace_session(bool value, void *extra)
{
	if (value && IsUnderPostmaster)
		start_tracing();
}

static void
after_fork(void)
{
	if (trace_new_processes)
		start_tracing();
}

void
_PG_init(void)
{
	DefineCustomBoolVariable("bufsharing.session", "Traces the rest of this session.",
							 NULL, &trace_session, false, PGC_USERSET, 0,
							 NULL, assign_trace_session, NULL);
	DefineCustomBoolVariable("bufsharing.new_processes", "Traces processes from their start.",
							 NULL, &trace_new_processes, false, PGC_SIGHUP, 0,
							 NULL, NULL, NULL);
	RegisterXactCallback(count_commits, NULL);
	pthread_atfork(NULL, NULL, after_fork);
}

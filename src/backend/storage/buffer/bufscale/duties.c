/*-------------------------------------------------------------------------
 *
 * duties.c
 *	  The table of the background writer's duties, and its one wait.
 *
 * A "cycle" of the writer is one turn of the loop in bgwriter.c.  It begins here
 * with bgwriter_delay of sleep, and ends there with cleaning and the logging of
 * running transactions.  We use the sleep for "rounds".  In a round, each duty
 * that is due takes one step, and after it we wait on the latch until one is
 * due again.
 *
 * NOBODY STARVES: a busy duty gets one step in a round like the others, and the
 * sleep ends on time after at most one more round.  An error takes the writer back
 * to the top of its loop, and so to us.  We then go on with the same round, from the
 * duty after the one that failed.  Each error costs the writer a second, so a duty
 * that keeps failing is tried less and less often.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/duties.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/bgwriter.h"
#include "postmaster/interrupt.h"
#include "storage/bufscale_advice_internal.h"
#include "storage/bufscale_duties.h"
#include "storage/bufscale_warm_internal.h"
#include "storage/latch.h"
#include "utils/injection_point.h"
#include "utils/wait_event.h"

/* From a duty's second failure in a row, its pause doubles between these. */
#define MIN_PAUSE_MS	2000
#define MAX_PAUSE_MS	16000

typedef struct BufscaleDuty
{
	const char *name;			/* of an injection point before each step */
	long		(*step) (WritebackContext *wb_context);
	uint32		wait_event;		/* shown in pg_stat_activity during a step */
	bool		uses_latch;		/* is it due whenever the latch has been set? */
	void		(*before_hibernation) (void);	/* may be NULL */
	void		(*before_exit) (void);	/* likewise; an error only delays the
										 * exit */
} BufscaleDuty;

/* In each round, the duties run in this order. */
static const BufscaleDuty duties[] = {
	{"duty-keep-limit", BufferKeepLimitStep, WAIT_EVENT_BGWRITER_KEEPING},
	{"duty-keep-settings", KeepSettingsStep, WAIT_EVENT_BGWRITER_KEEPING},
	{"duty-cooling", HotPageCoolingStep, WAIT_EVENT_BGWRITER_COOLING},
	{"duty-guard", BufferGuardStep, WAIT_EVENT_BGWRITER_MEMORY_GUARD},
	{"duty-resize", BufferResizeStep, WAIT_EVENT_BGWRITER_RESIZE, true},
	{"duty-advice", BufferAdviceStep, WAIT_EVENT_BGWRITER_ADVICE, true, BufferSampleQueueRequestWakeup},
	{"duty-feeding", BufferFeedingStep, WAIT_EVENT_BGWRITER_FEEDING, true},
	{"duty-huge-pages", BufferCollapseStep, WAIT_EVENT_BGWRITER_HUGE_PAGES},
	{"duty-warm-start", WarmStartStep, WAIT_EVENT_BGWRITER_WARM_START, false, NULL, WarmStartSaveAtStop},
	{NULL}
};

/* Times are by DutyClock(). */
typedef struct DutySchedule
{
	int64		due;
	int64		not_before;		/* the end of its pause after a failure */
	int			next_pause;		/* zero unless its last step failed */
} DutySchedule;

static DutySchedule schedules[lengthof(duties)];

/* The duty whose turn it is.  If it is "running" when we are called, it failed. */
static int	current = 0;
static bool running = false;

/* The end of this cycle's sleep, or -1 after it.  The first cycle has none. */
static int64 sleep_ends = 0;

static void
make_due(bool only_latch_users)
{
	for (int i = 0; duties[i].name != NULL; i++)
	{
		if (duties[i].uses_latch || !only_latch_users)
			schedules[i].due = schedules[i].not_before;
	}
}

static void
note_failure(void)
{
	DutySchedule *schedule = &schedules[current];

	schedule->due = schedule->not_before = DutyClock() + schedule->next_pause;
	schedule->next_pause = Min(Max(2 * schedule->next_pause, MIN_PAUSE_MS), MAX_PAUSE_MS);
	running = false;
	current++;
}

/* Finish the current round.  Returns when the next is due. */
static int64
run_round(WritebackContext *wb_context)
{
	int64		earliest = PG_INT64_MAX;

	for (; duties[current].name != NULL; current++)
	{
		DutySchedule *schedule = &schedules[current];
		long		delay;

		if (schedule->due == PG_INT64_MAX || schedule->due > DutyClock())
			continue;

		running = true;
		pgstat_report_wait_start(duties[current].wait_event);
		INJECTION_POINT(duties[current].name, NULL);
		delay = duties[current].step(wb_context);
		pgstat_report_wait_end();
		running = false;

		Assert(delay >= 0 || delay == DUTY_NEXT_CYCLE);
		schedule->due = delay == DUTY_NEXT_CYCLE ? PG_INT64_MAX : DutyClock() + delay;
		schedule->next_pause = 0;
	}
	current = 0;

	for (int i = 0; duties[i].name != NULL; i++)
		earliest = Min(earliest, schedules[i].due);
	return earliest;
}

/* Call each before_exit function once, even if one fails and we come here again. */
static void
prepare_to_exit(void)
{
	static int	next = 0;

	while (duties[next].name != NULL)
	{
		const BufscaleDuty *duty = &duties[next++];

		if (duty->before_exit != NULL)
			duty->before_exit();
	}
}

/*
 * Run rounds until a deadline, and return whether the latch stayed unset.  If it is
 * set to wake a duty, we sleep on, since cleaning depends on cycles of equal length.
 */
static bool
sleep_until(int64 deadline, uint32 wait_event, WritebackContext *wb_context)
{
	bool		undisturbed = true;

	do
	{
		int64		due = run_round(wb_context);
		int64		timeout = Min(due, deadline) - DutyClock();

		/* If there is more to do at once, we only look, and report no wait. */
		if (WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
					  Max(timeout, 0), timeout > 0 ? wait_event : 0) == WL_TIMEOUT)
			continue;

		undisturbed = false;
		ResetLatch(MyLatch);
		if (wait_event == WAIT_EVENT_BGWRITER_HIBERNATE || ConfigReloadPending ||
			ShutdownRequestPending || ProcSignalBarrierPending || LogMemoryContextPending)
			break;
		make_due(true);
	} while (DutyClock() < deadline);

	return undisturbed;
}

/*
 * Sleep for bgwriter_delay, doing the duties meanwhile.  If nothing has woken us by
 * then, hibernate for so many milliseconds more, or until a buffer is allocated.
 * The caller must process interrupts next.
 */
void
BufscaleDutiesSleep(WritebackContext *wb_context, long hibernation)
{
	Assert(AmBackgroundWriterProcess());

	if (running)
		note_failure();
	else if (sleep_ends < 0)
	{
		Assert(current == 0);
		sleep_ends = DutyClock() + BgWriterDelay;
		make_due(false);
	}

	if (sleep_until(sleep_ends, WAIT_EVENT_BGWRITER_MAIN, wb_context) && hibernation > 0)
	{
		StrategyNotifyBgWriter(MyProcNumber);
		for (int i = 0; duties[i].name != NULL; i++)
		{
			if (duties[i].before_hibernation != NULL)
				duties[i].before_hibernation();
		}
		(void) sleep_until(DutyClock() + hibernation, WAIT_EVENT_BGWRITER_HIBERNATE, wb_context);
		StrategyNotifyBgWriter(-1);
	}
	sleep_ends = -1;

	if (ShutdownRequestPending)
		prepare_to_exit();
}

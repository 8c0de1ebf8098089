/*-------------------------------------------------------------------------
 *
 * bufscale_duties.h
 *	  The work that the background writer does in place of sleeping.
 *
 * To add a duty, write its step in the feature's own folder and declare it here.
 * Then give it a row in duties.c and a wait event in wait_event_names.txt.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_duties.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_DUTIES_H
#define BUFSCALE_DUTIES_H

#include "portability/instr_time.h"
#include "storage/buf_internals.h"

/* For bgwriter.c */
extern void BufscaleDutiesSleep(WritebackContext *wb_context, long hibernation);

/*
 * A step does a short piece of a duty.  It may wait for a little I/O or raise an
 * error, but it does not sleep.  It returns the milliseconds until it wants its next
 * call, or DUTY_NEXT_CYCLE.
 *
 * Whatever it returned, it is also called at the start of each cycle of the writer.
 * So a duty with a longer period must look at the clock itself.  A cycle lasts
 * bgwriter_delay, and much longer while the writer hibernates.
 */
#define DUTY_NEXT_CYCLE		(-1L)

extern long BufferCollapseStep(WritebackContext *wb_context);
extern long BufferFeedingStep(WritebackContext *wb_context);
extern long BufferKeepLimitStep(WritebackContext *wb_context);
extern long KeepSettingsStep(WritebackContext *wb_context);
extern long HotPageCoolingStep(WritebackContext *wb_context);
extern long BufferResizeStep(WritebackContext *wb_context);
extern long BufferAdviceStep(WritebackContext *wb_context);
extern long BufferGuardStep(WritebackContext *wb_context);
extern long WarmStartStep(WritebackContext *wb_context);

/* Returns the time in milliseconds, by a monotonic clock. */
static inline int64
DutyClock(void)
{
	instr_time	now;

	INSTR_TIME_SET_CURRENT(now);
	return (int64) INSTR_TIME_GET_MILLISEC(now);
}

#endif							/* BUFSCALE_DUTIES_H */

/*-------------------------------------------------------------------------
 *
 * bufscale_modules.h
 *	  The modules that have shared memory, for the table in modules.c.
 *
 * Each has a function that sizes its memory, and one that creates it or attaches
 * to it.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_modules.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_MODULES_H
#define BUFSCALE_MODULES_H

/* registry/ */
extern Size BufferPartitionShmemSize(void);
extern void BufferPartitionShmemInit(void);

/* numa/ */
extern Size BufferNumaShmemSize(void);
extern void BufferNumaShmemInit(void);
extern Size ProcNumaShmemSize(void);
extern void ProcNumaShmemInit(void);
extern Size ProcPinShmemSize(void);
extern void ProcPinShmemInit(void);

/* pool/ */
extern Size BufferFreeListShmemSize(void);
extern void BufferFreeListShmemInit(void);
extern Size BufferHandsShmemSize(void);
extern void BufferHandsShmemInit(void);

/* lookup/ */
extern Size BufferMissLockShmemSize(void);
extern void BufferMissLockShmemInit(void);
extern Size BufferLookupShmemSize(void);
extern void BufferLookupShmemInit(void);
extern Size BufferPassShmemSize(void);
extern void BufferPassShmemInit(void);
extern Size BufferRelScanShmemSize(void);
extern void BufferRelScanShmemInit(void);

/* hotpage/ */
extern Size HotPageHoldsShmemSize(void);
extern void HotPageHoldsShmemInit(void);
extern Size HotPageHeatShmemSize(void);
extern void HotPageHeatShmemInit(void);

/* keep/ */
extern Size BufferKeepShmemSize(void);
extern void BufferKeepShmemInit(void);

/* policy/ */
extern Size BufferHotColdShmemSize(void);
extern void BufferHotColdShmemInit(void);

/* victim/ */
extern Size BufferSearchShmemSize(void);
extern void BufferSearchShmemInit(void);

/* feeding/ */
extern Size VictimQueuesShmemSize(void);
extern void VictimQueuesShmemInit(void);

/* huge/ */
extern Size BufferHugeShmemSize(void);
extern void BufferHugeShmemInit(void);

/* resize/ */
extern Size BufferSizeShmemSize(void);
extern void BufferSizeShmemInit(void);
extern Size BufferMemoryShmemSize(void);
extern void BufferMemoryShmemInit(void);
extern Size BufferResizeShmemSize(void);
extern void BufferResizeShmemInit(void);
extern Size BufferGuardShmemSize(void);
extern void BufferGuardShmemInit(void);

/* readahead/ */
extern Size ReadAheadShmemSize(void);
extern void ReadAheadShmemInit(void);
extern Size ReadAheadCopyShmemSize(void);
extern void ReadAheadCopyShmemInit(void);

/* keepnames/ */
extern Size KeepSettingsShmemSize(void);
extern void KeepSettingsShmemInit(void);
extern Size KeepChangesShmemSize(void);
extern void KeepChangesShmemInit(void);

/* advice/ */
extern Size BufferSampleQueueShmemSize(void);
extern void BufferSampleQueueShmemInit(void);
extern Size BufferAdviceShmemSize(void);
extern void BufferAdviceShmemInit(void);

/* monitor/ */
extern Size BufferBaselineShmemSize(void);
extern void BufferBaselineShmemInit(void);

/* warm/ */
extern Size BufferWarmShmemSize(void);
extern void BufferWarmShmemInit(void);

#endif							/* BUFSCALE_MODULES_H */

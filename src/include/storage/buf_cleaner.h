/*-------------------------------------------------------------------------
 *
 * buf_cleaner.h
 *	  Keeps the background writer ahead of every clock hand.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/buf_cleaner.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUF_CLEANER_H
#define BUF_CLEANER_H

extern int	BufferCleanerStartCycle(bool restart, uint32 *hand_passes,
									int *cleaned, uint32 *cleaned_passes);
extern int	BufferCleanerRoom(void);
extern int	BufferCleanerNext(void);

#endif							/* BUF_CLEANER_H */

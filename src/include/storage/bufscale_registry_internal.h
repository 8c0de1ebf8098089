/*-------------------------------------------------------------------------
 *
 * bufscale_registry_internal.h
 *	  For the files in registry/, and for the settings, the views and the tests.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/storage/bufscale_registry_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_REGISTRY_INTERNAL_H
#define BUFSCALE_REGISTRY_INTERNAL_H

#include "storage/bufscale_registry.h"

/* ----------------
 * partitions.c
 * ----------------
 */

extern PGDLLIMPORT int bufscale_partitions;

extern void BufferPartitionPlanNodes(int nnodes);

#endif							/* BUFSCALE_REGISTRY_INTERNAL_H */

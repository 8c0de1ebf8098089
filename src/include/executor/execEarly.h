/*-------------------------------------------------------------------------
 *
 * execEarly.h
 *	  Whether anybody could notice if a part of a plan ran sooner.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/include/executor/execEarly.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef EXECEARLY_H
#define EXECEARLY_H

#include "executor/execPartition.h"

extern bool ExecExprMayRunEarly(Node *expr, EState *estate, bool may_fail);
extern bool ExecPruningMayRunEarly(PartitionPruneState *pruning, EState *estate,
								   bool may_fail);
extern bool ExecPlanMayRunEarly(PlanState *node, bool *parallel);

#endif							/* EXECEARLY_H */

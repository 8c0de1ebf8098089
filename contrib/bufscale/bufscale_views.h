/*-------------------------------------------------------------------------
 *
 * bufscale_views.h
 *	  What the files of the extension share.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  contrib/bufscale/bufscale_views.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFSCALE_VIEWS_H
#define BUFSCALE_VIEWS_H

#include "fmgr.h"

extern void bufscale_check_older_function(FunctionCallInfo fcinfo, const char *name);

#endif							/* BUFSCALE_VIEWS_H */

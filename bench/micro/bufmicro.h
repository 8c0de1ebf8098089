/*-------------------------------------------------------------------------
 *
 * bufmicro.h
 *	  What the module's files share.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFMICRO_H
#define BUFMICRO_H

#include "storage/block.h"
#include "storage/buf.h"
#include "turn.h"
#include "utils/relcache.h"

/* Something to time.  Lists of them end with a null name. */
struct Load
{
	const char *name;
	void		(*prepare) (void);	/* in each backend, first in one alone */
	void		(*batch) (struct Worker *worker);
};

extern const struct Load page_loads[];
extern const struct Load table_loads[];

extern Relation replay_relation(void);
extern Buffer make_page(Relation relation, BlockNumber block);

extern void tables_install_hooks(void);

#endif							/* BUFMICRO_H */

/*-------------------------------------------------------------------------
 *
 * settings.c
 *	  The bufscale.* settings.
 *
 * They are built in like those of guc_tables.c, and the entries have the same
 * form.  Each variable belongs to the module that it steers.  The names have a
 * dot so that a server without bufscale accepts them, and one postgresql.conf
 * starts either.  doc/src/sgml/bufscale.sgml describes them.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/settings.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <limits.h>

#include "storage/bufscale.h"
#include "storage/bufscale_advice_internal.h"
#include "storage/bufscale_feeding_internal.h"
#include "storage/bufscale_hotpage_internal.h"
#include "storage/bufscale_huge_internal.h"
#include "storage/bufscale_keep_internal.h"
#include "storage/bufscale_keepnames_internal.h"
#include "storage/bufscale_lookup_internal.h"
#include "storage/bufscale_numa_internal.h"
#include "storage/bufscale_policy.h"
#include "storage/bufscale_readahead_internal.h"
#include "storage/bufscale_registry_internal.h"
#include "storage/bufscale_resize_internal.h"
#include "storage/bufscale_warm_internal.h"
#include "storage/snapshot_reuse.h"
#include "utils/guc_tables.h"

static struct config_int partitions_setting = {
	{"bufscale.partitions", PGC_POSTMASTER, RESOURCES_MEM,
		gettext_noop("Sets the number of partitions of the shared buffer pool."),
		gettext_noop("0 means choose automatically."),
		GUC_NOT_IN_SAMPLE, PGC_INT
	},
	&bufscale_partitions,
	0, 0, MAX_BUFFER_POOL_PARTITIONS
};

static struct config_bool evict_lock_setting = {
	{"bufscale.evict_lock", PGC_SIGHUP, RESOURCES_MEM,
		gettext_noop("Lets only one of the processes that miss the same page evict a buffer for it."),
		NULL,
		GUC_NOT_IN_SAMPLE, PGC_BOOL
	},
	&bufscale_evict_lock,
	true
};

static const struct config_enum_entry bufscale_numa_options[] = {
	{"off", BUFSCALE_NUMA_OFF, false},
	{"on", BUFSCALE_NUMA_ON, false},
	{"auto", BUFSCALE_NUMA_AUTO, false},
	{"true", BUFSCALE_NUMA_ON, true},
	{"false", BUFSCALE_NUMA_OFF, true},
	{"yes", BUFSCALE_NUMA_ON, true},
	{"no", BUFSCALE_NUMA_OFF, true},
	{"1", BUFSCALE_NUMA_ON, true},
	{"0", BUFSCALE_NUMA_OFF, true},
	{NULL, 0, false}
};

static struct config_enum numa_setting = {
	{"bufscale.numa", PGC_POSTMASTER, RESOURCES_MEM,
		gettext_noop("Places the partitions of the shared buffer pool on NUMA nodes."),
		NULL,
		GUC_NOT_IN_SAMPLE, PGC_ENUM
	},
	&bufscale_numa,
	BUFSCALE_NUMA_AUTO, bufscale_numa_options
};

static struct config_bool numa_pin_setting = {
	{"bufscale.numa_pin", PGC_POSTMASTER, RESOURCES_MEM,
		gettext_noop("Keeps each backend on the CPUs of one NUMA node."),
		NULL,
		GUC_NOT_IN_SAMPLE, PGC_BOOL
	},
	&bufscale_numa_pin,
	false
};

static struct config_bool numa_local_alloc_setting = {
	{"bufscale.numa_local_alloc", PGC_POSTMASTER, RESOURCES_MEM,
		gettext_noop("Takes a backend's private memory from the NUMA node that it runs on."),
		NULL,
		GUC_NOT_IN_SAMPLE, PGC_BOOL
	},
	&bufscale_numa_local_alloc,
	false
};

static const struct config_enum_entry bufscale_huge_pages_options[] = {
	{"off", BUFSCALE_HUGE_PAGES_OFF, false},
	{"on", BUFSCALE_HUGE_PAGES_ON, false},
	{"auto", BUFSCALE_HUGE_PAGES_AUTO, false},
	{"true", BUFSCALE_HUGE_PAGES_ON, true},
	{"false", BUFSCALE_HUGE_PAGES_OFF, true},
	{"yes", BUFSCALE_HUGE_PAGES_ON, true},
	{"no", BUFSCALE_HUGE_PAGES_OFF, true},
	{"1", BUFSCALE_HUGE_PAGES_ON, true},
	{"0", BUFSCALE_HUGE_PAGES_OFF, true},
	{NULL, 0, false}
};

static struct config_enum huge_pages_setting = {
	{"bufscale.huge_pages", PGC_POSTMASTER, RESOURCES_MEM,
		gettext_noop("Uses transparent huge pages for shared memory if there are no reserved ones."),
		NULL,
		GUC_NOT_IN_SAMPLE, PGC_ENUM
	},
	&bufscale_huge_pages,
	BUFSCALE_HUGE_PAGES_AUTO, bufscale_huge_pages_options
};

static struct config_bool lockfree_lookup_setting = {
	{"bufscale.lockfree_lookup", PGC_SIGHUP, RESOURCES_MEM,
		gettext_noop("Finds pages in shared buffers without taking a buffer mapping lock."),
		NULL,
		GUC_NOT_IN_SAMPLE, PGC_BOOL
	},
	&bufscale_lockfree_lookup,
	true
};

static struct config_bool hot_pages_setting = {
	{"bufscale.hot_pages", PGC_SIGHUP, RESOURCES_MEM,
		gettext_noop("Reads very hot pages without writing to memory that processes share."),
		NULL,
		GUC_NOT_IN_SAMPLE, PGC_BOOL
	},
	&bufscale_hot_pages,
	true
};

static struct config_bool debug_hot_pages_setting = {
	{"bufscale.debug_hot_pages", PGC_SUSET, DEVELOPER_OPTIONS,
		gettext_noop("Marks pages as hot at every opportunity."),
		NULL,
		GUC_NOT_IN_SAMPLE, PGC_BOOL
	},
	&bufscale_debug_hot_pages,
	false
};

static struct config_bool prefetch_setting = {
	{"bufscale.prefetch", PGC_USERSET, RESOURCES_MEM,
		gettext_noop("Lets queries fetch memory into the CPU's caches ahead of its use."),
		NULL,
		GUC_NOT_IN_SAMPLE, PGC_BOOL
	},
	&bufscale_prefetch,
	true
};

static const struct config_enum_entry bufscale_replacement_options[] = {
	{"clock", BUFSCALE_REPLACEMENT_CLOCK, false},
	{"hotcold", BUFSCALE_REPLACEMENT_HOTCOLD, false},
	{NULL, 0, false}
};

static struct config_enum replacement_setting = {
	{"bufscale.replacement", PGC_SIGHUP, RESOURCES_MEM,
		gettext_noop("Selects how pages are chosen for eviction from shared buffers."),
		NULL,
		GUC_NOT_IN_SAMPLE, PGC_ENUM
	},
	&bufscale_replacement,
	BUFSCALE_REPLACEMENT_HOTCOLD, bufscale_replacement_options
};

static const struct config_enum_entry bufscale_bgwriter_feed_options[] = {
	{"off", BUFSCALE_FEED_OFF, false},
	{"clean", BUFSCALE_FEED_CLEAN, false},
	{"evict", BUFSCALE_FEED_EVICT, false},
	{"false", BUFSCALE_FEED_OFF, true},
	{"no", BUFSCALE_FEED_OFF, true},
	{"0", BUFSCALE_FEED_OFF, true},
	{NULL, 0, false}
};

static struct config_enum bgwriter_feed_setting = {
	{"bufscale.bgwriter_feed", PGC_SIGHUP, RESOURCES_BGWRITER,
		gettext_noop("Lets the background writer find buffers to reuse ahead of demand."),
		NULL,
		GUC_NOT_IN_SAMPLE, PGC_ENUM
	},
	&bufscale_bgwriter_feed,
	BUFSCALE_FEED_OFF, bufscale_bgwriter_feed_options
};

static struct config_int keep_limit_setting = {
	{"bufscale.keep_limit", PGC_SIGHUP, RESOURCES_MEM,
		gettext_noop("Sets the percentage of shared buffers that kept relations may reserve."),
		NULL,
		GUC_NOT_IN_SAMPLE, PGC_INT
	},
	&bufscale_keep_limit,
	25, 0, 100
};

static struct config_string keep_relations_setting = {
	{"bufscale.keep_relations", PGC_SUSET, RESOURCES_MEM,
		gettext_noop("Lists the relations whose pages are kept in shared buffers."),
		gettext_noop("Only the value for the server or for the database counts."),
		GUC_NOT_IN_SAMPLE, PGC_STRING
	},
	&bufscale_keep_relations,
	"",
	check_keep_relations
};

static struct config_int pool_size_setting = {
	{"bufscale.pool_size", PGC_SIGHUP, RESOURCES_MEM,
		gettext_noop("Sets how much of \"shared_buffers\" is in use."),
		gettext_noop("0 means all of it."),
		GUC_NOT_IN_SAMPLE | GUC_UNIT_BLOCKS, PGC_INT
	},
	&bufscale_pool_size,
	0, 0, INT_MAX / 2,
	check_pool_size
};

static struct config_bool advice_setting = {
	{"bufscale.advice", PGC_SIGHUP, STATS_MONITORING,
		gettext_noop("Estimates the miss ratio that shared buffers of other sizes would have."),
		NULL,
		GUC_NOT_IN_SAMPLE, PGC_BOOL
	},
	&bufscale_advice,
	true
};

static struct config_bool read_ahead_setting = {
	{"bufscale.read_ahead", PGC_USERSET, RESOURCES_IO,
		gettext_noop("Lets index scans and joins start their next reads from the disk early."),
		NULL,
		GUC_NOT_IN_SAMPLE, PGC_BOOL
	},
	&bufscale_read_ahead,
	true,
	NULL, assign_read_ahead
};

static struct config_bool debug_read_ahead_setting = {
	{"bufscale.debug_read_ahead", PGC_USERSET, DEVELOPER_OPTIONS,
		gettext_noop("Reads ahead as if no page were in the kernel's cache."),
		NULL,
		GUC_NOT_IN_SAMPLE, PGC_BOOL
	},
	&bufscale_debug_read_ahead,
	false,
	NULL, assign_debug_read_ahead
};

static struct config_bool memory_guard_setting = {
	{"bufscale.memory_guard", PGC_SIGHUP, RESOURCES_MEM,
		gettext_noop("Keeps the shared buffer pool within the memory limit of its control group."),
		NULL,
		GUC_NOT_IN_SAMPLE, PGC_BOOL
	},
	&bufscale_memory_guard,
	true
};

static struct config_bool warm_start_setting = {
	{"bufscale.warm_start", PGC_SIGHUP, RESOURCES_IO,
		gettext_noop("Remembers the pages in shared buffers, and reads them ahead after a start."),
		NULL,
		GUC_NOT_IN_SAMPLE, PGC_BOOL
	},
	&bufscale_warm_start,
	true
};

static struct config_bool lockfree_snapshots_setting = {
	{"bufscale.lockfree_snapshots", PGC_SIGHUP, RESOURCES_MEM,
		gettext_noop("Reuses a snapshot without taking a lock that all processes share."),
		NULL,
		GUC_NOT_IN_SAMPLE, PGC_BOOL
	},
	&bufscale_lockfree_snapshots,
	true
};

struct config_generic *const BufscaleSettings[] = {
	&partitions_setting.gen,
	&evict_lock_setting.gen,
	&numa_setting.gen,
	&numa_pin_setting.gen,
	&numa_local_alloc_setting.gen,
	&huge_pages_setting.gen,
	&lockfree_lookup_setting.gen,
	&hot_pages_setting.gen,
	&debug_hot_pages_setting.gen,
	&prefetch_setting.gen,
	&replacement_setting.gen,
	&bgwriter_feed_setting.gen,
	&keep_limit_setting.gen,
	&keep_relations_setting.gen,
	&pool_size_setting.gen,
	&advice_setting.gen,
	&read_ahead_setting.gen,
	&debug_read_ahead_setting.gen,
	&memory_guard_setting.gen,
	&warm_start_setting.gen,
	&lockfree_snapshots_setting.gen,
	NULL
};

/* contrib/bufscale/bufscale--1.3--1.4.sql */

-- complain if script is sourced in psql, rather than via ALTER EXTENSION
\echo Use "ALTER EXTENSION bufscale UPDATE TO '1.4'" to load this file. \quit

-- The view gains columns in place, so that grants and dependent views stay.
-- The new function has no privileges of its own: it checks those on
-- bufscale_metrics().  A bigint is a counter; an integer or a boolean is a gauge.
CREATE FUNCTION bufscale_metrics_all(
    OUT freelist_allocations bigint,
    OUT clock_allocations bigint,
    OUT clock_ticks bigint,
    OUT searches_cut_short bigint,
    OUT pool_searches bigint,
    OUT evict_lock_waits bigint,
    OUT evictions_avoided bigint,
    OUT local_allocations bigint,
    OUT remote_allocations bigint,
    OUT cold_evictions bigint,
    OUT hot_evictions bigint,
    OUT early_evictions bigint,
    OUT promotions bigint,
    OUT demotions bigint,
    OUT ghost_hits bigint,
    OUT overdue_hits bigint,
    OUT early_misses bigint,
    OUT fed_allocations bigint,
    OUT fed_in_vain bigint,
    OUT feed_wakeups bigint,
    OUT keep_refusals bigint,
    OUT huge_page_refusals bigint,
    OUT hash_borrows bigint,
    OUT hot_page_marks bigint,
    OUT hot_page_revocations bigint,
    OUT cold_buffers integer,
    OUT cold_target integer,
    OUT overdue_buffers integer,
    OUT fed_buffers integer,
    OUT kept_buffers integer,
    OUT hot_pages_marked integer,
    OUT longest_search integer,
    OUT fingerprints_usable boolean,
    OUT stats_reset timestamptz,
    OUT read_ahead_hints bigint,
    OUT read_ahead_waits bigint)
AS 'MODULE_PATHNAME', 'bufscale_metrics_all_row'
LANGUAGE C PARALLEL SAFE;

CREATE OR REPLACE VIEW bufscale_metrics AS SELECT * FROM bufscale_metrics_all();

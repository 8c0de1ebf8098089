/* contrib/bufscale/bufscale--1.2--1.3.sql */

-- complain if script is sourced in psql, rather than via ALTER EXTENSION
\echo Use "ALTER EXTENSION bufscale UPDATE TO '1.3'" to load this file. \quit

-- The view gains two columns in place, so that grants and dependent views stay.
-- The function bufscale_pool() keeps its four.  The new one has no privileges
-- of its own: it checks those on bufscale_pool().
CREATE FUNCTION bufscale_pool_progress()
RETURNS TABLE (ceiling_buffers integer, target_buffers integer,
               active_buffers integer, huge_page_bytes bigint,
               state text, pinned_buffers integer)
AS 'MODULE_PATHNAME', 'bufscale_pool_progress_rows'
LANGUAGE C PARALLEL SAFE ROWS 1;

CREATE OR REPLACE VIEW bufscale_pool AS SELECT * FROM bufscale_pool_progress();

CREATE FUNCTION bufscale_advice()
RETURNS TABLE (buffers bigint, miss_ratio double precision,
               reads_factor double precision, requests bigint)
AS 'MODULE_PATHNAME', 'bufscale_advice_rows'
LANGUAGE C PARALLEL SAFE ROWS 11;

CREATE VIEW bufscale_advice AS
SELECT buffers,
       pg_size_pretty(buffers * current_setting('block_size')::bigint) AS size,
       miss_ratio, reads_factor, requests
FROM bufscale_advice();

REVOKE ALL ON FUNCTION bufscale_advice() FROM PUBLIC;
REVOKE ALL ON bufscale_advice FROM PUBLIC;
GRANT EXECUTE ON FUNCTION bufscale_advice() TO pg_monitor;
GRANT SELECT ON bufscale_advice TO pg_monitor;

CREATE FUNCTION bufscale_relations()
RETURNS TABLE (relation regclass, buffers bigint, dirty bigint, hot bigint,
               kept bigint)
AS 'MODULE_PATHNAME', 'bufscale_relation_rows'
LANGUAGE C PARALLEL SAFE;

CREATE VIEW bufscale_relations AS SELECT * FROM bufscale_relations();

REVOKE ALL ON FUNCTION bufscale_relations() FROM PUBLIC;
REVOKE ALL ON bufscale_relations FROM PUBLIC;
GRANT EXECUTE ON FUNCTION bufscale_relations() TO pg_monitor;
GRANT SELECT ON bufscale_relations TO pg_monitor;

-- Each column but the last shows the row of bufscale_stats that has its name.
CREATE FUNCTION bufscale_metrics(
    -- A counter must be a bigint.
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
    -- A gauge must be an integer or a boolean.
    OUT cold_buffers integer,
    OUT cold_target integer,
    OUT overdue_buffers integer,
    OUT fed_buffers integer,
    OUT kept_buffers integer,
    OUT hot_pages_marked integer,
    OUT longest_search integer,
    OUT fingerprints_usable boolean,
    OUT stats_reset timestamptz)
AS 'MODULE_PATHNAME', 'bufscale_metrics_row'
LANGUAGE C PARALLEL SAFE;

CREATE VIEW bufscale_metrics AS SELECT * FROM bufscale_metrics();

COMMENT ON VIEW bufscale_metrics IS
    'bigint columns are counters since stats_reset; integer and boolean columns are gauges';

REVOKE ALL ON FUNCTION bufscale_metrics() FROM PUBLIC;
REVOKE ALL ON bufscale_metrics FROM PUBLIC;
GRANT EXECUTE ON FUNCTION bufscale_metrics() TO pg_monitor;
GRANT SELECT ON bufscale_metrics TO pg_monitor;

CREATE FUNCTION bufscale_metrics_reset()
RETURNS void
AS 'MODULE_PATHNAME'
LANGUAGE C PARALLEL SAFE;

-- As with pg_stat_reset_shared(), pg_monitor does not get this one.
REVOKE ALL ON FUNCTION bufscale_metrics_reset() FROM PUBLIC;

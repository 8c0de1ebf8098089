/* contrib/bufscale/bufscale--1.3--1.4.sql */

-- complain if script is sourced in psql, rather than via ALTER EXTENSION
\echo Use "ALTER EXTENSION bufscale UPDATE TO '1.4'" to load this file. \quit

-- The view gains columns in place, so that grants and dependent views stay.
-- A bigint is a counter; an integer or a boolean is a gauge.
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
    OUT read_ahead_waits bigint,
    OUT guard_shrinks bigint)
AS 'MODULE_PATHNAME', 'bufscale_metrics_row'
LANGUAGE C PARALLEL SAFE;

CREATE OR REPLACE VIEW bufscale_metrics AS SELECT * FROM bufscale_metrics_all();

CREATE FUNCTION bufscale_pool_all()
RETURNS TABLE (ceiling_buffers integer, target_buffers integer,
               active_buffers integer, huge_page_bytes bigint,
               state text, pinned_buffers integer,
               memory_limit_bytes bigint, withheld_buffers integer,
               warming_pages integer, warmed_pages integer)
AS 'MODULE_PATHNAME', 'bufscale_pool_rows'
LANGUAGE C PARALLEL SAFE ROWS 1;

CREATE OR REPLACE VIEW bufscale_pool AS SELECT * FROM bufscale_pool_all();

REVOKE ALL ON FUNCTION bufscale_pool_all() FROM PUBLIC;

CREATE FUNCTION bufscale_page_list()
RETURNS bytea
AS 'MODULE_PATHNAME'
LANGUAGE C PARALLEL SAFE;

CREATE FUNCTION bufscale_warm(list bytea)
RETURNS bigint
AS 'MODULE_PATHNAME'
LANGUAGE C STRICT PARALLEL SAFE;

REVOKE ALL ON FUNCTION bufscale_page_list(), bufscale_warm(bytea) FROM PUBLIC;

-- Whoever could call the function behind a view may call its successor.
DO $$
DECLARE
    successor text;
    grantee text;
BEGIN
    REVOKE ALL ON FUNCTION bufscale_metrics_all(), bufscale_pool_progress() FROM PUBLIC;

    FOR successor, grantee IN
        SELECT f.successor, coalesce(nullif(a.grantee, 0)::regrole::text, 'PUBLIC')
        FROM (VALUES ('bufscale_metrics()', 'bufscale_metrics_all()'),
                     ('bufscale_pool()', 'bufscale_pool_all()'),
                     ('bufscale_pool()', 'bufscale_pool_progress()')) f (older, successor),
             pg_proc p, aclexplode(p.proacl) a
        WHERE p.oid = f.older::regprocedure
    LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s', successor, grantee);
    END LOOP;
END
$$;

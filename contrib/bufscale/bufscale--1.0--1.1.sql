/* contrib/bufscale/bufscale--1.0--1.1.sql */

-- complain if script is sourced in psql, rather than via ALTER EXTENSION
\echo Use "ALTER EXTENSION bufscale UPDATE TO '1.1'" to load this file. \quit

CREATE FUNCTION bufscale_placement()
RETURNS TABLE (off bigint, size bigint, policy text, node integer,
               actual_node integer, pages bigint)
AS 'MODULE_PATHNAME', 'bufscale_placement_rows'
LANGUAGE C PARALLEL SAFE;

-- A range is named after the first allocation that it reaches into.
CREATE VIEW bufscale_placement AS
WITH allocations AS MATERIALIZED (SELECT * FROM pg_catalog.pg_shmem_allocations)
SELECT (SELECT a.name FROM allocations a
        WHERE a.off + a.size > p.off ORDER BY a.off LIMIT 1) AS name, p.*
FROM bufscale_placement() p;

REVOKE ALL ON FUNCTION bufscale_placement() FROM PUBLIC;
REVOKE ALL ON bufscale_placement FROM PUBLIC;
GRANT EXECUTE ON FUNCTION bufscale_placement() TO pg_monitor;
GRANT SELECT ON bufscale_placement TO pg_monitor;

CREATE FUNCTION bufscale_procs()
RETURNS TABLE (partition integer, kind text, node integer,
               fast_path_node integer, first_proc integer, last_proc integer,
               used_procs integer)
AS 'MODULE_PATHNAME', 'bufscale_proc_rows'
LANGUAGE C PARALLEL SAFE;

CREATE VIEW bufscale_procs AS SELECT * FROM bufscale_procs();

REVOKE ALL ON FUNCTION bufscale_procs() FROM PUBLIC;
REVOKE ALL ON bufscale_procs FROM PUBLIC;
GRANT EXECUTE ON FUNCTION bufscale_procs() TO pg_monitor;
GRANT SELECT ON bufscale_procs TO pg_monitor;

CREATE FUNCTION bufscale_version()
RETURNS text
AS 'MODULE_PATHNAME'
LANGUAGE C STABLE PARALLEL SAFE;

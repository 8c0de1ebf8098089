/* contrib/bufscale/bufscale--1.0.sql */

-- complain if script is sourced in psql, rather than via CREATE EXTENSION
\echo Use "CREATE EXTENSION bufscale" to load this file. \quit

CREATE FUNCTION bufscale_partitions()
RETURNS TABLE (partition integer, node integer,
               first_buffer integer, last_buffer integer,
               free_buffers integer, allocations bigint, laps float8)
AS 'MODULE_PATHNAME', 'bufscale_partition_rows'
LANGUAGE C PARALLEL SAFE;

CREATE FUNCTION bufscale_freelists()
RETURNS TABLE (table_name text, list integer,
               entries bigint, free_entries bigint, borrows bigint)
AS 'MODULE_PATHNAME', 'bufscale_freelist_rows'
LANGUAGE C PARALLEL SAFE;

CREATE FUNCTION bufscale_stats()
RETURNS TABLE (name text, value bigint)
AS 'MODULE_PATHNAME', 'bufscale_stat_rows'
LANGUAGE C PARALLEL SAFE;

CREATE VIEW bufscale_partitions AS SELECT * FROM bufscale_partitions();
CREATE VIEW bufscale_freelists AS SELECT * FROM bufscale_freelists();
CREATE VIEW bufscale_stats AS SELECT * FROM bufscale_stats();

REVOKE ALL ON FUNCTION bufscale_partitions(), bufscale_freelists(),
    bufscale_stats() FROM PUBLIC;
REVOKE ALL ON bufscale_partitions, bufscale_freelists, bufscale_stats
    FROM PUBLIC;

GRANT EXECUTE ON FUNCTION bufscale_partitions(), bufscale_freelists(),
    bufscale_stats() TO pg_monitor;
GRANT SELECT ON bufscale_partitions, bufscale_freelists, bufscale_stats
    TO pg_monitor;

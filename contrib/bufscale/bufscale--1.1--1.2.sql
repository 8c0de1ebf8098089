/* contrib/bufscale/bufscale--1.1--1.2.sql */

-- complain if script is sourced in psql, rather than via ALTER EXTENSION
\echo Use "ALTER EXTENSION bufscale UPDATE TO '1.2'" to load this file. \quit

CREATE FUNCTION bufscale_pool()
RETURNS TABLE (ceiling_buffers integer, target_buffers integer,
               active_buffers integer, huge_page_bytes bigint)
AS 'MODULE_PATHNAME', 'bufscale_pool_rows'
LANGUAGE C PARALLEL SAFE ROWS 1;

CREATE VIEW bufscale_pool AS SELECT * FROM bufscale_pool();

REVOKE ALL ON FUNCTION bufscale_pool() FROM PUBLIC;
REVOKE ALL ON bufscale_pool FROM PUBLIC;
GRANT EXECUTE ON FUNCTION bufscale_pool() TO pg_monitor;
GRANT SELECT ON bufscale_pool TO pg_monitor;

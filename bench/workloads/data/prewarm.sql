-- Read part :part of :parts of every table and index into the pool, or as much as fills it twice.
-- Each backend reads for itself, so that on a NUMA machine stock's pool does not land on the few
-- nodes of the I/O workers. The function is temporary, so the database needs no extension.
-- A standby can create no function, and was given the extension beforehand.
SET maintenance_io_concurrency = 0;
SELECT pg_is_in_recovery() AS standby \gset
\if :standby
\set prewarm pg_prewarm
\else
\set prewarm pg_temp.prewarm
CREATE FUNCTION :prewarm(regclass, text, text, int8, int8) RETURNS int8
  LANGUAGE C AS '$libdir/pg_prewarm', 'pg_prewarm';
\endif
WITH whole AS (SELECT oid, pg_relation_size(oid) / current_setting('block_size')::int AS pages
                 FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 'm', 't', 'i')
                  AND relpersistence <> 't'),
     wanted AS (SELECT oid, least(pages, ceil(2 * pages * setting::int8 / sum(pages) OVER ()))::int8 AS pages
                  FROM whole, pg_settings WHERE name = 'shared_buffers' AND pages > 0),
     parts AS (SELECT oid, pages * :part / :parts AS first, pages * (:part + 1) / :parts AS next
                 FROM wanted)
SELECT sum(:prewarm(oid, 'buffer', 'main', first, next - 1)) FROM parts WHERE first < next;

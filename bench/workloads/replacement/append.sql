-- title: append a page's worth of rows to an indexed table, and read eight recent rows
-- writes: yes
-- setup: ../data/events.sql
-- set: enable_seqscan=off enable_bitmapscan=off plan_cache_mode=force_generic_plan
-- A row's age is exponential. Its mean is a tenth of the rows that the table starts with.
\set oldest 20000 * :scale - 1
\set a random_exponential(0, :oldest, 10)
\set b random_exponential(0, :oldest, 10)
\set c random_exponential(0, :oldest, 10)
\set d random_exponential(0, :oldest, 10)
\set e random_exponential(0, :oldest, 10)
\set f random_exponential(0, :oldest, 10)
\set g random_exponential(0, :oldest, 10)
\set h random_exponential(0, :oldest, 10)
WITH added AS (INSERT INTO events (payload) SELECT '' FROM generate_series(1, 18) RETURNING id)
  SELECT max(id) AS newest FROM added \gset
SELECT count(payload) FROM unnest(ARRAY[:a, :b, :c, :d, :e, :f, :g, :h]::int8[]) age,
  LATERAL (SELECT payload FROM events WHERE id = :newest - age LIMIT 1) event;

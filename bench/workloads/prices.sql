-- title: one-key select from a small table, which is loaded into the pool first
-- setup: data/prices.sql
-- define: loaded=0
\if :client_id = 0 and :loaded = 0
\set loaded 1
SELECT pg_prewarm('prices'), pg_prewarm('prices_pkey');
\endif
\set item random(1, 4000 * :scale)
SELECT cents FROM prices WHERE item = :item;

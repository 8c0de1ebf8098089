-- title: = ANY with 200 random integer keys
-- setup: data/parcels.sql
-- milliseconds: 4
-- set: enable_seqscan=off enable_bitmapscan=off
\set n 40000 * :scale
\set seed random(1, 1000000000)
SELECT id, weight FROM parcels WHERE id = ANY (ARRAY(
  SELECT 1 + abs(hashint4extended(g, :seed) % :n)::int FROM generate_series(1, 200) g));

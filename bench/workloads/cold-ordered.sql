-- title: index scan of 1,000 rows that lie in the index's order
-- setup: data/parcels.sql
-- milliseconds: 0.4
-- set: enable_seqscan=off enable_bitmapscan=off
\set first random(1, 40000 * :scale - 999)
SELECT id, weight FROM parcels WHERE id BETWEEN :first AND :first + 999 ORDER BY id;

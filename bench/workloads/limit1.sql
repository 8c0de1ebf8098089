-- title: the first row of an index range scan over scattered rows
-- setup: data/items.sql
-- set: enable_seqscan=off enable_bitmapscan=off
\set first random(0, 200 * :scale - 1)
SELECT amount FROM items WHERE bucket >= :first ORDER BY bucket LIMIT 1;

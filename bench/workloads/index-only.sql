-- title: index-only scan over 50,000 keys
-- setup: data/items.sql
-- milliseconds: 3
-- set: enable_seqscan=off enable_bitmapscan=off
\set first random(0, greatest(0, 200 * :scale - 400))
SELECT count(*) FROM items WHERE bucket BETWEEN :first AND :first + 399;

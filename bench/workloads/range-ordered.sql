-- title: index range scan over 50,000 rows that lie in the index's order
-- setup: data/items.sql
-- milliseconds: 6
-- set: enable_seqscan=off enable_bitmapscan=off
\set first random(1, greatest(1, 25000 * :scale - 49999))
SELECT sum(amount) FROM items WHERE id BETWEEN :first AND :first + 49999;

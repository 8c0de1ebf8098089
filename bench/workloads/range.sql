-- title: index range scan over 50,000 scattered rows
-- setup: data/items.sql
-- milliseconds: 40
-- set: enable_seqscan=off enable_bitmapscan=off
\set first random(0, greatest(0, 200 * :scale - 400))
SELECT sum(amount) FROM items WHERE bucket BETWEEN :first AND :first + 399;

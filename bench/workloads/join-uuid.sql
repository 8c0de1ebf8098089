-- title: index join of 1,000 random uuid keys
-- setup: data/items.sql
-- milliseconds: 4
-- set: enable_hashjoin=off enable_mergejoin=off enable_memoize=off enable_seqscan=off enable_bitmapscan=off
\set first random(1, 5000 * :scale - 999)
SELECT sum(i.amount) FROM picks p JOIN items i USING (token) WHERE p.id BETWEEN :first AND :first + 999;

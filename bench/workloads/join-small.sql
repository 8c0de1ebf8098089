-- title: index join of 1,000 keys to a table of one page
-- setup: data/kinds.sql
-- milliseconds: 1
-- set: enable_hashjoin=off enable_mergejoin=off enable_memoize=off enable_seqscan=off
SELECT sum(k.weight) FROM generate_series(1, 1000) g JOIN kinds k ON k.id = 1 + g * 37 % 100;

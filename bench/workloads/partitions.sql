-- title: a query that locks 200 partitions and their indexes
-- setup: data/partitions.sql
-- protocol: simple
-- locks: 402
-- milliseconds: 5
\set key random(1, 20000)
SELECT value FROM partitioned WHERE other = :key;

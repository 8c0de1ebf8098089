-- title: a query on a parent with 300 inheritance children, which locks them all
-- setup: data/children.sql
-- protocol: simple
-- locks: 301
-- milliseconds: 5
\set key random(0, 2999)
SELECT value FROM parent WHERE key = :key;

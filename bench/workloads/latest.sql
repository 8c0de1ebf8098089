-- title: the latest few rows for each of 2,000 keys, in a small table
-- setup: data/messages.sql
-- protocol: simple
-- milliseconds: 10
-- set: enable_memoize=off
-- define: rows=10 direction=DESC
SELECT sum(m.length) FROM generate_series(1, 2000) g,
  LATERAL (SELECT length FROM messages WHERE channel = g % 200 ORDER BY sent :direction LIMIT :rows) m;

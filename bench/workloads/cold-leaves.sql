-- title: index-only scan of 10,000 keys in scattered leaves
-- setup: data/tickets.sql
-- milliseconds: 2
-- set: enable_seqscan=off enable_bitmapscan=off
-- define: step=0
-- The ranges come in random order, and none twice before all have come, so the pool stays cold.
\set step :step + 1
\set first 10000 * permute(:step * :clients + :client_id, 2 * :scale)
SELECT sum(price) FROM tickets WHERE number BETWEEN :first AND :first + 9999;

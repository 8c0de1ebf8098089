-- title: all clients read the same pages in the same order, and so miss them together
-- clients: 8
-- milliseconds: 1
-- define: first=0
-- set: enable_hashjoin=off enable_mergejoin=off enable_memoize=off enable_seqscan=off
-- A page holds 61 rows. A client that falls behind has hits until it catches up.
\set n 100000 * :scale
\set first (:first + 6100) % :n
SELECT sum(a.abalance) FROM generate_series(0, 99) g
  JOIN pgbench_accounts a ON a.aid = (1 + (:first::bigint + 61 * g) % :n::bigint)::int;

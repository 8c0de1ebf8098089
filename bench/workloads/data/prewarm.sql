-- title: read every page of the accounts and of their index
-- set: enable_hashjoin=off enable_mergejoin=off enable_memoize=off enable_seqscan=off
-- Each client runs this once and takes its share, so that on a NUMA machine stock's pool does
-- not land on a single node. A page holds 61 rows. A sequential scan would use a ring.
\set first 1 + 60 * :client_id
\set step 60 * :clients
\set last 100000 * :scale
SELECT sum(a.abalance) FROM generate_series(:first::int, :last::int, :step::int) g
  JOIN pgbench_accounts a ON a.aid = g;

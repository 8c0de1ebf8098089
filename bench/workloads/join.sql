-- title: index join of 1,000 scattered keys
-- milliseconds: 4
-- set: enable_hashjoin=off enable_mergejoin=off enable_memoize=off
\set n 100000 * :scale
\set r random(1, :n)
\set s random(1, :n)
SELECT sum(a.abalance) FROM generate_series(1::bigint, 1000) g
  JOIN pgbench_accounts a ON a.aid = (1 + (:r::bigint + g * :s::bigint) % :n::bigint)::int;

-- title: Zipf-skewed point reads, and one time in 1,000 an index scan of 50,000 rows
-- set: enable_seqscan=off enable_bitmapscan=off
-- Unlike a large sequential scan, it has no ring to keep it from flushing the pool.
\set n 100000 * :scale
\if random(1, 1000) = 1
\set first random(1, :n - 49999)
SELECT sum(abalance) FROM pgbench_accounts WHERE aid BETWEEN :first AND :first + 49999;
\else
\set aid 1 + permute(random_zipfian(0, :n - 1, 1.1), :n, 1)
SELECT abalance FROM pgbench_accounts WHERE aid = :aid;
\endif

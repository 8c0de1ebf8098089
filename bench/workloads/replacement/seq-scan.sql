-- title: Zipf-skewed point reads, and one time in 1,000 a sequential scan of 50,000 rows
-- Every client does both, or with a fixed number of transactions the readers would finish first.
-- A synchronized scan starts where the last one stopped, so the scans circle the whole table.
\set n 100000 * :scale
\if random(1, 1000) = 1
SELECT abalance FROM pgbench_accounts OFFSET 50000 LIMIT 1;
\else
\set aid 1 + permute(random_zipfian(0, :n - 1, 1.1), :n, 1)
SELECT abalance FROM pgbench_accounts WHERE aid = :aid;
\endif

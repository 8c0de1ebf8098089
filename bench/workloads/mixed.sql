-- title: one client in four scans, beside Zipf-skewed point reads
-- clients: 4
-- milliseconds: 5
\if :client_id % 4 = 1
SELECT abalance FROM pgbench_accounts OFFSET 50000 LIMIT 1;
\else
\set n 100000 * :scale
\set aid 1 + permute(random_zipfian(0, :n - 1, 1.1), :n, 1)
SELECT abalance FROM pgbench_accounts WHERE aid = :aid;
\endif

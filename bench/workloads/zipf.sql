-- title: one-key select, Zipf-skewed, with the popular keys scattered over the table
\set n 100000 * :scale
\set aid 1 + permute(random_zipfian(0, :n - 1, 1.1), :n, 1)
SELECT abalance FROM pgbench_accounts WHERE aid = :aid;

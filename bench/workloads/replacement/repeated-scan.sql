-- title: one-key selects in a fifth of the accounts, and one time in 500 a scan of a whole table
-- The scan takes a ring in the smaller pools, and none in the larger.
-- setup: ../data/summary.sql
\if random(1, 500) = 1
SELECT count(*) FROM summary;
\else
\set aid random(1, 20000 * :scale)
SELECT abalance FROM pgbench_accounts WHERE aid = :aid;
\endif

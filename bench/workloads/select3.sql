-- title: three-key select
\set aid1 random(1, 100000 * :scale)
\set aid2 random(1, 100000 * :scale)
\set aid3 random(1, 100000 * :scale)
SELECT sum(abalance) FROM pgbench_accounts WHERE aid IN (:aid1, :aid2, :aid3);

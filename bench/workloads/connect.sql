-- title: one-key select with a new connection each time, as pgbench -S -C
-- connect: yes
-- protocol: simple
-- milliseconds: 3
\set aid random(1, 100000 * :scale)
SELECT abalance FROM pgbench_accounts WHERE aid = :aid;

-- title: one-key selects in a fifth of the accounts, and one time in 500 a table is made and dropped
-- writes: yes
-- protocol: simple
\if random(1, 500) = 1
CREATE UNLOGGED TABLE scratch_:client_id (pad text) WITH (fillfactor = 10);
INSERT INTO scratch_:client_id SELECT repeat('x', 500) FROM generate_series(1, 300);
DROP TABLE scratch_:client_id;
\else
\set aid random(1, 20000 * :scale)
SELECT abalance FROM pgbench_accounts WHERE aid = :aid;
\endif

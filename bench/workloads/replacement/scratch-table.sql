-- title: one-key selects in a fifth of the accounts, and one time in 500 a table is made and dropped
-- writes: yes
\if random(1, 500) = 1
DO $$BEGIN EXECUTE format('
  CREATE UNLOGGED TABLE %1$I (pad text) WITH (fillfactor = 10);
  INSERT INTO %1$I SELECT repeat(''x'', 500) FROM generate_series(1, 300);
  DROP TABLE %1$I', 'scratch_' || pg_backend_pid()); END$$;
\else
\set aid random(1, 20000 * :scale)
SELECT abalance FROM pgbench_accounts WHERE aid = :aid;
\endif

-- title: concurrent sequential scans, 50,000 rows at a time
-- clients: 4
-- milliseconds: 8
-- A synchronized scan starts where the last one stopped, so the clients circle the whole table.
SELECT abalance FROM pgbench_accounts OFFSET 50000 LIMIT 1;

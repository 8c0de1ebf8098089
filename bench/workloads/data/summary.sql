-- 300 pages for each unit of scale
CREATE TABLE summary AS SELECT * FROM pgbench_accounts
  WHERE aid <= 18300 * (SELECT count(*) FROM pgbench_branches);

-- 300,000 rows for each unit of scale, with about 1,400 pages of index
CREATE TABLE readings (series int, taken timestamptz DEFAULT clock_timestamp(), value float8);
CREATE INDEX ON readings (series, taken);
INSERT INTO readings (series, value)
  SELECT floor(random() * 10000 * (SELECT count(*) FROM pgbench_branches)), random()
  FROM pgbench_branches, generate_series(1, 300000);

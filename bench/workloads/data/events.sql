-- 20,000 rows for each unit of scale, 18 in a page
CREATE TABLE events (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, payload char(400));
INSERT INTO events (payload) SELECT '' FROM pgbench_branches, generate_series(1, 20000);

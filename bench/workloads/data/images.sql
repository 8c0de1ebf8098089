-- 40,000 images, 18 in a page, and a check of one that takes 20 ms. It sleeps rather than computes,
-- so that workers overlap however few CPUs there are.
CREATE TABLE images WITH (parallel_workers = 4) AS
  SELECT id, repeat('.', 400) AS pixels FROM generate_series(1, 40000) id;
CREATE INDEX ON images (id);
CREATE FUNCTION recognized(int) RETURNS bool LANGUAGE sql PARALLEL SAFE COST 10000000
  AS 'SELECT true FROM pg_sleep(0.02)';

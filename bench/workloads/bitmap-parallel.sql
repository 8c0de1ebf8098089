-- title: parallel bitmap scan of six pages with one costly row each, which the workers should share
-- setup: data/images.sql
-- milliseconds: 50
-- set: max_parallel_workers_per_gather=4 enable_indexscan=off enable_indexonlyscan=off
\set first random(1, 35000)
SELECT count(*) FROM images WHERE recognized(id)
   AND id IN (:first, :first + 1000, :first + 2000, :first + 3000, :first + 4000, :first + 5000);

-- For each unit of scale, 4,000 prices, which take 0.4MB with their index.
CREATE TABLE prices AS
  SELECT item, item % 1000 AS cents, md5(item::text) AS name
    FROM (SELECT generate_series(1, 4000 * :scale) AS item) items;
ALTER TABLE prices ADD PRIMARY KEY (item);
CREATE EXTENSION IF NOT EXISTS pg_prewarm;

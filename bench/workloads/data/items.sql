-- megabytes: 7
-- For each unit of scale, 25,000 items of about 100 bytes. A bucket has some 125 of them, scattered
-- over the table. The gaps between skewed keys have a heavy tail, so that on no index page does a
-- key's value tell its place.
SELECT setseed(0);
CREATE TABLE items AS
  SELECT id, floor(random() * 200 * :scale)::int AS bucket, floor(random() * 1000)::int AS amount,
         sum(least(1e9, 1 / (1 - random()) ^ 2)::int) OVER (ROWS UNBOUNDED PRECEDING) AS skewed,
         md5(id::text)::uuid AS token, md5((-id)::text) AS name
    FROM (SELECT generate_series(1, 25000 * :scale) AS id) ids;
CREATE UNIQUE INDEX ON items (id);
CREATE UNIQUE INDEX ON items (token);
CREATE UNIQUE INDEX ON items (name);
CREATE UNIQUE INDEX ON items (skewed);
CREATE INDEX ON items (bucket);

-- The keys of a fifth of the items, in random order, for the outer side of a join.
CREATE TABLE picks AS
  SELECT row_number() OVER ()::int AS id, *
    FROM (SELECT skewed, token, name FROM items WHERE id % 5 = 0 ORDER BY random()) shuffled;
CREATE UNIQUE INDEX ON picks (id);

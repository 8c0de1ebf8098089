-- megabytes: 12
-- For each unit of scale, 40,000 parcels of 200 bytes, in the order of their ids. A customer has
-- exactly 100 of them, scattered over the table. Each parcel names another, at random, as its twin.
SELECT setseed(0);
SET work_mem = '256MB';
CREATE TABLE parcels WITH (fillfactor = 90) AS
  SELECT id, (twin - 1) / 100 AS customer, twin, floor(random() * 1000)::int AS weight,
         to_hex(hashint4extended(id, 0)) AS code, repeat('.', 142) AS address
    FROM (SELECT row_number() OVER ()::int AS id, twin
            FROM (SELECT twin FROM (SELECT generate_series(1, 40000 * :scale) AS twin) ids
                   ORDER BY random()) shuffled) numbered;
CREATE UNIQUE INDEX ON parcels (id);
CREATE INDEX ON parcels (customer, twin);  -- or every customer's first row would lie in the first pages
CREATE INDEX ON parcels (code);

-- As in a table that is written all over, no page counts as all-visible.
CREATE EXTENSION pg_visibility;
CREATE PROCEDURE bufbench_after_vacuum() LANGUAGE sql
  AS $$ SELECT pg_truncate_visibility_map('parcels') $$;

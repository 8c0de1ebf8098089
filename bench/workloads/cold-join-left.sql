-- title: left join to 500 scattered rows, of which a tenth fail its condition
-- setup: data/parcels.sql
-- milliseconds: 10
-- set: enable_hashjoin=off enable_mergejoin=off enable_seqscan=off enable_bitmapscan=off
\set first random(1, 40000 * :scale - 499)
SELECT p.id, t.weight FROM parcels p LEFT JOIN parcels t ON t.id = p.twin AND t.weight < 900
  WHERE p.id BETWEEN :first AND :first + 499;

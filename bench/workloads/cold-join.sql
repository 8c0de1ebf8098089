-- title: nested loop to 500 scattered rows
-- setup: data/parcels.sql
-- milliseconds: 10
-- set: enable_hashjoin=off enable_mergejoin=off enable_seqscan=off enable_bitmapscan=off
\set first random(1, 40000 * :scale - 499)
SELECT p.id, t.weight FROM parcels p JOIN parcels t ON t.id = p.twin
  WHERE p.id BETWEEN :first AND :first + 499;

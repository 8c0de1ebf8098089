-- title: backward index scan of 1,000 scattered rows
-- setup: data/parcels.sql
-- milliseconds: 10
-- set: enable_seqscan=off enable_bitmapscan=off
\set first random(0, 400 * :scale - 10)
SELECT id, weight FROM parcels WHERE customer BETWEEN :first AND :first + 9 ORDER BY customer DESC;

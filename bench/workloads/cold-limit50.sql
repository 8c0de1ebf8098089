-- title: the first 50 of a key's 100 scattered rows
-- setup: data/parcels.sql
-- milliseconds: 0.5
-- set: enable_seqscan=off enable_bitmapscan=off
\set customer random(0, 400 * :scale - 1)
SELECT id, weight FROM parcels WHERE customer = :customer ORDER BY twin LIMIT 50;

-- title: EXISTS, which the first of a key's 100 scattered rows satisfies
-- setup: data/parcels.sql
-- set: enable_seqscan=off enable_bitmapscan=off
\set customer random(0, 400 * :scale - 1)
SELECT EXISTS (SELECT FROM parcels WHERE customer = :customer AND weight >= 0);

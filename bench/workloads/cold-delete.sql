-- title: DELETE of 1,000 scattered rows by an index scan, rolled back so that the rows last
-- setup: data/parcels.sql
-- writes: yes
-- milliseconds: 12
-- set: enable_seqscan=off enable_bitmapscan=off
-- Each client has customers of its own, so none waits for another's rows.
\set first 10 * (:client_id + :clients * random(0, greatest(0, 40 * :scale / :clients - 1)))
BEGIN;
DELETE FROM parcels WHERE customer BETWEEN :first AND :first + 9;
ROLLBACK;

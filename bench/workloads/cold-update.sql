-- title: UPDATE of 1,000 scattered rows by an index scan
-- setup: data/parcels.sql
-- writes: yes
-- milliseconds: 12
-- set: enable_seqscan=off enable_bitmapscan=off
-- Each client has customers of its own, so none waits for another's rows.
\set first 10 * (:client_id + :clients * random(0, greatest(0, 40 * :scale / :clients - 1)))
UPDATE parcels SET weight = weight + 1 WHERE customer BETWEEN :first AND :first + 9;

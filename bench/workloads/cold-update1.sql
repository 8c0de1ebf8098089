-- title: one-key UPDATE, which dirties one page
-- setup: data/parcels.sql
-- writes: yes
\set id random(1, 40000 * :scale)
UPDATE parcels SET weight = weight + 1 WHERE id = :id;

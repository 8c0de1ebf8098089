-- title: the query of cold-range, with the plan that the planner likes best
-- setup: data/parcels.sql
-- milliseconds: 3
\set first random(0, 400 * :scale - 10)
SELECT id, weight FROM parcels WHERE customer BETWEEN :first AND :first + 9 ORDER BY customer;

-- title: sequential scan of all items, with a filter that one row in 1,000 passes
-- setup: data/items.sql
-- milliseconds: 90
\set amount random(0, 999)
SELECT count(*) FROM items WHERE amount = :amount;

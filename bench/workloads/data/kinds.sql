-- 100 rows, with one page each for the table and its index
CREATE TABLE kinds (id int PRIMARY KEY, weight int);
INSERT INTO kinds SELECT g, g FROM generate_series(1, 100) g;

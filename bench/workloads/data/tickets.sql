-- megabytes: 5
-- For each unit of scale, 20,000 tickets. They enter a covering index in random order, so that
-- splits scatter its leaves over the file.
SELECT setseed(0);
CREATE TABLE tickets (number int, price int, holder text);
CREATE INDEX ON tickets (number) INCLUDE (price, holder);
INSERT INTO tickets
  SELECT number, number % 1000, repeat('.', 79)
    FROM generate_series(0, 20000 * :scale - 1) number ORDER BY random();

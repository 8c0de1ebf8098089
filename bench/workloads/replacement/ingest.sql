-- title: insert 200 readings of random series into a table that is indexed on series and time
-- writes: yes
-- setup: ../data/readings.sql
INSERT INTO readings (series, value)
  SELECT floor(random() * 10000 * :scale), random() FROM generate_series(1, 200);

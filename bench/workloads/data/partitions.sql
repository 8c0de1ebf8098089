CREATE TABLE partitioned (key int, other int, value int) PARTITION BY HASH (key);
SELECT format('CREATE TABLE partition%s PARTITION OF partitioned FOR VALUES WITH (MODULUS 200, REMAINDER %s)', n, n) FROM generate_series(0, 199) n \gexec
INSERT INTO partitioned SELECT g, g, g FROM generate_series(1, 20000) g;
CREATE INDEX ON partitioned (other);

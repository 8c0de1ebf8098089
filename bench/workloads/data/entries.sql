CREATE TABLE entries (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, value int);
INSERT INTO entries (value) SELECT generate_series(1, 200000);

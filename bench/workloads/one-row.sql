-- title: all clients update one row
-- setup: data/kinds.sql
-- writes: yes
-- clients: 4
-- milliseconds: 0.1
UPDATE kinds SET weight = weight + 1 WHERE id = 1;

-- title: all clients insert at the right edge of one index
-- setup: data/entries.sql
-- writes: yes
-- clients: 4
-- milliseconds: 0.1
INSERT INTO entries (value) VALUES (1);

"""The tables. Each is larger than any pool, or soon becomes so."""

ACCOUNTS = 10000
OPENING_BALANCE = 1000
TOTAL = ACCOUNTS * OPENING_BALANCE
PAGES = 1024  # as many as the largest pool that has to be pinned whole

# A row's padding follows from its id, so a reader can tell whose row it got.
PAD = "repeat(md5(id::text), 12)"

SQL = f"""
CREATE EXTENSION amcheck;
CREATE EXTENSION pg_buffercache;
CREATE EXTENSION bufscale;
CREATE EXTENSION injection_points;
CREATE EXTENSION test_bufscale;

-- A change of tag moves a row to a new index entry; a change of balance alone does not.
CREATE TABLE accounts (id int PRIMARY KEY, balance bigint, tag int, pad text)
    WITH (fillfactor = 85);
INSERT INTO accounts
    SELECT id, {OPENING_BALANCE}, id, {PAD} FROM generate_series(1, {ACCOUNTS}) id;
CREATE INDEX ON accounts (tag);

CREATE TABLE ledger (id bigint PRIMARY KEY, payer int, payee int, amount int, pad text);

-- One wide row, whose old versions are pruned after every few updates.
CREATE TABLE counter (value bigint, pad text);
INSERT INTO counter VALUES (0, repeat('x', 1900));

-- Never changes. Page n holds the row n and no other.
CREATE TABLE pages (id int PRIMARY KEY, pad text) WITH (fillfactor = 10);
INSERT INTO pages SELECT id, repeat({PAD}, 2) FROM generate_series(0, {PAGES - 1}) id;

VACUUM (ANALYZE, FREEZE);
"""

"""What clients do. Each operation checks its results, and counts what succeeded."""

from __future__ import annotations

import json
import random
import struct
import time

from bufscale.cli import Failure
from database import Connection

from . import checks
from .load import Client, Operation
from .schema import ACCOUNTS, PAD, PAGES, TOTAL

RELOADABLE = ("SELECT name, vartype, setting, min_val, max_val, boot_val, "
              "array_to_json(enumvals) FROM pg_settings "
              "WHERE name LIKE 'bufscale.%' AND context NOT IN ('internal', 'postmaster') "
              "AND name NOT IN ('bufscale.pool_size', "  # which resize() changes
              "'bufscale.debug_hot_pages')")  # which the plan decides

_PAGE_BYTES = 8192
_LIST_HEADER = "=24xI"  # up to its number of pages; see page_list.c


def _expect(db: Connection, sql: str, *wanted: object) -> None:
    rows = db.query(sql)
    if rows != [[str(value) for value in wanted]]:
        raise Failure(f"wrong result: {rows} instead of {list(wanted)} from {sql}")


def _only(scan: str) -> str:
    """Settings that leave the planner one kind of scan, until the end of the query string."""
    return "".join(f"SET LOCAL enable_{kind} = {kind == scan}; "
                   for kind in ("seqscan", "indexscan", "bitmapscan"))


def transfer(client: Client) -> None:
    rng, load = client.rng, client.load
    payer, payee = sorted(rng.sample(range(1, ACCOUNTS + 1), 2))  # in lock order
    entry, amount = next(load.ledger_ids), rng.randint(1, 99) * rng.choice((-1, 1))
    client.db.query(f"""BEGIN;
        UPDATE accounts SET balance = balance - ({amount}) WHERE id = {payer};
        UPDATE accounts SET balance = balance + ({amount}), tag = {rng.randrange(ACCOUNTS)}
            WHERE id = {payee};
        INSERT INTO ledger SELECT id, {payer}, {payee}, {amount}, {PAD}
            FROM (VALUES ({entry})) entry (id)""")
    if rng.random() < 0.05:
        client.db.query("ROLLBACK")
        client.did("rollback")
        return
    load.in_doubt.add(entry)
    client.db.query("COMMIT")
    load.acknowledged.add(entry)
    load.in_doubt.remove(entry)
    client.did("transfer")


def raise_counter(client: Client) -> None:
    """In bursts, so that a stalled reader misses enough updates for the page to be pruned."""
    burst = "BEGIN; UPDATE counter SET value = value + 1 RETURNING value; COMMIT;" * 6
    for _ in range(10):
        client.load.counter = int(client.db.query(burst)[-1][0])
        time.sleep(0.02)
    client.did("raise counter")


def stalled_snapshot(client: Client) -> None:
    """A snapshot that is wrongly reused finds the counter too low, or its row pruned away."""
    for _ in range(2):
        _expect(client.db, f"""BEGIN; DO 'BEGIN PERFORM test_bufscale_stall_snapshots(2); END';
            COMMIT; BEGIN ISOLATION LEVEL REPEATABLE READ;
            SELECT count(*), bool_and(value >= {client.load.counter}) FROM counter; COMMIT""",
                1, "t")
    client.did("stalled snapshot")


def index_scan(client: Client) -> None:
    ids = client.rng.sample(range(1, ACCOUNTS + 1), 30)
    _expect(client.db, f"""{_only("indexscan")}
        SELECT count(*), sum(id) FROM unnest(ARRAY{ids}) wanted,
            LATERAL (SELECT id FROM accounts WHERE id = wanted AND pad = {PAD} OFFSET 0) found""",
            len(ids), sum(ids))
    client.did("index scan")


def bitmap_scan(client: Client) -> None:
    # Few starting points, so that clients miss the same pages at the same time.
    first = client.rng.randrange(0, PAGES, PAGES // 4)
    ids = range(first, first + 100)
    _expect(client.db, f"""{_only("bitmapscan")}
        SELECT count(*), sum(id) FROM pages
        WHERE id BETWEEN {ids[0]} AND {ids[-1]} AND ctid = format('(%s,1)', id)::tid""",
            len(ids), sum(ids))
    client.did("bitmap scan")


def range_scan(client: Client) -> None:
    """Long enough to fetch rows ahead, from pages that others evict, prune and fill meanwhile."""
    length = client.rng.randint(2, 300)
    first = client.rng.randint(1, ACCOUNTS - length + 1)
    ids = range(first, first + length)[::client.rng.choice((1, -1))]
    _expect(client.db, f"""{_only("indexscan")}
        SELECT string_agg(id::text, ' ') FROM (
            SELECT id FROM accounts WHERE id >= {first} AND id < {first + length} AND pad = {PAD}
            ORDER BY id {"ASC" if ids.step > 0 else "DESC"}) found""", " ".join(map(str, ids)))
    client.did("range scan")


def scattered_scan(client: Client) -> None:
    """Transfers scatter the tags over the table. Two kinds of scan must find the same rows."""
    first = client.rng.randrange(ACCOUNTS)
    query = f"""SELECT count(*), sum(id), sum(balance) FROM accounts
        WHERE tag BETWEEN {first} AND {first + 100};"""
    by_index, by_bitmap = client.db.query(f"""BEGIN ISOLATION LEVEL REPEATABLE READ;
        {_only("indexscan")} {query} {_only("bitmapscan")} {query} COMMIT""")
    if by_index != by_bitmap:
        raise Failure(f"wrong result: {by_index} by index but {by_bitmap} by bitmap from {query}")
    client.did("scattered scan")


def sequential_scan(client: Client) -> None:
    _expect(client.db, _only("seqscan") + "SELECT count(*), sum(balance) FROM accounts",
            ACCOUNTS, TOTAL)
    client.did("sequential scan")


def parallel_query(client: Client) -> None:
    # EXPLAIN tells both whether workers took part and, by the row count, whether they were right.
    plan = json.loads(client.db.value(f"""{_only("seqscan")}
        SET LOCAL max_parallel_workers_per_gather = 2; SET LOCAL parallel_setup_cost = 0;
        SET LOCAL min_parallel_table_scan_size = 0;
        EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON)
            SELECT FROM accounts HAVING count(*) = {ACCOUNTS} AND sum(balance) = {TOTAL}"""))
    top = plan[0]["Plan"]
    if top["Actual Rows"] != 1:
        raise Failure("a parallel scan of accounts found a wrong count or total")
    if top["Plans"][0].get("Workers Launched"):
        client.did("parallel query")


def cursor(client: Client) -> None:
    """Hold pins on two pages while the rest of the pool turns over, then read them again."""
    account, page = client.rng.randint(1, ACCOUNTS - 1), client.rng.randrange(PAGES)
    found = client.db.query(f"""BEGIN; {_only("indexscan")}
        DECLARE a CURSOR FOR
            SELECT id, pad = {PAD} FROM accounts WHERE id >= {account} ORDER BY id;
        DECLARE p SCROLL CURSOR FOR
            SELECT id, pad = repeat({PAD}, 2) FROM pages WHERE ctid = '({page},1)';
        FETCH a; FETCH p""")
    time.sleep(client.rng.uniform(0, 0.1))
    found += client.db.query("FETCH a; FETCH RELATIVE 0 FROM p; COMMIT")
    wanted = [[str(number), "t"] for number in (account, page, account + 1, page)]
    if found != wanted:
        raise Failure(f"wrong result: {found} instead of {wanted} from two cursors")
    client.did("cursor")


def hoard(client: Client) -> None:
    """Pin most of the pool for a moment, so that others search all of it, and some in vain."""
    free = client.db.value("BEGIN; SELECT active_buffers - buffers_pinned "
                           "FROM bufscale_pool, pg_buffercache_summary()")
    checks.pin_pages(client.db, max(0, min(int(free), PAGES) - client.rng.randrange(10)))
    time.sleep(0.02)
    client.db.query("COMMIT")
    client.did("hoard pins")


def _copy(client: Client, db: Connection, table: str) -> None:
    """Fill an empty table, and read it back."""
    ids = range(client.rng.randint(1, 1500))
    db.query(f"COPY {table} FROM STDIN", "".join(f"{id}\t{id:0300}\n" for id in ids).encode())
    _expect(db, f"SELECT count(*), sum(id) FROM {table} WHERE pad = lpad(id::text, 300, '0')",
            len(ids), sum(ids))
    client.did("copy")


def _check_gone(db: Connection, files: list[list[str]]) -> None:
    """No buffer is left of these files, which our transaction has dropped."""
    _expect(db, f"""SELECT count(*) FROM pg_buffercache
        WHERE relfilenode IN ({", ".join(file for [file] in files)}) AND reldatabase =
            (SELECT oid FROM pg_database WHERE datname = current_database())""", 0)


def _replace_files(db: Connection, pattern: str, statement: str) -> None:
    """Run a statement that does away with the files of the relations whose names match."""
    files = db.query(f"SELECT relfilenode FROM pg_class WHERE relname ~ '{pattern}'")
    db.query(statement)
    _check_gone(db, files)


def scratch_table(client: Client) -> None:
    db, table = client.db, f"scratch_{client.number}"
    db.query(f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} (id int PRIMARY KEY, pad text)")
    client.did("create table")
    with_index = f"^{table}(_pkey)?$"
    _copy(client, db, table)
    if client.rng.random() < 0.5:
        _replace_files(db, with_index, f"TRUNCATE {table}")
        client.did("truncate table")
    else:
        # This keeps the file, so a stale buffer of its lost end would come back to life.
        db.query(f"DELETE FROM {table}")
        db.query(f"VACUUM {table}")
        client.did("vacuum")
    _copy(client, db, table)
    if client.rng.random() < 0.8:  # the others stay, for the checks after the round
        _replace_files(db, with_index, f"DROP TABLE {table}")
        client.did("drop table")


def _fresh_table(client: Client, table: str, rows: int) -> None:
    client.db.query(f"""DROP TABLE IF EXISTS {table};
        CREATE TABLE {table} AS SELECT id, {PAD} AS pad FROM generate_series(1, {rows}) id""")


def _expect_rows(client: Client, table: str, rows: int) -> None:
    _expect(client.db, f"SELECT count(*), max(id) FROM {table} WHERE pad = {PAD}", rows, rows)


def rewrite(client: Client) -> None:
    rows = client.rng.randint(1, 500)
    _fresh_table(client, "rewritten", rows)
    _replace_files(client.db, "^rewritten$", client.rng.choice((
        "VACUUM FULL rewritten", "ALTER TABLE rewritten ALTER id TYPE bigint")))
    _expect_rows(client, "rewritten", rows)
    client.did("rewrite table")


def cut_tail(client: Client) -> None:
    """Counted only if VACUUM did shorten the file, which another's pin or lock prevents."""
    db, kept = client.db, client.rng.randint(1, 200)
    _fresh_table(client, "shortened", kept)
    # Unlike deleted rows, aborted ones are dead to everybody at once.
    db.query(f"BEGIN; INSERT INTO shortened SELECT -id, {PAD} FROM generate_series(1, 300) id; "
             "ROLLBACK")
    size = "SELECT pg_relation_size('shortened') / current_setting('block_size')::int"
    before = int(db.value(size))
    db.query("VACUUM shortened")
    after = int(db.value(size))  # before the look at the pool, as autovacuum may cut some more
    _expect(db, f"""SELECT count(*) FROM pg_buffercache
        WHERE relfilenode = pg_relation_filenode('shortened') AND relforknumber = 0
            AND reldatabase = (SELECT oid FROM pg_database WHERE datname = current_database())
            AND relblocknumber >= {after}""", 0)
    _expect_rows(client, "shortened", kept)
    if after < before:
        client.did("vacuum truncation")


def aborted_create(client: Client) -> None:
    db, table = client.db, f"aborted_{client.number}"
    db.query("BEGIN")
    _fresh_table(client, table, client.rng.randint(1, 500))
    if client.rng.random() < 0.5:  # in place, since the table is new
        db.query(f"TRUNCATE {table}; INSERT INTO {table} SELECT id, {PAD} FROM (SELECT 1 id) one")
        _expect_rows(client, table, 1)
    _replace_files(db, f"^{table}$", "ROLLBACK")
    client.did("aborted create")


def many_tables(client: Client) -> None:
    """On both sides of the counts at which the buffer manager changes its way of searching."""
    names = [f"many_{number}" for number in range(client.rng.randint(10, 30))]
    client.db.query("".join(f"CREATE TABLE IF NOT EXISTS {name} (id int);" for name in names))
    client.db.query("".join(f"INSERT INTO {name} VALUES (1);" for name in names))
    _replace_files(client.db, f"^({'|'.join(names)})$", f"DROP TABLE {', '.join(names)}")
    client.did("drop many tables")


def scratch_database(client: Client) -> None:
    db = client.db
    db.query("DROP DATABASE IF EXISTS scratch")
    db.query("CREATE DATABASE scratch TEMPLATE template0 STRATEGY "
             + client.rng.choice(("wal_log", "file_copy")))
    client.did("create database")
    with Connection(client.load.cluster, "scratch") as inside:
        inside.query("CREATE TABLE scratch (id int PRIMARY KEY, pad text)")
        _copy(client, inside, "scratch")
    db.query("DROP DATABASE scratch")
    client.did("drop database")


def vacuum(client: Client) -> None:
    # FREEZE waits for other sessions' pins to go.
    options = client.rng.choice(("FREEZE", "ANALYZE", "BUFFER_USAGE_LIMIT 0"))
    client.db.query(f"VACUUM ({options}) {client.rng.choice(('accounts', 'ledger'))}")
    client.did("vacuum")


def checkpoint(client: Client) -> None:
    client.db.query("CHECKPOINT")
    client.did("checkpoint")


def poll(client: Client) -> None:
    _expect(client.db, """SELECT count(*) = (SELECT setting::int FROM pg_settings
                                             WHERE name = 'shared_buffers'),
                                 max(usagecount) <= 5 IS NOT FALSE FROM pg_buffercache""", "t", "t")
    client.db.query("SELECT * FROM pg_buffercache_summary(), pg_buffercache_usage_counts()")
    client.did("poll pg_buffercache")
    client.db.query("TABLE bufscale_partitions; TABLE bufscale_freelists; TABLE bufscale_stats")
    client.did("poll bufscale views")


def evict(client: Client) -> None:
    client.db.query(client.rng.choice((
        "SELECT pg_buffercache_evict(bufferid) FROM pg_buffercache WHERE bufferid % 7 = "
        f"{client.rng.randrange(7)}",
        "SELECT pg_buffercache_evict_relation('accounts')",
        "SELECT pg_buffercache_evict_all()")))
    client.did("evict")


def check_structures(client: Client) -> None:
    checks.structures(client.db)
    client.did("check structures")


def cancel(client: Client) -> None:
    """Counted by the victim, as an expected error."""
    client.db.query("""SELECT pg_cancel_backend(pid) FROM (
        SELECT pid FROM pg_stat_get_activity(NULL)
        WHERE application_name = 'torture' AND backend_type = 'client backend'
            AND state = 'active' AND pid <> pg_backend_pid()
        ORDER BY random() LIMIT 1) victim""")


def _table_list(rng: random.Random) -> str:
    """Tables that last, tables that come and go, and tables that never exist."""
    names = ["accounts", "public.ledger", "pages", "rewritten", "shortened", "many_0",
             f"scratch_{rng.randrange(2)}", f"scratch_{rng.randrange(2, 16)}",
             "no_such_table", "no_such_schema.accounts"]
    return ", ".join(rng.sample(names, rng.randint(1, 5)))


def flip_settings(client: Client) -> None:
    """Counted from the log, where the server says what changed."""
    for name, kind, current, least, most, default, labels in client.db.query(RELOADABLE):
        if kind == "string":  # bufscale.keep_relations is the only one
            values = [default, *(_table_list(client.rng) for _ in range(3))]
        elif kind == "integer":
            values = [least, default, most, str(client.rng.randint(int(least), int(most)))]
        else:
            values = {"bool": ["on", "off"], "enum": json.loads(labels or "[]"),
                      "real": [least, default, most]}[kind]
        value = client.rng.choice([value for value in values if value != current] or values)
        if client.rng.random() < 0.5:  # or the switches would only ever flip together
            value = default
        client.db.query(f"ALTER SYSTEM SET {name} = '{value}'")
    client.db.query("SELECT pg_reload_conf()")


def resize(client: Client) -> None:
    """Ask for another size, whether or not the last one has been reached."""
    sizes = client.load.sizes
    size = client.rng.choice((0, sizes[0], client.rng.choice(sizes), client.rng.choice(sizes)))
    state = client.db.value("SELECT state FROM bufscale_pool")
    client.db.query(f"ALTER SYSTEM SET bufscale.pool_size = {size}")
    client.db.query("SELECT pg_reload_conf()")
    client.did("resize" if state == "steady" else "overtake a resize")
    time.sleep(client.rng.uniform(0, 0.4))


def warm(client: Client) -> None:
    """With a list from any earlier moment, whose files may since have been cut short or dropped."""
    lists = client.load.page_lists
    lists.append(client.db.value("SELECT encode(bufscale_page_list(), 'hex')"))
    chosen = client.rng.choice(lists)
    listed = struct.unpack_from(_LIST_HEADER, bytes.fromhex(chosen))[0]
    warmed = int(client.db.value(f"SELECT bufscale_warm(decode('{chosen}', 'hex'))"))
    if not 0 <= warmed <= listed:
        raise Failure(f"wrong result: {warmed} pages were warmed of a list of {listed}")
    client.did("warm" if warmed == listed else "warm dropped files")


def end_memory_limit(db: Connection) -> None:
    """Detaching is an error unless there is a limit, and a crash may have ended that."""
    db.query(f"SELECT test_bufscale_fake_memory({2**40}, 0); "
             "SELECT injection_points_detach('buffer-guard-limit')")


def limit_memory(client: Client) -> None:
    """From limits that hold not even the smallest pool to those that leave room to spare."""
    rng, pool = client.rng, client.load.sizes[-1] * _PAGE_BYTES
    if rng.random() < 0.2:
        end_memory_limit(client.db)
    else:
        shared = int(client.db.value("SELECT sum(allocated_size) FROM pg_shmem_allocations"))
        limit = rng.choice((shared + rng.randint(-pool, pool), 2 * shared))
        others = max(0, limit - rng.randint(0, 2 * pool))
        client.db.query(f"SELECT test_bufscale_fake_memory({limit}, {rng.choice((0, others))})")
    client.did("limit memory")
    time.sleep(rng.uniform(0, 0.4))


_READS = (
    Operation("index scan", index_scan, 16),
    Operation("bitmap scan", bitmap_scan, 6),
    Operation("range scan", range_scan, 3),
    Operation("scattered scan", scattered_scan, 2),
    Operation("sequential scan", sequential_scan, 2),
    Operation("cursor", cursor, 4),
    Operation("stalled snapshot", stalled_snapshot, 4, alone=True),
    Operation("poll", poll, 1),
    Operation("evict", evict, 2),
    Operation("warm", warm, 2),
    Operation("check structures", check_structures, 1, alone=True),
    Operation("flip settings", flip_settings, 1, alone=True),
)
ON_STANDBY = _READS
ON_PRIMARY = _READS + (
    Operation("transfer", transfer, 60),
    Operation("raise counter", raise_counter, 4, alone=True),
    Operation("parallel query", parallel_query, 1),
    Operation("scratch table", scratch_table, 2),
    Operation("rewrite", rewrite, 1, alone=True),
    Operation("cut tail", cut_tail, 1, alone=True),
    Operation("aborted create", aborted_create, 1),
    Operation("many tables", many_tables, 1, alone=True),
    Operation("scratch database", scratch_database, 1, alone=True),
    Operation("vacuum", vacuum, 1, alone=True),
    Operation("checkpoint", checkpoint, 1, alone=True),
    Operation("cancel", cancel, 1),
)
RESIZE = Operation("resize", resize, 20, alone=True)
LIMIT_MEMORY = Operation("limit memory", limit_memory, 20, alone=True)
HOARD = Operation("hoard", hoard, 1, alone=True)  # only where exhaustion is expected

# What the operations count. Each must have happened by the end of a run.
STANDBY_KINDS = ("index scan", "bitmap scan", "range scan", "scattered scan", "sequential scan",
                 "cursor", "poll pg_buffercache", "poll bufscale views", "evict",
                 "check structures", "resize", "overtake a resize", "warm", "warm dropped files",
                 "limit memory", "stalled snapshot")
PRIMARY_KINDS = ("transfer", "rollback", *STANDBY_KINDS, "parallel query", "copy", "vacuum",
                 "checkpoint", "create table", "truncate table", "drop table", "create database",
                 "drop database", "hoard pins", "rewrite table", "vacuum truncation",
                 "aborted create", "drop many tables", "raise counter")

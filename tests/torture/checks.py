"""What must hold after a round. structures() and pin_pages() also serve during it."""

from __future__ import annotations

import time
from typing import AbstractSet

from bufscale import process
from bufscale.cli import Failure
from bufscale.cluster import Cluster
from database import Connection, ServerError

from . import errors
from .schema import ACCOUNTS, OPENING_BALANCE, PAD, TOTAL


def structures(db: Connection) -> None:
    """The lookup table, descriptors, fingerprints, freelists and registry agree."""
    problems = [problem for [problem] in db.query("SELECT * FROM test_bufscale_check()")]
    if problems:
        raise Failure("test_bufscale_check() found:\n" + "\n".join(problems[:20]))


def pin_pages(db: Connection, count: int) -> None:
    """Pin so many pages until the end of the transaction."""
    declare = "".join(f"DECLARE c{page} CURSOR FOR SELECT id FROM pages WHERE ctid = '({page},1)';"
                      for page in range(count))  # all planned first, while catalogs can be read
    rows = db.query(declare + "".join(f"FETCH c{page};" for page in range(count)))
    if rows != [[str(page)] for page in range(count)]:
        raise Failure(f"cursors on the first {count} pages found the rows {rows}")


def whole_pool_usable(db: Connection, buffers: int) -> None:
    """One session can pin as many pages as there are buffers: none is leaked or out of reach."""
    db.query("SET log_min_messages = fatal")
    for _ in range(40):  # the background writer and the checkpointer hold a pin now and then
        try:
            pin_pages(db, buffers)
            break
        except ServerError as error:
            if not errors.name_of(str(error), [errors.EXHAUSTED]):
                raise
            time.sleep(0.5)
    else:
        pinned = db.query("SELECT * FROM pg_buffercache WHERE pinning_backends > 0")
        raise Failure(f"one session cannot pin all {buffers} buffers. Pinned by others: {pinned}")
    db.query("RESET log_min_messages")


def commits(db: Connection, acknowledged: AbstractSet[int], in_doubt: AbstractSet[int]) -> None:
    """The ledger has every acknowledged transfer, and none that was never committed."""
    stored = {int(entry) for [entry] in db.query(f"SELECT id FROM ledger WHERE pad = {PAD}")}
    for entries, problem in ((acknowledged - stored, "acknowledged transfers are lost"),
                             (stored - acknowledged - in_doubt, "aborted transfers are visible")):
        if entries:
            raise Failure(f"{len(entries)} {problem}, such as {sorted(entries)[:10]}")


def balances(db: Connection) -> None:
    """The total is kept, and each account holds what the ledger says."""
    totals = db.query("SELECT count(*), sum(balance) FROM accounts")
    if totals != [[str(ACCOUNTS), str(TOTAL)]]:
        raise Failure(f"the accounts' count and total are {totals}, not {ACCOUNTS} and {TOTAL}")
    wrong = db.query(f"""
        SELECT id FROM accounts LEFT JOIN (
            SELECT account AS id, sum(change) AS net
            FROM ledger, LATERAL (VALUES (payer, -amount), (payee, amount)) side (account, change)
            GROUP BY account) nets USING (id)
        WHERE balance <> {OPENING_BALANCE} + coalesce(net, 0) OR pad <> {PAD}""")
    if wrong:
        raise Failure(f"{len(wrong)} accounts disagree with the ledger, such as {wrong[:10]}")


def contents(db: Connection) -> dict[str, str]:
    """A digest of each of our tables and of some catalogs, with the place of every row."""
    tables = db.query("""SELECT oid::regclass FROM pg_class
                         WHERE relkind = 'r' AND (relnamespace = 'public'::regnamespace
                            OR relname IN ('pg_database', 'pg_attribute', 'pg_depend'))""")
    return {table: db.value(f"""SELECT count(*) || ' rows, digest '
                                    || coalesce(sum(hashtextextended(ctid || t::text, 0)), 0)
                                FROM {table} t""") for [table] in tables}


def same_contents(primary: dict[str, str], standby: dict[str, str]) -> None:
    differences = [f"{table}: {primary.get(table)} on the primary, {standby.get(table)} here"
                   for table in sorted({*primary, *standby})
                   if primary.get(table) != standby.get(table)]
    if differences:
        raise Failure("the standby differs:\n" + "\n".join(differences))


def amcheck(cluster: Cluster) -> None:
    process.run([cluster.install.program("pg_amcheck"), "--heapallindexed", "postgres"],
                env=cluster.env)


def checksums(cluster: Cluster) -> None:
    """The server must be stopped."""
    process.run([cluster.install.program("pg_checksums"), "--check", cluster.datadir],
                as_server=True)

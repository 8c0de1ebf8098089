"""The SQL. Loops run inside the server, so that no round trip dilutes a difference."""

from __future__ import annotations

from typing import Sequence

WARM_UP = 10  # cycles before those that count
_ENOUGH_CYCLES, _ENOUGH_TIME = 20, "0.5 s"


def _cycle(columns: str) -> list[str]:
    return [f"CREATE TABLE brief ({columns})", "INSERT INTO brief VALUES (1)", "DROP TABLE brief"]


# Each statement is a transaction.
_STATEMENTS = {"drop": _cycle("id int"),
               "truncate": ["INSERT INTO lasting VALUES (1)", "TRUNCATE lasting"],
               "replay": _cycle("id int"),
               "replay-toast": _cycle("id int, note text")}


def _committed(statements: Sequence[str]) -> str:
    return "".join(f"{statement}; COMMIT; " for statement in statements)


def _for_each_table(tables: int, statement: str) -> str:
    return (f"DO $$ BEGIN FOR i IN 1..{tables} LOOP EXECUTE format('{statement}', 'many_' || i); "
            "IF i % 100 = 0 THEN COMMIT; END IF; END LOOP; END $$;")


def schema(tables: int) -> str:
    return ("CREATE EXTENSION pg_prewarm; CREATE EXTENSION pg_buffercache; "
            "CREATE TABLE filler (); CREATE TABLE lasting (id int); "
            f"{_for_each_table(tables, 'CREATE TABLE %I (id int)')} VACUUM ANALYZE;")


def row_in_each(tables: int) -> str:
    return _for_each_table(tables, "INSERT INTO %I VALUES (1)")


def timed(statements: Sequence[str], times: int, hurry: bool = False) -> str:
    """One line, whose answer is the milliseconds of each repetition.

    In a hurry, slow repetitions end early, once there are enough for a median.
    """
    leave = (f"EXIT WHEN i >= {WARM_UP + _ENOUGH_CYCLES} AND clock_timestamp() > "
             f"statement_timestamp() + '{_ENOUGH_TIME}'; " if hurry else "")
    return ("DO $$ DECLARE began timestamptz; ms float8[]; BEGIN "
            f"FOR i IN 1..{times} LOOP began := clock_timestamp(); {_committed(statements)}"
            "ms[i] := 1000 * extract(epoch FROM clock_timestamp() - began); "
            f"{leave}END LOOP; "
            "PERFORM set_config('bench.ms', array_to_string(ms, ' '), false); END $$; "
            "SHOW bench.ms;")


def cycles(case: str, times: int, hurry: bool = False) -> str:
    return timed(_STATEMENTS[case], times, hurry)


def drop(names: Sequence[str]) -> str:
    return timed([f"DROP TABLE {', '.join(names)}"], 1)

"""Handing the primary's list of pages to a standby.

A standby has the primary's catalogs. So we look for the extension on the standby, which is near,
and then use the same database on both.
"""

from __future__ import annotations

import contextlib
import re
from typing import Any
from urllib.parse import quote, unquote

from ..cli import Failure, working
from .instance import Instance

_URI = re.compile(r"postgres(ql)?://")
_SECRET = re.compile(r"(password|secret|scram_\w+_key)\s*=|^\w+://[^/@]*:[^/@]*@")
# What we take of the standby's own connection: where it leads, and how it makes sure of that.
_INHERITED = ("host", "hostaddr", "port", "sslmode", "gssencmode", "channel_binding")
_INHERITED_FILES = ("sslrootcert", "sslcrl", "sslcrldir")
_CREDENTIALS = "PGUSER, PGPASSWORD or PGPASSFILE"

_SERVER = """
SELECT (pg_control_system()).system_identifier AS cluster, pg_is_in_recovery() AS standby,
       version() ~ 'bufscale' AS bufscale,
       EXISTS (SELECT FROM pg_settings WHERE name = 'bufscale.warm_start') AS can_warm,
       (SELECT conninfo FROM pg_stat_wal_receiver) AS upstream,
       (SELECT json_agg(datname ORDER BY datname <> 'postgres', datname) FROM pg_database
        WHERE datallowconn AND datconnlimit <> -2) AS databases"""
# Only a member of the extension will do, since anybody might make a function of that name.
_FUNCTION = """
SELECT extversion AS version, p.oid::regproc AS name, p.oid::regprocedure AS signature,
       extnamespace::regnamespace AS schema, quote_ident(current_user) AS role,
       has_schema_privilege(extnamespace, 'USAGE') AS may_enter,
       has_function_privilege(p.oid, 'EXECUTE') AS may_call
FROM pg_extension e LEFT JOIN (pg_depend JOIN pg_proc p ON p.oid = objid AND proname = '{}')
    ON classid = 'pg_proc'::regclass AND refobjid = e.oid AND deptype = 'e'
WHERE extname = 'bufscale'"""
# The list is a parameter, which keeps its megabytes out of the log. If we are interrupted, the
# server notices and stops.
_WARM = r"""
SET client_connection_check_interval = '1s';
SET transaction_timeout = 0;
SELECT has_parameter_privilege('log_parameter_max_length', 'SET') AS may_set \gset
\if :may_set
SET log_parameter_max_length = 0;
\endif
SELECT {function}(decode($1, 'base64')) \bind '{pages}' \g
"""


class _Unreachable(Failure):
    """The primary does not let us in."""


def flaw(conninfo: str) -> str | None:
    """Why a connection string from the user will not do. The answer does not repeat it."""
    if _SECRET.search(conninfo) or _SECRET.search(unquote(conninfo)):
        return ("holds a password, which every user of this machine could see. Put it in "
                "PGPASSWORD, or in a file that PGPASSFILE names")
    if "=" not in conninfo and not _URI.match(conninfo):
        return "takes a connection string, such as 'host=db1 port=5432'"
    return None


def _pair(name: str, value: str) -> str:
    return "{}='{}'".format(name, re.sub(r"['\\]", r"\\\g<0>", value))


def _in_database(conninfo: str, database: str) -> str:
    """Of two values for a keyword, libpq takes the later."""
    if _URI.match(conninfo):
        conninfo = conninfo.rstrip("?&")
        return f"{conninfo}{'&' if '?' in conninfo else '?'}dbname={quote(database, safe='')}"
    return f"{conninfo} {_pair('dbname', database)}"


def _upstream(instance: Instance, server: dict[str, Any]) -> str:
    """The way to the server from which this one streams, with none of its credentials."""
    if not server["standby"]:
        raise Failure("this server is no standby. Run the command on the standby's machine.")
    if not server["upstream"]:
        raise Failure("the standby is not streaming, or this role may not see from where. Name "
                      "the primary with --from.")
    # The view has primary_conninfo in one form, whichever it was given in, and quotes nothing.
    given = dict(re.findall(r"(\w+)=(.*?)(?= \w+=|$)", server["upstream"]))
    pairs = [_pair(name, given[name]) for name in _INHERITED if name in given]
    pairs += [_pair(name, "system" if given[name] == "system" else str(instance.data / given[name]))
              for name in _INHERITED_FILES if name in given]
    return " ".join([*pairs, "target_session_attrs=primary"])


def _require_bufscale(who: str, server: dict[str, Any], otherwise: str) -> None:
    if not server["bufscale"]:
        raise Failure(f"{who} runs stock PostgreSQL, and both servers must run bufscale. "
                      f"{otherwise}")
    if not server["can_warm"]:
        raise Failure(f"{who} runs a bufscale that is too old for this. Update and restart it.")


def _obstacle(function: dict[str, Any], database: str) -> str | None:
    """Why a row of _FUNCTION cannot be called."""
    there = f'in database "{database}" on the primary'
    if not function["name"]:
        return (f"version {function['version']} of the extension is too old. Run `ALTER EXTENSION "
                f"bufscale UPDATE` {there}.")
    grants = [f"`GRANT {what} TO {function['role']}`" for what, held in (
        (f"USAGE ON SCHEMA {function['schema']}", function["may_enter"]),
        (f"EXECUTE ON FUNCTION {function['signature']}", function["may_call"])) if not held]
    if grants:
        return (f"role {function['role']} may not call {function['signature']}. Set PGUSER to a "
                f"superuser, or run {' and '.join(grants)} {there}.")
    return None


def _find(instance: Instance, databases: list[str]) -> tuple[str, str]:
    """A database in which we may call bufscale_warm(), and that function's full name."""
    obstacles, unread = [], []
    for database in databases:
        try:
            rows = instance.query(_FUNCTION.format("bufscale_warm"), database)
        except Failure:
            unread.append(f'"{database}"')
            continue
        for function in rows:
            if not (obstacle := _obstacle(function, database)):
                return database, function["name"]
            obstacles.append(obstacle)
    but = f", unless {' or '.join(unread)} has, to which this role cannot connect" * bool(unread)
    raise Failure(obstacles[0] if obstacles else
                  f"no database has the extension{but}. Run `CREATE EXTENSION bufscale` in any one "
                  "on the primary.")


def _check_primary(instance: Instance, conninfo: str, database: str, cluster: int) -> None:
    try:
        [primary] = instance.query(_SERVER, database, _in_database(conninfo, database))
    except Failure as error:
        raise _Unreachable(f"cannot query the primary: {error}\nIf that is not this standby's "
                           f"primary, name it with --from. If it is, set {_CREDENTIALS}, or check "
                           "its pg_hba.conf.") from None
    if primary["cluster"] != cluster:
        raise Failure("the two servers belong to different clusters. Name this standby's own "
                      "primary with --from.")
    _require_bufscale("the primary", primary, "Make this switchover without warming.")


def warm(instance: Instance, conninfo: str | None) -> int:
    """Return the number of pages that were warmed."""
    try:
        [standby] = instance.query(_SERVER)
    except Failure as error:
        raise Failure(f"cannot query the standby: {error}\nSet {_CREDENTIALS} if need be."
                      ) from None
    conninfo = conninfo or _upstream(instance, standby)
    _require_bufscale("the standby", standby, "Switch it first, or go without warming.")
    try:
        database, function = _find(instance, standby["databases"])
    except Failure:
        # A stock primary could not take the advice to create the extension.
        with contextlib.suppress(_Unreachable):
            _check_primary(instance, conninfo, standby["databases"][0], standby["cluster"])
        raise
    _check_primary(instance, conninfo, database, standby["cluster"])

    conninfo = _in_database(conninfo, database)
    rows = instance.query(_FUNCTION.format("bufscale_page_list"), database, conninfo)
    if not rows:
        raise Failure("the primary has dropped the extension. Run `CREATE EXTENSION bufscale`.")
    if obstacle := _obstacle(rows[0], database):
        raise Failure(obstacle)
    pages = instance.execute(f"SELECT encode({rows[0]['name']}(), 'base64')", database,
                             conninfo).replace("\n", "")
    if not re.fullmatch(r"[A-Za-z0-9+/=]+", pages):  # it goes into a script
        raise Failure("the primary's answer is no list of pages.")
    with working(lambda: "warming"):
        try:
            warmed = int(instance.execute(_WARM.format(function=function, pages=pages), database))
        except Failure as error:
            raise Failure(f"the standby did not finish warming: {error}\nWhat it has read stays "
                          "in the cache, so a second try takes less time.") from None
    if not warmed:
        raise Failure("the standby warmed no page. It has no memory to spare, or debug_io_direct "
                      "bypasses the kernel's cache.")
    return warmed

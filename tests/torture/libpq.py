"""Just enough of libpq, through ctypes. Waits are made in Python, so signals interrupt them."""

from __future__ import annotations

import ctypes
import functools
import select
from ctypes import c_char_p, c_int, c_void_p
from pathlib import Path
from typing import List

from bufscale import process
from bufscale.cli import Failure
from bufscale.cluster import Cluster

Rows = List[List[str]]

_CONNECTION_BAD = 1
_POLLING_FAILED, _POLLING_READING, _POLLING_WRITING, _POLLING_OK = range(4)
_COPY_IN, _FATAL_ERROR = 4, 7
_TRANSACTION_IDLE = 0

_NoticeProcessor = ctypes.CFUNCTYPE(None, c_void_p, c_char_p)
_IGNORE_NOTICE = _NoticeProcessor(lambda *_: None)  # warnings are judged from the server's log

_SIGNATURES: dict[str, tuple[type | None, list[type]]] = {
    "PQconnectStart": (c_void_p, [c_char_p]),
    "PQconnectPoll": (c_int, [c_void_p]),
    "PQsetNoticeProcessor": (c_void_p, [c_void_p, _NoticeProcessor, c_void_p]),
    "PQstatus": (c_int, [c_void_p]),
    "PQtransactionStatus": (c_int, [c_void_p]),
    "PQerrorMessage": (c_char_p, [c_void_p]),
    "PQsocket": (c_int, [c_void_p]),
    "PQbackendPID": (c_int, [c_void_p]),
    "PQsendQuery": (c_int, [c_void_p, c_char_p]),
    "PQisBusy": (c_int, [c_void_p]),
    "PQconsumeInput": (c_int, [c_void_p]),
    "PQgetResult": (c_void_p, [c_void_p]),
    "PQputCopyData": (c_int, [c_void_p, c_char_p, c_int]),
    "PQputCopyEnd": (c_int, [c_void_p, c_char_p]),
    "PQfinish": (None, [c_void_p]),
    "PQresultStatus": (c_int, [c_void_p]),
    "PQresultErrorMessage": (c_char_p, [c_void_p]),
    "PQntuples": (c_int, [c_void_p]),
    "PQnfields": (c_int, [c_void_p]),
    "PQgetvalue": (c_char_p, [c_void_p, c_int, c_int]),
    "PQclear": (None, [c_void_p]),
}


class ServerError(Failure):
    """A statement or a connection failed. `lost` tells that the session is gone."""

    def __init__(self, message: bytes, lost: bool) -> None:
        super().__init__(message.decode(errors="replace").strip())
        self.lost = lost


@functools.lru_cache(maxsize=None)
def load(pg_config: Path) -> ctypes.CDLL:
    """The libpq of an installation."""
    library = ctypes.CDLL(str(Path(process.output([pg_config, "--libdir"])) / "libpq.so.5"))
    for name, (result, arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


class Connection:
    """A session, for one thread at a time."""

    def __init__(self, cluster: Cluster, database: str = "postgres", name: str = "control") -> None:
        self._pq = pq = load(cluster.install.program("pg_config"))
        self._conn = pq.PQconnectStart(
            f"{cluster.conninfo} dbname={database} application_name={name}".encode())
        pq.PQsetNoticeProcessor(self._conn, _IGNORE_NOTICE, None)
        state = _POLLING_FAILED if self._lost() else _POLLING_WRITING
        while state in (_POLLING_READING, _POLLING_WRITING):
            self._wait(select.POLLIN if state == _POLLING_READING else select.POLLOUT)
            state = pq.PQconnectPoll(self._conn)
        if state != _POLLING_OK:
            error = ServerError(pq.PQerrorMessage(self._conn), lost=True)
            self.close()
            raise error
        self.transactions = 0  # query strings that succeeded and left no transaction open
        self.pid: int = pq.PQbackendPID(self._conn)

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._pq.PQfinish(self._conn)
        self._conn = None

    @property
    def in_transaction(self) -> bool:
        return bool(self._pq.PQtransactionStatus(self._conn) != _TRANSACTION_IDLE)

    def query(self, sql: str, copy_data: bytes = b"") -> Rows:
        """Run statements, and return the rows of all of them. NULL comes back as ""."""
        pq, conn = self._pq, self._conn
        if not pq.PQsendQuery(conn, sql.encode()):
            raise ServerError(pq.PQerrorMessage(conn), self._lost())
        rows: Rows = []
        errors = b""
        while result := self._next_result():
            status = pq.PQresultStatus(result)
            if status == _FATAL_ERROR:
                errors += pq.PQresultErrorMessage(result)
            columns = range(pq.PQnfields(result))
            rows += ([pq.PQgetvalue(result, row, column).decode() for column in columns]
                     for row in range(pq.PQntuples(result)))
            pq.PQclear(result)
            if status == _COPY_IN:  # a failure of these calls shows in the next result
                pq.PQputCopyData(conn, copy_data, len(copy_data))
                pq.PQputCopyEnd(conn, None)
            if self._lost():
                raise ServerError(errors + pq.PQerrorMessage(conn), lost=True)
        if errors:
            raise ServerError(errors + b"STATEMENT: " + sql[:200].encode(), self._lost())
        self.transactions += not self.in_transaction
        return rows

    def value(self, sql: str) -> str:
        """The one value that the statements return."""
        [[value]] = self.query(sql)
        return value

    def _next_result(self) -> int | None:
        while self._pq.PQisBusy(self._conn):
            self._wait(select.POLLIN)
            if not self._pq.PQconsumeInput(self._conn):
                break
        result: int | None = self._pq.PQgetResult(self._conn)
        return result

    def _lost(self) -> bool:
        return bool(self._pq.PQstatus(self._conn) == _CONNECTION_BAD)

    def _wait(self, event: int) -> None:
        poller = select.poll()
        poller.register(self._pq.PQsocket(self._conn), event)
        poller.poll()

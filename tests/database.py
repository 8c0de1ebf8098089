"""The tests' lasting connection to a server, through psycopg."""

from __future__ import annotations

import psycopg

from bufscale.cli import Failure
from bufscale.cluster import SUPERUSER, Cluster


class ServerError(Failure):
    """A statement or a connection failed. `lost` tells that the session is gone."""

    def __init__(self, message: str, lost: bool) -> None:
        super().__init__(message.strip())
        self.lost = lost


def _text(result: psycopg.pq.abc.PGresult) -> list[list[str]]:
    columns = range(result.nfields)
    return [[(result.get_value(row, column) or b"").decode() for column in columns]
            for row in range(result.ntuples)]


class Connection:
    """A session, for one thread at a time."""

    def __init__(self, cluster: Cluster, database: str = "postgres", name: str = "control",
                 user: str = SUPERUSER) -> None:
        try:
            self._db = psycopg.connect(cluster.conninfo, dbname=database, user=user,
                                       application_name=name, autocommit=True,
                                       prepare_threshold=None)
        except psycopg.OperationalError as error:
            raise ServerError(str(error), lost=True) from None
        self.transactions = 0  # query strings that succeeded and left no transaction open
        self.pid: int = self._db.info.backend_pid

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    @property
    def in_transaction(self) -> bool:
        return self._db.info.transaction_status != psycopg.pq.TransactionStatus.IDLE

    def send(self, sql: str) -> None:
        """Start statements, and do not wait for them."""
        self._db.pgconn.send_query(sql.encode())

    def query(self, sql: str, copy_data: bytes = b"") -> list[list[str]]:
        """Run statements, and return the rows of all of them as text. NULL comes back as ""."""
        rows: list[list[str]] = []
        try:
            cursor = self._db.cursor()
            if copy_data:
                with cursor.copy(sql) as copy:
                    copy.write(copy_data)
            else:
                cursor.execute(sql)
                rows += _text(cursor.pgresult)
                while cursor.nextset():
                    rows += _text(cursor.pgresult)
        except psycopg.Error as error:
            raise ServerError(f"{error}\nSTATEMENT: {sql[:200]}", self._db.closed) from None
        self.transactions += not self.in_transaction
        return rows

    def value(self, sql: str) -> str:
        """The one value that the statements return."""
        [[value]] = self.query(sql)
        return value

"""A connection that stays open. Under emulation a psql for each query would take seconds."""

from __future__ import annotations

import socket
import struct

from bufscale.cluster import PORT, SUPERUSER, Cluster


class ServerError(Exception):
    pass


def _values(row: bytes) -> tuple:
    values, at = [], 2
    while at < len(row):
        size, = struct.unpack_from("!i", row, at)
        text = row[at + 4:at + 4 + max(size, 0)].decode()
        values.append(None if size < 0 else int(text) if text.isdigit() else text)
        at += 4 + max(size, 0)
    return tuple(values)


class Session:
    def __init__(self, server: Cluster, user: str = SUPERUSER) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._replies = self._socket.makefile("rb")
        try:
            self._socket.connect(f"{server.socket_dir}/.s.PGSQL.{PORT}")
            self._send(b"", b"\0\3\0\0user\0%s\0database\0postgres\0\0" % user.encode())
            self._rows()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._replies.close()
        self._socket.close()

    def send(self, query: str) -> None:
        """Start a query, and do not wait for it."""
        self._send(b"Q", query.encode() + b"\0")

    def rows(self, query: str) -> list[tuple]:
        """Natural numbers come back as int, NULL as None, and all else as str."""
        self.send(query)
        return self._rows()

    def value(self, query: str):
        (value,), = self.rows(query)
        return value

    def _send(self, kind: bytes, body: bytes) -> None:
        self._socket.sendall(kind + struct.pack("!i", len(body) + 4) + body)

    def _rows(self) -> list[tuple]:
        rows, error = [], None
        while header := self._replies.read(5):
            kind, size = struct.unpack("!ci", header)
            body = self._replies.read(size - 4)
            if kind == b"D":
                rows.append(_values(body))
            elif kind == b"E":
                error = next(field[1:] for field in body.split(b"\0") if field[:1] == b"M")
            elif kind == b"K":
                self.pid, = struct.unpack_from("!i", body)
            elif kind == b"Z":
                break
        if error or not header:
            raise ServerError(error.decode() if error else "the connection was lost")
        return rows

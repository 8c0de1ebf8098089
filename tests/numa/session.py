"""A connection that stays open. Under emulation a psql for each query would take seconds."""

from __future__ import annotations

from database import Connection


class Session(Connection):
    def rows(self, query: str) -> list[tuple]:
        """Natural numbers come back as int, NULL and "" as None, and all else as str."""
        return [tuple(int(text) if text.isdigit() else text or None for text in row)
                for row in self.query(query)]

    def value(self, query: str):
        (value,), = self.rows(query)
        return value

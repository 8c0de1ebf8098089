"""What a check reports."""

from typing import NamedTuple


class Finding(NamedTuple):
    problem: bool  # or else a warning, which does not stop a switch
    topic: str
    text: str

    def __str__(self) -> str:
        return f"{'problem' if self.problem else 'warning'}: {self.topic}: {self.text}"

"""The flags that the commands share, and the kinds of value that any flag takes."""

from __future__ import annotations

import argparse
import contextlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, NoReturn, TypeVar

from .machine import PAGES_PER_MB

_Item = TypeVar("_Item")
_NAME = r"[A-Za-z_]\w*(?:\.\w+)*"
# These would lead a server to files or sockets that are not the benchmark's.
_FIXED = re.compile(r"data_directory|(config|hba|ident|external_pid)_file|include.*|port"
                    r"|listen_addresses|unix_socket_directories")
_MOST_MB = 16 << 20


def refuse(text: str, expected: str) -> NoReturn:
    raise argparse.ArgumentTypeError(f"{text[:60]!r} is not {expected}")


@dataclass(frozen=True)
class Whole:
    """A whole number within limits. Like the kinds below, it states them when printed."""

    low: int
    high: int

    def __str__(self) -> str:
        return f"from {self.low} to {self.high}"

    def __call__(self, text: str) -> int:
        # With no leading zero, so that a list does not take 1,000 for 1 and 0.
        if re.fullmatch(r"[1-9][0-9]{0,18}", text.strip()) and self.low <= int(text) <= self.high:
            return int(text)
        refuse(text, f"a whole number {self}")


@dataclass(frozen=True)
class Number:
    low: float
    high: float

    def __str__(self) -> str:
        return f"from {self.low:g} to {self.high:g}"

    def __call__(self, text: str) -> float:
        with contextlib.suppress(ValueError):
            if self.low <= float(text) <= self.high:
                return float(text)
        refuse(text, f"a number {self}")


def _megabytes(text: str) -> float:
    """0 for what is no size."""
    match = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) *([kmgt])i?b?", text.strip().lower())
    return float(match[1]) * 1024.0 ** ("kmgt".index(match[2]) - 1) if match else 0


@dataclass(frozen=True)
class Size:
    """In megabytes."""

    low: int

    def __str__(self) -> str:
        return f"from {self.low}MB to {_MOST_MB >> 20}TB"

    def __call__(self, text: str) -> int:
        if self.low <= _megabytes(text) <= _MOST_MB:
            return int(_megabytes(text))
        refuse(text, f"a size {self}, such as 128MB or 1.5GB")


class Pages(Whole):
    """A number of pages, which may be given as a size."""

    def __call__(self, text: str) -> int:
        with contextlib.suppress(argparse.ArgumentTypeError):
            return super().__call__(str(int(_megabytes(text) * PAGES_PER_MB) or text))
        refuse(text, f"a number of pages {self}, or such a size")


@dataclass(frozen=True)
class OneOf:
    """One of some words, or else a value of the kind `other`."""

    words: tuple[str, ...]
    other: Callable[[str], object] | None = None

    def __str__(self) -> str:
        return ", ".join(self.words) + (f", or {self.other}" if self.other else "")

    def __call__(self, text: str) -> object:
        if text.lower() in self.words:
            return text.lower()
        return self.other(text) if self.other else refuse(text, f"one of {self}")


@dataclass(frozen=True)
class ListOf:
    """Items with commas or spaces between them."""

    item: Callable[[str], Any]

    def __str__(self) -> str:
        return "" if self.item is str else str(self.item)

    def __call__(self, text: str) -> list[Any]:
        text = re.sub(r"(?i)(\d)\s+([kmgt]i?b?)\b", r"\1\2", text.strip())  # 1 GB is one item
        return list(dict.fromkeys(map(self.item, re.split(r"\s*,\s*|\s+", text))))


SCALE, BLOCKS, ROUNDS = Whole(1, 100_000), Whole(1, 1000), Whole(1, 10_000)


def _setting_name(name: str) -> str:
    if name.lower() == "shared_buffers":
        raise argparse.ArgumentTypeError("give shared_buffers as the pool")
    if _FIXED.fullmatch(name.lower()):
        raise argparse.ArgumentTypeError(f"{name} is the benchmark's own to set")
    return name.lower()


def _value(text: str) -> str:
    """With or without the quotes of postgresql.conf, and with its units in any case."""
    text = re.sub(r"^'(.*)'$", r"\1", text.strip())
    size = re.fullmatch(r"(\d+) *([kmgt]b)", text.lower())
    return size[1] + size[2].upper().replace("K", "k") if size else text


def _setting(text: str) -> tuple[str | None, str, str]:
    match = re.fullmatch(rf"(?:(\w+):)?({_NAME}) *=(.*)", text.strip(), re.ASCII)
    if not match:
        refuse(text, "NAME=VALUE or SIDE:NAME=VALUE")
    return match[1], _setting_name(match[2]), _value(match[3])


def variable(text: str) -> tuple[str, str]:
    match = re.fullmatch(r"(?s)(?!\d)(\w+)=(.+)", text)
    return (match[1], match[2]) if match else refuse(text.partition("=")[0], "NAME=VALUE")


def microseconds(text: str) -> int:
    match = re.fullmatch(r"(\d{0,6}\.?\d{1,6}) *([m\xb5\u03bcu])s", text.strip().lower())
    value = round(float(match[1]) * (1000 if match[2] == "m" else 1)) if match else 0
    return value if 10 <= value <= 100_000 else refuse(
        text, "a time from 10us to 100ms, such as 1ms or 700us")


def toggle(text: str) -> tuple[str, list[str]]:
    match = re.fullmatch(rf"({_NAME})(?:=(.*))?", text.strip(), re.ASCII)
    values = [_value(value) for value in (match and match[2] or "off,on").split(",")]
    if not match or not 2 <= len(values) == len(set(values)) <= 16:
        refuse(text, "NAME, or NAME=VALUE,OTHER with up to 16 values")
    return _setting_name(match[1]), values


class Parser(argparse.ArgumentParser):
    """A command's flags, beginning with those that all commands take."""

    def __init__(self, program: str, description: str | None, page: str = "benchmark") -> None:
        super().__init__(prog=program, description=description, allow_abbrev=False,
                         epilog=f"docs/{page}.md explains the method.")
        self.add("--source", Path, "PATH", "a checkout or tarball from which to take 18.x")
        self.add("--baseline", Path, "DIR",
                 "an install prefix, or a source tree to build as it stands (default: stock 18)")
        self.add("--patched", Path, "DIR", "likewise (default: stock 18 with patches/)")
        self.add("--set", _setting, "[SIDE:]NAME=VALUE",
                 "a server setting, for all sides or one; may be repeated", action="append")
        self.add("--out", Path, "DIR", "for the results (default: a new directory in results/)")
        self.add_argument("--dry-run", action="store_true", help="print the plan and stop")

    def add(self, flag: str, kind: Callable[[str], _Item], metavar: str, text: str,
            default: object = None, **more: Any) -> None:
        """Its help states the limits of its kind, and its default."""
        limits = str(kind) if isinstance(kind, (Whole, Number, Size, OneOf, ListOf)) else ""
        notes = "; ".join(filter(None, [limits, f"default: {default}" if default else ""]))
        self.add_argument(flag, type=kind, metavar=metavar, default=default,
                          help=f"{text} [{notes}]" if notes else text, **more)

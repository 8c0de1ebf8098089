"""The flags that the commands share."""

from __future__ import annotations

import argparse
import re
from pathlib import Path

_MIN_POOL_MB = 16


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def megabytes(text: str) -> int:
    match = re.fullmatch(r"(\d{1,9}) *([mgt])b", text.strip().lower())
    if not match or (size := int(match[1]) << 10 * "mgt".index(match[2])) < _MIN_POOL_MB:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a size of {_MIN_POOL_MB}MB or more, such as 2GB")
    return size


def add_scale(flags: argparse.ArgumentParser, default: str) -> None:
    flags.add_argument("--scale", type=count, metavar="N",
                       help=f"pgbench's scale, 15MB each (default: {default})")


def parser(program: str, description: str | None,
           epilog: str = "docs/benchmark.md explains the method.") -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(prog=program, description=description, allow_abbrev=False,
                                    epilog=epilog)
    add = flags.add_argument
    add("--source", type=Path, metavar="PATH",
        help="a PostgreSQL checkout or tarball from which to take 18.x; it is only read")
    add("--baseline", type=Path, metavar="DIR",
        help="an install prefix, or a source tree to build as it stands (default: stock 18)")
    add("--patched", type=Path, metavar="DIR", help="likewise (default: stock 18 with patches/)")
    add("--out", type=Path, metavar="DIR",
        help="where the results go (default: a new directory under results/)")
    return flags

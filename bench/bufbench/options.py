"""The flags that the commands share."""

from __future__ import annotations

import argparse
from pathlib import Path


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def parser(program: str, description: str | None) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(prog=program, description=description, allow_abbrev=False,
                                    epilog="docs/benchmark.md explains the method.")
    add = flags.add_argument
    add("--source", type=Path, metavar="PATH",
        help="a PostgreSQL checkout or tarball from which to take 18.x; it is only read")
    add("--baseline", type=Path, metavar="DIR",
        help="an install prefix, or a source tree to build as it stands (default: stock 18)")
    add("--patched", type=Path, metavar="DIR", help="likewise (default: stock 18 with patches/)")
    add("--out", type=Path, metavar="DIR",
        help="where the results go (default: a new directory under results/)")
    add("--scale", type=count, metavar="N", help="pgbench's scale, 15MB each (default: 100)")
    return flags

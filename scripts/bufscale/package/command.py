"""Make a Debian package of the server and a source archive of bufscale, and print their paths."""

from __future__ import annotations

import argparse
import re
import sys
from pathlib import Path

from .. import build, files, git, packages, paths, source
from ..cli import Failure
from . import archive, deb

_HEADER = "src/include/storage/bufscale.h"


def series_version() -> str:
    """What bufscale_version() returns."""
    header = paths.REPO / _HEADER
    match = re.search(r'^#define\s+BUFSCALE_VERSION\s+"(.*)"', files.read_stamp(header), re.M)
    if not match:
        raise Failure(f"{header} does not define BUFSCALE_VERSION, which names the packages. "
                      "Restore the file with `git restore src`, or `scripts/series export`.")
    if not re.fullmatch(r"\d[A-Za-z0-9.~]*", match[1]):
        raise Failure(f'BUFSCALE_VERSION in {header} is "{match[1]}", which cannot name a package. '
                      'Start with a digit and use letters, digits, "." and "~", as in "1.1~rc1".')
    return match[1]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/package", description=__doc__,
                                     usage="%(prog)s [options] [configure flags]",
                                     allow_abbrev=False)
    parser.add_argument("--only", choices=("deb", "archive"), help="make just this one")
    parser.add_argument("--out", type=Path, metavar="DIR", default=paths.REPO / "results/package",
                        help="where to put them (default: results/package)")
    source.add_option(parser)
    packages.add_option(parser)
    options, flags = build.parse_with_configure_flags(parser, sys.argv[1:])
    if options.only == "archive" and (flags or options.source):
        parser.error("the archive holds no PostgreSQL, so it takes no --source, --newest or "
                     "configure flags")
    version, out = series_version(), options.out.absolute()
    paths.require_writable(out, "--out")
    needs = [git.NEED] if options.only == "archive" else deb.needs(flags)
    packages.require(*needs, consent=options.consent)
    # The quick one first, so that its refusals do not come after minutes of compiling.
    made = [archive.make(version, out)] if options.only != "deb" else []
    if options.only != "archive":
        made.append(deb.make(version, out, options.source, flags))
    print(*made, sep="\n")

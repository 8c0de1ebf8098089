"""The stage package-install: the .deb as an operator meets it, in a fresh root of this release."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from .. import apt_source, build, files, packages, paths, process
from ..cli import Failure, say
from ..package import command, deb
from . import postgres, roots
from .runner import Skip

_STOCK = Path("/opt/stock")
_DATA = "/srv/data"
_THEIRS = ("etc/postgresql", "etc/postgresql-common", "etc/alternatives", "var/lib/postgresql",
           "usr/lib/postgresql", "usr/share/postgresql", _DATA[1:])

# Each must be true on the packaged server.
_FEATURES = (
    "current_setting('ssl_library') = 'OpenSSL'",
    "'a' < 'B' COLLATE unicode",
    "xpath_exists('/a/b', '<a><b/></a>')",
    "enumvals @> '{lz4,zstd}' FROM pg_settings WHERE name = 'wal_compression'",
    "enumvals @> '{io_uring}' FROM pg_settings WHERE name = 'io_method'",
    "setting LIKE '%--with-libnuma%' FROM pg_config WHERE name = 'CONFIGURE'",
    "timezone('Asia/Tokyo', timestamptz '2000-01-01 00:00Z') = '2000-01-01 09:00'",
    "pg_jit_available()",
    "count(*) = 3 FROM pg_language WHERE lanname IN ('plperl', 'plpython3u', 'pltcl')",
    "count(*) > 0 FROM bufscale_partitions",
)

_EXTENSION = {
    "Makefile": "MODULES = probe\nPGXS := $(shell pg_config --pgxs)\ninclude $(PGXS)\n",
    "probe.c": '#include "postgres.h"\n#include "fmgr.h"\n#include "storage/bufmgr.h"\n'
               "PG_MODULE_MAGIC;\nPG_FUNCTION_INFO_V1(probe);\n"
               "Datum probe(PG_FUNCTION_ARGS) { PG_RETURN_INT32(NBuffers); }\n",
}


def prepare() -> None:
    if not roots.obstacle():
        postgres.prepare()
        packages.require(*deb.needs())
        roots.prepare()


class _Root(roots.Root):
    """One with a data directory that is not Debian's."""

    def as_postgres(self, prefix: Path, script: str) -> str:
        return self.run(process.show(["runuser", "-u", "postgres", "--", "env",
                                      f"PATH={prefix}/bin:{roots.PATH}",
                                      "sh", "-ec", script]))

    def serve(self, prefix: Path, script: str) -> str:
        """Run a script while the server under `prefix` runs on the data directory."""
        return self.as_postgres(prefix, f"export PGDATA={_DATA}; pg_ctl -s start >&2; {script}; "
                                        "pg_ctl -s stop")

    def expect(self, prefix: Path, *conditions: str) -> None:
        queries = [word for condition in conditions for word in ("-c", f"SELECT {condition}")]
        answers = self.serve(prefix, process.show(["psql", "-XAt", "-vON_ERROR_STOP=1", *queries]))
        if answers.split() != ["t"] * len(conditions):
            raise Failure(f"the server in {prefix} answered {answers.split()} to {conditions}.")

    def snapshot(self) -> dict[str, dict[str, files.Content]]:
        return {directory: {name: content
                            for name, content in files.read_all(self.path / directory).items()
                            if Path("/", directory, name) != deb.HOOK}
                for directory in _THEIRS}


def _try(root: _Root, package: Path, stock: Path, version: str) -> None:
    shutil.copy(package, root.path / "tmp/ours.deb")
    shutil.copytree(stock, f"{root.path}{_STOCK}", symlinks=True)

    say("Its dependencies alone must supply every library, and libpq must be its own.")
    root.install("/tmp/ours.deb")
    root.run(f"ldd {deb.PREFIX}/bin/* {deb.PREFIX}/lib/*.so >/tmp/ldd; "
             "if grep 'not found' /tmp/ldd || dpkg -s libpq5; then exit 1; fi")
    root.run(f"{deb.COMMAND} --help; ls {deb.PREFIX}/share/monitoring/queries.yaml "
             f"{deb.DOCS}/CHANGELOG.md")
    root.run(f"dpkg --purge {deb.NAME}")

    say("It must leave the distribution's PostgreSQL, and a cluster made by stock, alone.")
    root.install("postgresql", "gcc", "make", "libc6-dev")
    root.run(f"install -d -o postgres {_DATA}")
    root.as_postgres(_STOCK, f"initdb --no-sync -E UTF8 -c listen_addresses= {_DATA}")
    root.serve(_STOCK, "pgbench -iq")
    before = root.snapshot()
    root.install("/tmp/ours.deb")
    if root.snapshot() != before:
        raise Failure("installing the package changed another PostgreSQL or a cluster.")

    say("It must serve that cluster, and build extensions.")
    for name, text in _EXTENSION.items():
        files.write(root.path / "tmp/probe" / name, files.Content(text.encode()))
    make = f"PATH={deb.PREFIX}/bin:$PATH make -C /tmp/probe"
    root.run(f"{make} install")
    root.serve(deb.PREFIX, "pgbench -c 4 -t 250; psql -Xc \"CREATE EXTENSION bufscale; "
                           "CREATE EXTENSION plperl; CREATE EXTENSION plpython3u; "
                           "CREATE EXTENSION pltcl; "
                           "CREATE FUNCTION probe() RETURNS int LANGUAGE c AS 'probe'\"")
    root.expect(deb.PREFIX, *_FEATURES, f"bufscale_version() = '{version}'",
                "probe() = setting::int FROM pg_settings WHERE name = 'shared_buffers'")
    root.run(f"{make} uninstall")

    say("It must go without a trace, and stock must take the cluster back.")
    before = root.snapshot()
    root.run(f"apt-get purge -qy {deb.NAME}; test ! -e {deb.PREFIX.parent}; test ! -e {deb.DOCS}")
    if root.snapshot() != before:
        raise Failure("removing the package changed another PostgreSQL or a cluster.")
    root.as_postgres(_STOCK, f"pg_checksums --check {_DATA}")
    root.expect(_STOCK, "count(*) = 1000 AND sum(delta) = (SELECT sum(abalance) FROM "
                        "pgbench_accounts) FROM pgbench_history")


def trial() -> None:
    if obstacle := roots.obstacle():
        raise Skip(obstacle)
    version = command.series_version()
    stock = build.ensure_build(build.BuildSpec(patched=False)).install.prefix
    # Not in /tmp, which may forbid programs and devices.
    with tempfile.TemporaryDirectory(prefix="package-", dir=paths.cache_dir()) as scratch:
        package = deb.make(version, Path(scratch))
        root = _Root(Path(scratch) / "root")
        root.bootstrap(apt_source.distribution().codename)
        _try(root, package, stock, version)

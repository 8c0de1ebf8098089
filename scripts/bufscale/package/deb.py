"""The Debian package.

Its files lie in two directories of its own, but for the links to its command and to its hook.
Its maintainer script writes nowhere else, so installing or removing it cannot touch another
PostgreSQL or a cluster.
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Sequence

from .. import build, files, packages, paths, process, source
from ..cli import Failure, say
from ..switch import layout
from . import features

NAME = "bufscale-18"
PREFIX = layout.PREFIX
DOCS = Path("/usr/share/doc") / NAME
COMMAND = Path("/usr/bin/bufscale-cluster")
HOOK = Path("/etc/postgresql-common/pg_upgradecluster.d") / NAME

_HERE = Path(__file__).parent
_SCRIPTS = PREFIX / "share/scripts"

# postgresql-common makes the account postgres and the socket directory. The server's headers
# include those of the suggested libraries.
_CONTROL = """\
Package: {name}
Version: {version}
Architecture: {architecture}
Maintainer: {maintainer}
Installed-Size: {kilobytes}
Depends: {depends}
Recommends: postgresql-common
Suggests: clang, gcc, make, libc6-dev, libicu-dev, libkrb5-dev, libssl-dev
Section: database
Priority: optional
Description: PostgreSQL {postgres} with a buffer manager that scales
 The server, its client programs, contrib and the files for building
 extensions, in {prefix}. It runs the data directories of stock
 PostgreSQL 18. Installing it starts nothing and changes no cluster: that is
 for bufscale-cluster. See {docs}/docs/operating.md.
"""


def needs(flags: Sequence[str] = ()) -> list[packages.Need]:
    if not shutil.which("dpkg-deb"):
        raise Failure("a .deb can be made only on Debian, Ubuntu and their like: there is no "
                      "dpkg-deb here. Install with `scripts/build --prefix DIR`, or make just "
                      "the source archive with `scripts/package --only archive`.")
    return [*build.needs(features.spec(flags=flags)), *features.needs(flags),
            packages.program("dpkg-shlibdeps", "dpkg-dev")]


def _pgxs(content: files.Content) -> files.Content:
    """Makefile.global, changed so that an extension can be built where there is no clang."""
    return content._replace(data=re.sub(
        rb"(?m)^with_llvm\s*= yes$", b"with_llvm = $(if $(wildcard /usr/bin/clang),yes,no)",
        content.data))


def stage_tools(root: Path) -> None:
    """Lay out the command, the hook and the launcher under `root`."""
    def put(path: Path, content: files.Content) -> None:
        files.write(root / path.relative_to("/"), content)

    library = _HERE.parent
    for module in (*(library / name for name in ("__init__.py", "cli.py", "process.py")),
                   *library.glob("switch/*.py")):
        put(_SCRIPTS / module.relative_to(library.parent), files.Content(module.read_bytes()))
    for link, script in ((COMMAND, library.parent / COMMAND.name), (HOOK, _HERE / "upgrade-hook")):
        # The distribution's Python, which must leave no compiled files that dpkg does not know.
        text = b"#!/usr/bin/python3 -BEs\n" + script.read_bytes().partition(b"\n")[2]
        put(_SCRIPTS / script.name, files.Content(text, executable=True))
        put(link, files.Content(os.fsencode(_SCRIPTS / script.name), link=True))
    put(layout.LAUNCHER, files.Content((_HERE / "launcher.sh").read_bytes(), executable=True))


def _stage(built: build.Build, root: Path) -> None:
    """Lay out the package's files under `root`."""
    prefix, docs = root / PREFIX.relative_to("/"), root / DOCS.relative_to("/")
    for name in files.listing(built.install.prefix):
        # Without the manifest, `scripts/build --prefix` refuses to write over the package.
        if name != build.MANIFEST and (content := files.read(built.install.prefix / name)):
            if name.endswith("pgxs/src/Makefile.global"):
                content = _pgxs(content)
            files.write(prefix / name, build.relocated(name, content, PREFIX))
    stage_tools(root)
    files.copy(paths.REPO / "monitoring", ("queries.yaml", "alerts.yaml"),
               prefix / "share/monitoring")
    manual = ["README.md", "CHANGELOG.md",
              *(f"docs/{name}" for name in files.listing(paths.REPO / "docs"))]
    files.copy(paths.REPO, manual, docs)
    licences = (paths.REPO / "LICENSE", built.source_dir / "COPYRIGHT")
    files.write(docs / "copyright", files.Content(b"\n".join(map(Path.read_bytes, licences))))


def _libraries(root: Path) -> list[str]:
    """The packages of the shared libraries that the staged programs load, with versions."""
    binaries = [root / name for name in files.listing(root)
                if (content := files.read(root / name)) and content.data.startswith(b"\x7fELF")]
    # It works only in what looks like a source package.
    (root.parent / "control").write_text(f"Source: {NAME}\n\nPackage: {NAME}\nArchitecture: any\n")
    # Or else it would take our libpq for the distribution's.
    own = {match.groups() for path in binaries
           if (match := re.match(r"(\w+)\.so\.(\d+)", path.name))}
    (root.parent / "shlibs.local").write_text(
        "".join(f"{library} {version} {NAME}\n" for library, version in own))
    found = process.output(["dpkg-shlibdeps", "-O", "--warnings=0", f"-x{NAME}",
                            f"-l{root}{PREFIX}/lib", *binaries], cwd=root.parents[1])
    return list(filter(None, found.partition("shlibs:Depends=")[2].split(", ")))


def _describe(root: Path, version: str, postgres: str, architecture: str) -> None:
    """Write DEBIAN/."""
    sums, size = [], 0
    for name, content in files.read_all(root).items():
        size += len(content.data)
        if not content.link:
            sums.append(f"{hashlib.md5(content.data, usedforsecurity=False).hexdigest()}  {name}\n")
    (root / "DEBIAN").mkdir()  # dpkg-shlibdeps finds the package's root by it
    maintainer = (f"{os.environ.get('DEBFULLNAME') or 'bufscale'} "
                  f"<{os.environ.get('DEBEMAIL') or 'bufscale@localhost'}>")
    control = _CONTROL.format(
        name=NAME, version=version, architecture=architecture, maintainer=maintainer,
        kilobytes=size // 1024 + 1,
        depends=", ".join([*_libraries(root), "python3 (>= 3.9)", "tzdata"]),
        postgres=postgres, prefix=PREFIX, docs=DOCS)
    (root / "DEBIAN/control").write_text(control, encoding="utf-8")
    (root / "DEBIAN/md5sums").write_text("".join(sums), encoding="utf-8")
    (root / "DEBIAN/triggers").write_text(f"interest-noawait {layout.DISTRIBUTION_BIN}/postgres\n")
    script = (_HERE / "maintainer.sh").read_bytes().replace(b"@RELEASE@", postgres.encode())
    for name in ("preinst", "postinst", "prerm"):
        files.write(root / "DEBIAN" / name, files.Content(script, executable=True))


def make(series: str, out: Path, given: Path | None = None, flags: Sequence[str] = ()) -> Path:
    """Build the server, and write the package of this version of the series into `out`."""
    built = build.ensure_build(features.spec(given, flags))
    postgres = str(source.tree_version(built.source_dir))
    # PostgreSQL's release comes first, so that apt never takes an older one for an upgrade.
    version = f"{postgres}+bufscale{series}"
    architecture = process.output(["dpkg", "--print-architecture"])
    path = out / f"{NAME}_{version}_{architecture}.deb"
    say(f"Packing {path.name}")
    with tempfile.TemporaryDirectory(prefix="bufscale-") as scratch:
        root = Path(scratch) / "debian" / NAME
        umask = os.umask(0o022)  # the modes go into the package
        try:
            with paths.locked(built.slot / "lock"):
                _stage(built, root)
            _describe(root, version, postgres, architecture)
        finally:
            os.umask(umask)
        draft = Path(scratch) / path.name
        process.run(["dpkg-deb", "--root-owner-group", "-Zgzip", "-z6", "--build", root, draft])
        files.write(path, files.Content(draft.read_bytes()))
    return path

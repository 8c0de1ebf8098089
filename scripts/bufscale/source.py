"""Getting a verified, pristine PostgreSQL 18 tree into the cache."""

from __future__ import annotations

import argparse
import hashlib
import http.client
import os
import re
import tarfile
import tempfile
import urllib.request
import zlib
from dataclasses import dataclass
from pathlib import Path

from . import apt_source, files, git, packages, patches, paths, process
from .cli import Failure, say

# The release that the series is made for: its .tar.bz2, and files.content_digest() of its tree.
VERSION = "18.6"
TARBALL_SHA256 = "555610c24d53e4316da5b7d3fc25c279d96856d5e0e23ee308c328c5fa881d9f"
TREE_DIGEST = "2b0f54c71b9d9839bc0300d472bfde325f8497d47994fa3f41aef40cfcb79b43"

SITE = "https://ftp.postgresql.org/pub/source/"
UPSTREAM_GIT = "https://git.postgresql.org/git/postgresql.git"
NEWEST = Path("(newest)")  # in place of a source's path, this very object asks for the newest 18.x

_WAY_OUT = ("Give --source a release tarball or a git clone of PostgreSQL, or leave it out to "
            "have the source downloaded.")


@dataclass(frozen=True)
class Source:
    """A pristine tree in the cache, to be read only. The directory's name identifies it."""

    directory: Path

    @property
    def version(self) -> str:
        return self.directory.name.split("-")[1]


class _Unavailable(Failure):
    """A place to download from has nothing to offer, so another may be tried."""


def tree_version(tree: Path) -> str | None:
    """The version of a PostgreSQL source tree, or None if it is none."""
    configure = files.read(tree / "configure")
    match = configure and re.search(rb"^PACKAGE_VERSION='(\d[\w.]*)'", configure.data, re.M)
    return match[1].decode() if match else None


def is_configured(tree: Path) -> bool:
    return any((tree / name).exists() for name in ("config.status", "src/Makefile.global"))


def tree_files(given: Path) -> list[str]:
    """The files of a user's tree, without what building in it has left there."""
    tree = given.resolve()
    if tree_version(tree) is None:
        raise Failure(f"{given} is not a PostgreSQL source tree: "
                      "name the directory that holds PostgreSQL's `configure`.")
    if git.is_repository(tree) or is_configured(tree):  # a release has the .gitignore files too
        return git.unignored(tree)
    return [name for name in files.listing(tree) if os.path.isfile(f"{tree}/{name}")]


def _release_order(name: str) -> tuple[int, int]:
    """Sorts "18beta2", "18rc1", "18.0", "18.10" and their tags."""
    match = re.fullmatch(r"(?:rel_)?18[._]?(beta|rc|)(\d+)", name.lower())
    return (("beta", "rc", "").index(match[1]), int(match[2])) if match else (-1, 0)


def refuse_patched(tree: Path, origin: str, way_out: str) -> None:
    for name in sorted(patches.created(patches.patch_files())):
        if (tree / name).exists():
            raise Failure(f"{origin} is already patched (it has {name}), so it cannot serve as "
                          f"stock. {way_out}")


def _check_stock(tree: Path, origin: str) -> str:
    """Refuse all but an unconfigured 18.x without our patches, and return its version."""
    version = tree_version(tree)
    if version is None:
        raise Failure(f"{origin} holds no PostgreSQL source. {_WAY_OUT}")
    if not re.match(r"18\D", version):
        raise Failure(f"{origin} holds PostgreSQL {version}, and the series needs 18.x. {_WAY_OUT}")
    if is_configured(tree):
        raise Failure(f"{origin} is already configured, so it cannot serve as stock. {_WAY_OUT}")
    refuse_patched(tree, origin, _WAY_OUT)
    return version


def unpack(tarball: Path, tree: Path, origin: str) -> None:
    """Unpack the plain files, all that PostgreSQL has, without their top directory."""
    try:
        with tarfile.open(tarball) as archive:
            for member in archive:
                parts = Path(member.name).parts
                if member.name.startswith("/") or ".." in parts:
                    raise tarfile.TarError(f"{member.name} lies outside it")
                if member.isfile() and len(parts) > 1 and (data := archive.extractfile(member)):
                    files.write(tree.joinpath(*parts[1:]),
                                files.Content(data.read(), bool(member.mode & 0o100)))
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise Failure(f"{origin} is not a sound tarball: {error}\n{_WAY_OUT}") from None


def sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _checksum_in(text: bytes) -> str:
    """`text` is that of a .sha256 file."""
    match = re.search(rb"[0-9a-f]{64}", text.lower())
    return match[0].decode() if match else "(none given)"


def _verify(tarball: Path, expected: str, origin: str) -> None:
    actual = sha256(tarball)
    if actual != expected:
        raise Failure(f"{origin} has the wrong checksum: its SHA-256 is {actual}, not {expected}. "
                      "It is damaged or altered, and was not used. Get it again, or give another "
                      "copy with --source.")


def _fetch(name: str) -> bytes:
    say(f"Downloading {SITE}{name}")
    try:
        with urllib.request.urlopen(SITE + name, timeout=30) as reply:
            return bytes(reply.read())
    except (OSError, http.client.HTTPException) as error:
        raise _Unavailable(str(error)) from None


class _Store:
    """The cache's sources/ directory. The caller holds its lock.

    Beside each tree lie a `.seal`, the fingerprint of its files, and under origins/ a link
    from the checksum of each tarball or tag that gave it.
    """

    def __init__(self, root: Path, scratch: Path) -> None:
        self.root = root
        self.scratch = scratch

    def _intact(self, tree: Path) -> Source:
        seal = tree.with_name(tree.name + ".seal")
        fingerprint = files.fingerprint(tree, files.listing(tree))
        if files.read_stamp(seal) != fingerprint:
            if not files.content_digest(tree).startswith(tree.name.split("-")[2]):
                raise Failure(f"the cached source {tree} has been changed, so it cannot serve as "
                              "stock. Remove it or move it away, and it will be fetched again.")
            seal.write_text(fingerprint)
        return Source(tree)

    def _admit(self, tree: Path, origin: str) -> Source:
        version = _check_stock(tree, origin)
        home = self.root / f"postgresql-{version}-{files.content_digest(tree)[:12]}"
        if not home.exists():
            tree.rename(home)
        return self._intact(home)

    def _admit_tarball(self, tarball: Path, key: str, origin: str) -> Source:
        say(f"Unpacking {origin}")
        unpack(tarball, self.scratch / "tree", origin)
        source = self._admit(self.scratch / "tree", origin)
        files.write(self.root / "origins" / key,
                    files.Content(os.fsencode(f"../{source.directory.name}"), link=True))
        return source

    def _known(self, key: str) -> Source | None:
        link = self.root / "origins" / key
        return self._intact(link.resolve()) if link.exists() else None

    def _trees(self) -> list[Path]:
        return [tree for tree in sorted(self.root.glob("postgresql-*-*")) if tree.is_dir()]

    def cached(self) -> Source | None:
        """The series' own release if it is here, or else the newest."""
        if not (trees := self._trees()):
            return None
        return self._intact(max(trees, key=lambda tree: (
            tree.name.endswith(TREE_DIGEST[:12]), _release_order(Source(tree).version))))

    def from_tarball(self, tarball: Path) -> Source:
        checksum = sha256(tarball)
        if checksum != TARBALL_SHA256:
            beside = tarball.with_name(tarball.name + ".sha256")
            if not beside.is_file():
                raise Failure(
                    f"{tarball} does not have the checksum of postgresql-{VERSION}.tar.bz2. If it "
                    f"is that file, it is damaged: get it again. For another 18.x tarball, put "
                    f"{beside.name} from PostgreSQL's download site beside it.")
            _verify(tarball, _checksum_in(beside.read_bytes()), str(tarball))
        return self._known(checksum) or self._admit_tarball(tarball, checksum, str(tarball))

    def from_git(self, checkout: Path) -> Source:
        packages.require(git.NEED)
        tags = [tag for tag in git.git(checkout, "tag", "--list", "--no-column", "REL_18_*",
                                       user_config=True).split() if _release_order(tag)[0] >= 0]
        if not tags:
            fetch = process.show(["git", "-C", checkout, "fetch", "--no-tags", UPSTREAM_GIT,
                                  "tag", "REL_" + VERSION.replace(".", "_")])
            raise Failure(f"{checkout} has no REL_18_* tag. Fetch one, then try again:\n  {fetch}")
        tag = max(tags, key=_release_order)
        key = git.git(checkout, "rev-parse", f"refs/tags/{tag}^{{tree}}", user_config=True)
        if source := self._known(key):
            return source
        tarball = self.scratch / "export.tar"
        git.git(checkout, "-c", "core.autocrlf=false", "archive", "--prefix=postgresql/",
                "--output", tarball, key, user_config=True)
        return self._admit_tarball(tarball, key, f"{tag} of {checkout}")

    def from_directory(self, tree: Path) -> Source:
        """Only the known release can be told from a patched tree without a tag or a checksum."""
        if any(tree.samefile(ours) for ours in self._trees()):
            return self._intact(self.root / tree.resolve().name)
        version = _check_stock(tree, str(tree))
        if files.content_digest(tree) != TREE_DIGEST:
            raise Failure(f"{tree} (PostgreSQL {version}) differs from the {VERSION} release and "
                          f"may be patched, so it cannot serve as stock. {_WAY_OUT}")
        if source := self._known(TARBALL_SHA256):
            return source
        files.copy(tree, files.listing(tree), self.scratch / "tree")
        return self._admit(self.scratch / "tree", str(tree))

    def _from_distribution(self, newest: bool) -> Source:
        try:
            tarball, version = apt_source.download(self.scratch / "apt", newest)
        except Failure as failure:
            raise _Unavailable(str(failure)) from None
        if _release_order(version) < _release_order(VERSION):
            raise _Unavailable(f"it has only {version}")
        origin = f"{tarball.name} from the distribution"
        if version == VERSION:  # for a later one, apt has checked the archive's signature
            _verify(tarball, TARBALL_SHA256, origin)
        if newest:
            say(f"Notice: PostgreSQL's site did not tell its newest release. The distribution's "
                f"is {version}, which may be behind.")
        checksum = sha256(tarball)
        return self._known(checksum) or self._admit_tarball(tarball, checksum, origin)

    def _from_site(self, newest: bool) -> Source:
        version = VERSION
        if newest:
            listed = re.findall(r"\bv(18\.\d+)/", _fetch("").decode(errors="replace"))
            if not listed:
                raise _Unavailable("it lists no release of 18")
            version = max(*listed, VERSION, key=_release_order)
        tarball = self.scratch / f"postgresql-{version}.tar.bz2"
        name, origin = f"v{version}/{tarball.name}", f"{tarball.name} from PostgreSQL's site"
        checksum = (TARBALL_SHA256 if version == VERSION
                    else _checksum_in(_fetch(f"{name}.sha256")))
        if source := self._known(checksum):
            return source
        tarball.write_bytes(_fetch(name))
        _verify(tarball, checksum, origin)
        return self._admit_tarball(tarball, checksum, origin)

    def download(self, newest: bool) -> Source:
        routes = [("the distribution", self._from_distribution),
                  ("PostgreSQL's site", self._from_site)]
        problems = []
        for route, fetch in reversed(routes) if newest else routes:  # the site has a release first
            try:
                return fetch(newest)
            except _Unavailable as failure:
                problems.append(f"From {route}: {failure}")
        raise Failure("\n".join(["PostgreSQL's source could not be downloaded.", *problems,
                                 "Give a release tarball or a git clone with --source."]))

    def newest(self) -> Source:
        """The cache alone cannot tell which that is, but it may be ahead of the distribution."""
        trees = [self.download(newest=True).directory, *self._trees()]
        return self._intact(max(trees, key=lambda tree: _release_order(Source(tree).version)))


def ensure_source(given: Path | None = None) -> Source:
    """The pristine tree from `given`, which is only read; else the cache's; else a download."""
    root = paths.cache_dir() / "sources"
    with paths.locked(root / "lock"), tempfile.TemporaryDirectory(dir=root) as scratch:
        store = _Store(root, Path(scratch))
        if given is None:
            source = store.cached() or store.download(newest=False)
        elif given is NEWEST:
            source = store.newest()
        elif given.is_file():
            source = store.from_tarball(given.absolute())
        elif not given.is_dir():
            raise Failure(f"{given} does not exist. {_WAY_OUT}")
        elif git.is_repository(given):
            source = store.from_git(given.absolute())
        else:
            source = store.from_directory(given.absolute())
    if source.version != VERSION:
        say(f"Notice: using PostgreSQL {source.version}; the series is made for {VERSION}.")
    return source


def add_option(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--source", type=Path, metavar="PATH",
                       help="a git clone or a release tarball of PostgreSQL, which is only read "
                            "(default: the cache, or else a download)")
    group.add_argument("--newest", dest="source", action="store_const", const=NEWEST,
                       help="look up the newest PostgreSQL 18.x, and download it if need be")


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Put a pristine PostgreSQL 18 tree in the cache and print its path.")
    add_option(parser)
    print(ensure_source(parser.parse_args().source).directory)

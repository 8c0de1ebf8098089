"""scripts/source: only a verified, pristine 18.x becomes stock."""

from __future__ import annotations

import argparse
import contextlib
import functools
import hashlib
import http.server
import io
import os
import shlex
import shutil
import tarfile
import threading
from pathlib import Path
from unittest import mock

from support import Sandbox, commit, fake_postgres, git, new_file_patch, snapshot, write_files

from bufscale import apt_source, files, source
from bufscale.cli import Failure


class GivenSource(Sandbox):
    def clone(self, *versions: str) -> Path:
        """A repository with a tag for each version, and master checked out, edited."""
        clone = self.root / "pg clone"
        git(self.root, "init", "--quiet", "--initial-branch=master", clone)
        for version in versions:
            commit(clone, version, fake_postgres(version))
            git(clone, "tag", "REL_" + version.replace(".", "_").replace("rc", "_RC"))
        commit(clone, "master", fake_postgres("19devel"))
        write_files(clone, {"src/bufmgr.c": "work in progress\n", "config.status": ""})
        return clone

    def test_tarball_fills_the_cache(self) -> None:
        tree = Path(self.succeeds("source", "--source", self.tarball()))
        self.assertEqual((tree / "src/lock.c").read_text(), "stock lock\n")
        self.assertTrue(os.access(tree / "configure", os.X_OK))
        self.assertEqual(self.succeeds("source"), str(tree))

    def test_wrong_or_missing_checksum(self) -> None:
        tarball = self.tarball()
        tarball.write_bytes(tarball.read_bytes() + b"\0")
        self.fails("wrong checksum", "source", "--source", tarball)
        Path(f"{tarball}.sha256").unlink()
        self.fails("does not have the checksum", "source", "--source", tarball)
        self.assertEqual(os.listdir(self.root / "cache/sources"), ["lock"])

    def test_tarball_that_is_not_stock_18(self) -> None:
        write_files(self.repo, {"patches/0001.patch": new_file_patch("src/clock.c", "ours")})
        for message, contents in (
                ("holds PostgreSQL 17.5", fake_postgres("17.5")),
                ("holds no PostgreSQL", {"README": "something else"}),
                ("already configured", {**fake_postgres(), "config.status": ""}),
                ("already patched", {**fake_postgres(), "src/clock.c": "ours"})):
            with self.subTest(message):
                self.fails(message, "source", "--source", self.tarball(contents))

    def test_damaged_tarball_or_one_that_leaves_its_directory(self) -> None:
        tarball = self.root / "bad.tar"
        with tarfile.open(tarball, "w") as archive:
            archive.addfile(tarfile.TarInfo("postgresql/../outside"))
        with self.assertRaisesRegex(Failure, "outside it"):
            source.unpack(tarball, self.root / "tree", "bad.tar")
        tarball.write_bytes(self.tarball().read_bytes()[:200])
        with self.assertRaisesRegex(Failure, "not a sound tarball"):
            source.unpack(tarball, self.root / "tree", "bad.tar")

    def test_clone_gives_its_newest_tag_and_is_only_read(self) -> None:
        clone = self.clone("18rc1", "18.10", "18.9")
        before = snapshot(clone)
        result = self.script("source", "--source", clone)
        tree = Path(result.stdout.strip())
        self.assertEqual(source.tree_version(tree), "18.10")
        self.assertEqual((tree / "src/bufmgr.c").read_text(), "stock bufmgr\n")
        self.assertIn("Notice: using PostgreSQL 18.10", result.stderr)
        self.assertEqual(snapshot(clone), before)

    def test_clone_without_a_tag_shows_how_to_fetch_one(self) -> None:
        clone = self.clone("17.5")
        said = self.fails(f"git -C '{clone}' fetch", "source", "--source", clone)
        self.assertIn("tag REL_18_6", said)

    def test_directory_must_equal_the_release(self) -> None:
        tree = self.root / "unpacked"
        write_files(tree, fake_postgres())
        with mock.patch.object(source, "TREE_DIGEST", files.content_digest(tree)):
            self.assertEqual(files.read_all(source.ensure_source(tree).directory),
                             files.read_all(tree))
            write_files(tree, {"src/lock.c": "somebody's patch\n"})
            with self.assertRaisesRegex(Failure, "may be patched"):
                source.ensure_source(tree)

    def test_edited_cache_is_refused(self) -> None:
        tree = Path(self.succeeds("source", "--source", self.tarball()))
        (tree / "src/lock.c").touch()
        self.succeeds("source")
        write_files(tree, {"src/lock.c": "stock LOCK\n"})
        self.fails("has been changed", "source")

    def test_bad_arguments(self) -> None:
        self.fails("does not exist", "source", "--source", "nowhere")
        self.fails("--sauce", "source", "--sauce")


class Download(Sandbox):
    """Against a mock of apt-get and a local mock of PostgreSQL's site."""

    def setUp(self) -> None:
        super().setUp()
        self.release = self.publish("18.6")
        self.said = io.StringIO()
        handler = functools.partial(http.server.SimpleHTTPRequestHandler,
                                    directory=str(self.root / "site"))
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        site = stack.enter_context(http.server.HTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=site.serve_forever, args=(0.01,)).start()
        stack.callback(site.shutdown)
        stack.enter_context(contextlib.redirect_stderr(self.said))
        stack.enter_context(mock.patch.multiple(
            source, SITE=f"http://127.0.0.1:{site.server_port}/",
            TARBALL_SHA256=hashlib.sha256(self.release.read_bytes()).hexdigest()))

    def publish(self, version: str) -> Path:
        made = self.tarball(fake_postgres(version))
        tarball = self.root / f"site/v{version}/postgresql-{version}.tar.bz2"
        tarball.parent.mkdir(parents=True)
        for suffix in ("", ".sha256"):
            shutil.copy(f"{made}{suffix}", f"{tarball}{suffix}")
        return tarball

    def distribution_has(self, version: str, tarball: Path) -> None:
        write_files(self.bin, {"apt-get": f"""#!/bin/sh
            case "$*" in
            indextargets*) echo "nodistro main file:/other/"; echo "stable main file:/mirror/";;
            *" source "*) cp {shlex.quote(str(tarball))} postgresql-18_{version}.orig.tar.gz;;
            esac\n"""})

    def test_distribution_comes_first(self) -> None:
        self.distribution_has("18.6", self.release)
        self.assertEqual(source.ensure_source().version, "18.6")
        self.assertIn("from the distribution", self.said.getvalue())

    def test_apt_uses_the_distributions_mirror_and_lists_of_its_own(self) -> None:
        self.distribution_has("18.6", self.release)
        apt_source.download(self.root / "apt")
        self.assertRegex((self.root / "apt/sources.list").read_text(), "^deb-src .*file:/mirror/ ")

    def test_later_release_is_taken_with_a_notice(self) -> None:
        self.distribution_has("18.7", self.tarball(fake_postgres("18.7")))
        self.assertEqual(source.ensure_source().version, "18.7")
        self.assertIn("Notice", self.said.getvalue())

    def test_site_serves_when_the_distribution_is_behind(self) -> None:
        self.distribution_has("18.1", self.tarball(fake_postgres("18.1")))
        self.assertEqual(source.ensure_source().version, "18.6")
        self.assertIn("from PostgreSQL's site", self.said.getvalue())

    def test_wrong_checksum_from_either(self) -> None:
        shutil.copy(self.tarball({**fake_postgres(), "extra": ""}), self.release)
        with self.assertRaisesRegex(Failure, "site has the wrong checksum"):
            source.ensure_source()
        self.distribution_has("18.6", self.release)
        with self.assertRaisesRegex(Failure, "distribution has the wrong checksum"):
            source.ensure_source()

    def test_the_newest_is_not_the_cached_one_and_leaves_the_default_alone(self) -> None:
        self.assertEqual(source.ensure_source(source.NEWEST).version, "18.6")
        self.distribution_has("18.6", self.release)
        *_, tarball = map(self.publish, ("18.9", "19.1", "18.10"))
        newest = source.ensure_source(source.NEWEST)
        self.assertEqual(source.tree_version(newest.directory), "18.10")
        tarball.unlink()
        self.assertEqual(source.ensure_source(source.NEWEST), newest)
        self.assertEqual(source.ensure_source(newest.directory), newest)
        with mock.patch.object(source, "TREE_DIGEST", files.content_digest(
                source.ensure_source(self.release).directory)):
            self.assertEqual(source.ensure_source().version, "18.6")

    def test_a_damaged_newest_is_not_replaced_by_an_older(self) -> None:
        self.distribution_has("18.6", self.release)
        self.publish("18.7").write_bytes(b"damaged")
        self.assertRaisesRegex(Failure, "wrong checksum", source.ensure_source, source.NEWEST)

    def test_without_the_site_the_newest_is_the_distribution_s_and_never_a_guess(self) -> None:
        source.ensure_source(self.tarball(fake_postgres("18.8")))
        self.release.parents[1].rename(self.root / "gone")
        self.assertRaisesRegex(Failure, "not be downloaded", source.ensure_source, source.NEWEST)
        for offered, taken in (("18.7", "18.8"), ("18.9", "18.9")):
            self.distribution_has(offered, self.tarball(fake_postgres(offered)))
            self.assertEqual(source.ensure_source(source.NEWEST).version, taken)
            self.assertIn(f"is {offered}, which may be behind", self.said.getvalue())

    def test_the_flag_asks_for_the_newest(self) -> None:
        parser = argparse.ArgumentParser()
        source.add_option(parser)
        self.assertIs(parser.parse_args(["--newest"]).source, source.NEWEST)
        self.assertIsNone(parser.parse_args([]).source)

    def test_no_route_names_both_and_the_way_out(self) -> None:
        self.release.unlink()
        with self.assertRaisesRegex(Failure, "(?s)the distribution.*site.*404.*--source"):
            source.ensure_source()

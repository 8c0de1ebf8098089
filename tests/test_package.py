"""scripts/package, on a fake PostgreSQL. The stages of `package` install the real one."""

from __future__ import annotations

import fcntl
import os
import shutil
import subprocess
import sys
import tarfile
import unittest
from pathlib import Path

from support import (REPO, Sandbox, change_patch, commit, fake_postgres, git, new_file_patch,
                     write_files)

HEADER = "src/include/storage/bufscale.h"
CONFIG = "src/include/pg_config_manual.h"
INSTALL = """
install-world-bin: more
more:
\tmkdir -p $(prefix)/bin $(prefix)/lib
\tcp /bin/true $(prefix)/bin/psql
\tcp $(top)/src/include/pg_config_manual.h config.status $(prefix)/lib
\techo prefix=/usr/local/pgsql > $(prefix)/lib/libpq.pc
\tln -s libpq.pc $(prefix)/lib/link
\tmkdir -p $(prefix)/lib/pgxs/src
\tprintf 'with_llvm\\t= yes\\n' > $(prefix)/lib/pgxs/src/Makefile.global
"""


class Project(Sandbox):
    def setUp(self) -> None:
        super().setUp()
        git(self.repo, "init", "--quiet")
        commit(self.repo, "All", {
            HEADER: '#define BUFSCALE_VERSION\t"1.4"\n', "README.md": "Read\n", "LICENSE": "Ours\n",
            "docs/operating.md": "Run\n", ".gitignore": (REPO / ".gitignore").read_text(),
            "patches/0001.patch": change_patch("src/bufmgr.c", "stock bufmgr", "our bufmgr")})


class Archive(Project):
    def make(self, *arguments: str | Path) -> Path:
        return Path(self.succeeds("package", "--only=archive", *arguments))

    def test_it_holds_the_tracked_files_as_they_stand(self) -> None:
        write_files(self.repo, {"README.md": "Changed\n", "notes": "", "postgres/configure": ""})
        path = self.make()
        self.assertEqual(path, self.repo / "results/package/bufscale-1.4.tar.gz")
        with tarfile.open(path) as archive:
            self.assertEqual(archive.getnames(), [
                f"bufscale-1.4/{name}" for name in git(self.repo, "ls-files").splitlines()])
            self.assertEqual(archive.extractfile("bufscale-1.4/README.md").read(), b"Changed\n")
            self.assertEqual(archive.getmember("bufscale-1.4/scripts/build").mode, 0o755)

    def test_unpacked_it_makes_the_same_archive_again(self) -> None:
        first = self.make()
        subprocess.run(["tar", "-xf", first], cwd=self.root, check=True)
        self.repo = self.root / "bufscale-1.4"
        for _ in range(2):  # the second must not hold the first
            self.assertEqual(self.make("--out", self.repo).read_bytes(), first.read_bytes())

    def test_refusals(self) -> None:
        self.fails("Choose another --out", "package", "--out", self.repo / "LICENSE/below")
        self.fails("unknown argument", "package", "deb")
        self.fails("holds no PostgreSQL", "package", "--only=archive", "--with-llvm")
        write_files(self.repo, {"patches/0002.patch": new_file_patch("src/clock.c", "tick")})
        self.fails("does not track patches/0002.patch", "package", "--only=archive")
        write_files(self.repo, {HEADER: '#define BUFSCALE_VERSION "one/two"\n'})
        self.fails("cannot name a package", "package")
        write_files(self.repo, {HEADER: ""})
        self.fails("does not define BUFSCALE_VERSION", "package")
        self.assertFalse((self.repo / "results").exists())


@unittest.skipUnless(shutil.which("dpkg"), "needs dpkg")
class MaintainerScript(Sandbox):
    """That of a package with PostgreSQL 18.7."""

    def setUp(self) -> None:
        super().setUp()
        self.prefix = self.root / "usr/lib/bufscale/18"
        self.server = self.prefix / "bin/postgres"
        write_files(self.prefix, {"bin/postgres": "#!", "lib/plpgsql.so": "old", "share/a": ""})
        shutil.copy(shutil.which("cat"), self.server)
        write_files(self.bin, {"dpkg-query": "#!/bin/sh\nexit 1\n"})

    def call(self, name: str, *arguments: str, **env: str) -> tuple[int, str]:
        script = (REPO / "scripts/bufscale/package/maintainer.sh").read_text()
        result = subprocess.run(
            ["sh", "-c", script.replace("@RELEASE@", "18.7"), name, *arguments], text=True,
            env={**os.environ, "DPKG_ROOT": str(self.root), "DPKG_MAINTSCRIPT_NAME": name, **env},
            capture_output=True)
        return result.returncode, result.stderr

    def prerm(self, action: str = "remove") -> tuple[int, str]:
        return self.call("prerm", action)

    def test_a_later_postgresql_is_replaced_only_on_request(self) -> None:
        for installed in ("18.10+bufscale3.0", "2.0+pg18.8"):
            status, said = self.call("preinst", "upgrade", installed)
            self.assertEqual(status, 1)
            self.assertIn("BUFSCALE_ALLOW_OLDER_POSTGRESQL=1", said)
            self.assertEqual(self.call("preinst", "upgrade", installed,
                                       BUFSCALE_ALLOW_OLDER_POSTGRESQL="1"), (0, ""))
        for installed in ("18.7+bufscale19.0", "18.6+bufscale3.0", "2.0+pg18.6"):
            self.assertEqual(self.call("preinst", "upgrade", installed), (0, ""))

    def test_it_warns_of_a_later_release_in_the_distribution(self) -> None:
        self.assertEqual(self.call("postinst", "configure"), (0, ""))
        for theirs, warns in (("18.7", False), ("18~rc1", False), ("18.10", True)):
            write_files(self.bin, {"dpkg-query": f"#!/bin/sh\nprintf {theirs}\n"})
            status, said = self.call("postinst", "triggered")
            self.assertEqual((status, f"lacks the fixes of {theirs}" in said), (0, warns))

    def test_a_replaced_build_is_kept_for_as_long_as_it_is_locked(self) -> None:
        previous = self.prefix / "previous"
        with self.server.open() as program:
            fcntl.flock(program, fcntl.LOCK_SH)
            self.prerm("upgrade")
            self.call("postinst", "abort-upgrade")
            self.assertFalse(previous.exists())

            copy = previous / str(self.server.stat().st_ino)
            self.assertEqual(self.prerm("upgrade"), (0, ""))
            shutil.rmtree(self.prefix / "lib")
            self.server.unlink()
            self.server.touch()
            self.call("postinst", "configure")
            self.assertEqual((copy / "lib/plpgsql.so").read_text(), "old")
        self.call("postinst", "configure")
        self.assertFalse(previous.exists())

    def test_removal_and_the_upgrade_from_2_0_are_refused_while_the_server_runs(self) -> None:
        with subprocess.Popen(["postgres"], executable=self.server, stdin=subprocess.PIPE) as child:
            self.assertEqual(self.prerm("upgrade"), (0, ""))
            self.assertEqual(self.call("preinst", "upgrade", "18.6+bufscale3.0"), (0, ""))
            for _ in ("as installed", "after an update"):
                for status, said in (self.prerm(), self.call("preinst", "upgrade", "2.0+pg18.6")):
                    self.assertEqual(status, 1)
                    self.assertIn(f"running as process {child.pid}.", said)
                self.server.unlink(missing_ok=True)
            self.assertTrue((self.prefix / "previous").exists())
        self.assertEqual(self.prerm(), (0, ""))
        self.assertFalse((self.prefix / "previous").exists())

    def test_removal_is_refused_while_a_file_names_the_server(self) -> None:
        for name, line in (("patroni/config.yml", "  bin_dir: /usr/lib/bufscale/18/bin"),
                           ("systemd/system/db.service", "ExecStart=/usr/lib/bufscale/18/bin/x"),
                           ("postgresql/18/main/pg_ctl.conf", "-p /usr/lib/bufscale/18/libexec/x")):
            with self.subTest(name):
                write_files(self.root / "etc", {name: f"{line}\n"})
                status, said = self.prerm()
                self.assertEqual((status, said.split("\n")[0]), (1, f"{self.root}/etc/{name}"))
                write_files(self.root / "etc", {name: f"# {line}\n"})
                self.assertEqual(self.prerm(), (0, ""))


@unittest.skipUnless(shutil.which("dpkg-shlibdeps"), "needs dpkg-dev")
class Deb(Project):
    def make(self, *flags: str) -> Path:
        write_files(self.bin, dict.fromkeys(("cc", "bison", "flex", "pkg-config", "perl",
                                             "dpkg-checkbuilddeps"), "#!/bin/sh\n"))
        # The fake has none of the files that the real patches change.
        write_files(self.repo, {"monitoring/alerts.yaml": "", "CHANGELOG.md": "News\n",
                                "scripts/bufscale/package/distribution-files.patch":
                                new_file_patch("src/distribution.h", ""),
                                "scripts/bufscale/package/updates.patch":
                                new_file_patch("src/updates.h", "")})
        postgres = fake_postgres()
        postgres["GNUmakefile.in"] += INSTALL
        postgres.update({"COPYRIGHT": "Theirs\n",
                         CONFIG: '\n#ifndef WIN32\n#define DEFAULT_PGSOCKET_DIR  "/tmp"\n#else\n'})
        self.addCleanup(os.umask, os.umask(0o077))
        self.deb = Path(self.succeeds("package", "--only=deb", "--out=out", "--source",
                                      self.tarball(postgres), *flags))
        self.dpkg("--raw-extract", self.root / "root")
        return self.root / "root/usr/lib/bufscale/18"

    def dpkg(self, action: str, *arguments: str | Path) -> str:
        return subprocess.check_output(["dpkg-deb", action, self.deb, *arguments], text=True)

    def test_it_keeps_to_its_own_directories(self) -> None:
        prefix = self.make()
        self.assertRegex(self.deb.name, r"^bufscale-18_18\.6\+bufscale1\.4_\w+\.deb$")
        self.assertRegex(self.dpkg("--field", "Depends"), r"^libc6 \(>= ")
        self.assertEqual(sorted(os.listdir(self.root / "root/DEBIAN")),
                         ["control", "md5sums", "postinst", "preinst", "prerm", "triggers"])
        self.assertIn("release=18.6 ", (self.root / "root/DEBIAN/preinst").read_text())
        self.assertTrue((self.root / "root/usr/share/doc/bufscale-18/CHANGELOG.md").exists())
        for line in self.dpkg("--contents").splitlines():
            self.assertRegex(line, r"^(drwxr-xr-x root/root |(-rw.r-.r-.|lrwxrwxrwx) root/root .* "
                                   r"\./(usr/(lib/bufscale/18/|share/doc/bufscale-18/|"
                                   r"bin/bufscale-cluster ->)|etc/.*\.d/bufscale-18 ->))")
        self.assertIn("exit status", subprocess.check_output(
            [sys.executable, "-EsB", prefix / "share/scripts/bufscale-cluster", "-h"], text=True))
        self.assertTrue((prefix / "share/monitoring/alerts.yaml").exists())
        self.assertIn("wildcard", (prefix / "lib/pgxs/src/Makefile.global").read_text())
        self.assertEqual((prefix / "bin/postgres").read_text(), "our bufmgr\nstock lock\n")
        self.assertEqual((prefix / "lib/libpq.pc").read_text(), "prefix=/usr/lib/bufscale/18\n")
        self.assertIn("/var/run/postgresql", (prefix / "lib/pg_config_manual.h").read_text())
        self.fails("did not install", "build", "--prefix", prefix)

    def test_with_no_terminal_nothing_is_installed_unless_told(self) -> None:
        calls = self.root / "calls"
        write_files(self.bin, {"cc": "#!/bin/sh\nexit 1\n",  # so no header is found
                               "dpkg-checkbuilddeps": "#!/bin/sh\n",
                               "apt-get": f'#!/bin/sh\necho "$@" >>{calls}\nexit 100\n',
                               "sudo": '#!/bin/sh\nshift\nexec "$@"\n'})
        for script in ("package", "build"):
            with self.subTest(script):
                calls.write_text("")
                said = self.fails("Give --yes", script)
                self.assertRegex(said, "apt-get install --no-install-recommends .*zlib1g-dev")
                self.assertEqual(calls.read_text(), "")
                self.fails("installation failed with status 100", script, "--yes")
                self.assertRegex(calls.read_text(), "install -y .*zlib1g-dev")

    def test_features_can_be_added_and_taken_away(self) -> None:
        prefix = self.make("--without-ssl", "--without-tcl", "--disable-nls", "--with-bonjour")
        flags = (prefix / "lib/config.status").read_text()
        for wanted in ("lz4", "zstd", "libxml", "liburing", "libnuma", "llvm", "perl", "bonjour"):
            self.assertIn(f"--with-{wanted}\n", flags)
        self.assertNotRegex(flags, "ssl|tcl|nls")

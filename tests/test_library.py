"""Commands, packages and servers: what the other scripts build on."""

from __future__ import annotations

import contextlib
import io
import os
import shutil
import signal
import subprocess
import sys
import unittest
from pathlib import Path
from unittest import mock

from support import REPO, Sandbox, alive, wait_until, write_files

from bufscale import packages, paths, process
from bufscale.cli import Failure
from bufscale.cluster import Cluster, Install


class Commands(Sandbox):
    def test_failure_shows_the_end_of_this_commands_log(self) -> None:
        log = self.root / "log"
        process.run(["echo", "earlier"], log=log)
        with self.assertRaisesRegex(Failure, "status 3\n1\n2\nThe whole log is"):
            process.run(["sh", "-c", "seq 2; exit 3"], log=log)

    def test_timeout_kills_the_whole_group(self) -> None:
        with self.assertRaisesRegex(Failure, "did not finish"):
            process.run(["sh", "-c", "sleep 60 & echo $! > pid; wait"], cwd=self.root, timeout=1)
        wait_until(lambda: not alive(int((self.root / "pid").read_text())), 5)

    def test_a_signal_while_a_command_starts_leaves_no_process(self) -> None:
        program = """if True:
            import signal, subprocess
            from bufscale import cli, process
            class Signalled(subprocess.Popen):
                def __init__(self, *args, **options):
                    super().__init__(*args, **options)
                    print(self.pid, flush=True)
                    signal.raise_signal(signal.SIGINT)
            subprocess.Popen = Signalled
            cli.run_main(lambda: process.run(["sleep", "60"]).returncode)"""
        done = process.run([sys.executable, "-c", program], cwd=REPO / "scripts", check=False)
        self.assertEqual((done.returncode, alive(int(done.stdout))), (130, False))

    def test_the_users_pg_variables_do_not_reach_a_command(self) -> None:
        os.environ["PGDATA"] = "theirs"
        self.assertEqual(process.output(["sh", "-c", "echo $PGDATA$PGUSER"],
                                        env={"PGUSER": "ours"}), "ours")

    def test_the_server_account_is_not_root_and_can_use_a_scratch_directory(self) -> None:
        with paths.scratch_dir() as scratch:
            process.run(["touch", scratch / "file"], as_server=True)
            self.assertNotEqual((scratch / "file").stat().st_uid, 0)
        self.assertFalse(scratch.exists())


class Packages(Sandbox):
    """With a PATH that holds nothing but mocks."""

    def require(self, manager: str, answer: str | None = None, works: bool = True) -> str:
        mocks = self.root / manager
        action = f"{shutil.which('cp')} $0 {mocks}/tool" if works else "exit 100"
        write_files(mocks, {manager: f"#!/bin/sh\n{action}\n",
                            "sudo": '#!/bin/sh\n[ "$1" = -n ] && shift\nexec "$@"\n'})
        stdin = mock.Mock(isatty=lambda: answer is not None, readline=lambda: answer)
        with mock.patch.dict(os.environ, PATH=str(mocks)), mock.patch("sys.stdin", stdin), \
                contextlib.redirect_stderr(io.StringIO()) as said:
            packages.require(packages.program("sudo"), packages.program("tool", "a-dev", "a-devel"))
        return said.getvalue()

    def test_installs_only_what_is_missing_and_only_once(self) -> None:
        self.assertIn("apt-get install -y --no-install-recommends --no-upgrade --no-remove a-dev\n",
                      self.require("apt-get"))
        self.assertEqual(self.require("apt-get"), "")

    def test_an_ordinary_user_at_a_terminal_is_asked_and_gets_sudo(self) -> None:
        with mock.patch("os.geteuid", return_value=1000):
            for refusal in ("n\n", ""):
                with self.assertRaisesRegex(Failure, "nothing was installed"):
                    self.require("dnf", refusal)
            self.assertFalse((self.root / "dnf/tool").exists())
            self.assertIn("  sudo dnf install -y a-devel\n", self.require("dnf", "y\n"))

    def test_failures_say_what_to_install(self) -> None:
        with self.assertRaisesRegex(Failure, "(?s)status 100.*dnf install -y a-devel"):
            self.require("dnf", works=False)
        with self.assertRaisesRegex(Failure, "neither apt-get nor dnf.*a-dev"):
            self.require("pacman")


class Clusters(unittest.TestCase):
    """With any real PostgreSQL: the distribution's, or a cached build without sanitizers."""

    def setUp(self) -> None:
        servers = [*Path("/usr/lib/postgresql").glob("*/bin/postgres"),
                   *paths.cache_dir().glob("builds/patched-*/install/bin/postgres")]
        if not servers:
            self.skipTest("no PostgreSQL is installed or built")
        self.install = Install(servers[0].parents[1])
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        self.datadir = stack.enter_context(paths.scratch_dir()) / "my data"

    def test_life_cycle(self) -> None:
        with Cluster(self.install, self.datadir, {"my.text": "it's \\", "fsync": False}) as cluster:
            cluster.initdb()
            cluster.start()
            self.assertEqual(cluster.sql("SHOW my.text; SHOW listen_addresses; SHOW fsync"),
                             "it's \\\n\noff")
            cluster.sql("CREATE TABLE t AS VALUES (1, 2)")
            with self.assertRaisesRegex(Failure, "division by zero"):
                cluster.sql("SELECT 1 / 0")
            cluster.kill()
            cluster.settings["shared_buffers"] = "lots"
            with self.assertRaisesRegex(Failure, "(?s)did not start.*shared_buffers"):
                cluster.start()
            del cluster.settings["shared_buffers"]
            cluster.start(self.install)
            self.assertEqual(cluster.sql("TABLE t"), "1|2")
            pids, socket_dir = [cluster.pid, *cluster.children()], cluster.socket_dir
        self.assertGreater(len(pids), 3)
        self.assertEqual(list(filter(alive, pids)), [])
        self.assertFalse(socket_dir.exists())

    def test_a_signal_leaves_no_server(self) -> None:
        with Cluster(self.install, self.datadir) as cluster:
            cluster.initdb()
        program = """if True:
            import pathlib, sys
            from bufscale import cli, cluster
            def main():
                prefix, datadir = map(pathlib.Path, sys.argv[1:])
                with cluster.Cluster(cluster.Install(prefix), datadir, {"fsync": "off"}) as server:
                    server.start()
                    print(server.pid, *server.children(), flush=True)
                    server.sql("SELECT pg_sleep(60)")
            cli.run_main(main)"""
        for signum in (signal.SIGINT, signal.SIGTERM):
            with subprocess.Popen([sys.executable, "-c", program, self.install.prefix,
                                   self.datadir], cwd=REPO / "scripts", text=True,
                                  stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
                assert child.stdout
                pids = list(map(int, child.stdout.readline().split()))
                child.send_signal(signum)
                self.assertIn(f"interrupted by {signum.name}", child.communicate()[1])
            self.assertEqual(child.returncode, 128 + signum)
            self.assertGreater(len(pids), 3)
            self.assertEqual(list(filter(alive, pids)), [])

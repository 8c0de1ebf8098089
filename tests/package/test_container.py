"""The image "bufscale", beside its base "stand-in". The stage package-container makes both, and
gives these tests their own network, processes, System V memory and /dev/shm of 64MB."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

if "BUFSCALE_SCRATCH" not in os.environ:
    raise SystemExit("These tests need images. Run them with `scripts/test package-container`.")

SCRATCH = Path(os.environ["BUFSCALE_SCRATCH"])
BASE, OURS = "stand-in", "bufscale"
VARIABLES = ("POSTGRES_USER=owner", "POSTGRES_PASSWORD=secret", "POSTGRES_DB=shop",
             "POSTGRES_INITDB_ARGS=--no-sync --auth-host=scram-sha-256")
SERVER = "SELECT version() ~ 'bufscale', current_setting('dynamic_shared_memory_type')"
# Its hash table takes about 100MB.
JOIN = """SET work_mem = '128MB'; SET enable_mergejoin = off; SET parallel_setup_cost = 0;
          {} SELECT count(*) FROM wide a JOIN wide b USING (id, filler)"""
FULL = "could not resize shared memory segment.*No space left"
CONTAINERS = {}


def run(*command):
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode != 0:
        raise AssertionError(f"{command} failed: {result.stdout}{result.stderr}")
    return result.stdout.strip()


def configuration(image):
    return json.loads(run("buildah", "inspect", "--type=image", image))["OCIv1"]["config"]


def inside(image, *command):
    return run("buildah", "run", CONTAINERS[image], *command)


def sql(statements, password="secret"):
    """Over TCP, to an address at which a server for `localhost` would not listen."""
    return inside(BASE, "psql", "-XAtq", "-c", statements,
                  f"host=127.0.0.2 user=owner dbname=shop password={password}")


def system_v_bytes():
    return sum(int(line.split()[3])
               for line in Path("/proc/sysvipc/shm").read_text().splitlines()[1:])


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError("still not so after five minutes")
        time.sleep(0.2)


def setUpModule():
    for image in (BASE, OURS):
        CONTAINERS[image] = run("buildah", "from", "--pull-never", image)
        # Or else Buildah sometimes mounts a volume of its own in place of the one that we give.
        run("buildah", "config", "--volume=/var/lib/postgresql-", CONTAINERS[image])


class Image(unittest.TestCase):
    def setUp(self):
        self.home = Path(tempfile.mkdtemp(dir=SCRATCH))
        self.volume, self.scripts = self.home / "volume", self.home / "scripts"
        for directory in (self.volume, self.scripts):
            directory.mkdir()
            directory.chmod(0o1777)
        self.data = self.volume / "18/docker"

    @contextlib.contextmanager
    def serving(self, image, *arguments, user="0"):
        """What `docker run` and `docker stop` do."""
        settings, log = configuration(image), self.home / "log"
        with log.open("w") as output:
            container = subprocess.Popen(
                ["buildah", "run", f"--user={user}", *(f"--env={one}" for one in VARIABLES),
                 f"--volume={self.volume}:/var/lib/postgresql",
                 f"--volume={self.scripts}:/docker-entrypoint-initdb.d", CONTAINERS[image],
                 "sh", "-c", 'echo $$; exec "$@"', "sh",
                 *settings["Entrypoint"], *(arguments or settings["Cmd"])],
                stdin=subprocess.DEVNULL, stdout=output, stderr=output)

        def ready():
            self.assertIsNone(container.poll(), log.read_text())
            return "ready to accept" in log.read_text().partition("listening on IPv4")[2]

        wait_until(ready)
        first_process = int(log.read_text().split()[0])
        try:
            yield
        finally:
            os.kill(first_process, signal.Signals[settings["StopSignal"]])
            container.wait(300)
        self.assertEqual(container.returncode, 0)
        self.assertRegex(log.read_text().partition("listening on IPv4")[2],
                         "(?s)received fast shutdown request.*database system is shut down")

    def test_it_is_configured_like_its_base(self):
        self.assertEqual(configuration(OURS), configuration(BASE))
        self.assertEqual(inside(OURS, "postgres", "-V").split()[:3],
                         inside(BASE, "postgres", "-V").split()[:3])
        self.assertEqual(inside(OURS, "find", "/", "-xdev", "-name", "bufscale*.deb",
                                "-o", "-name", "cc1"), "")

    def test_a_new_volume(self):
        (self.scripts / "first.sql").write_text(
            f"CREATE EXTENSION bufscale; CREATE TABLE first (ours, memory) AS {SERVER};")
        with self.serving(OURS):
            self.assertEqual(sql(f"{SERVER}; TABLE first").split(), ["t|sysv"] * 2)
            self.assertEqual(sql("SELECT state, pg_jit_available() FROM bufscale_pool"), "steady|t")
            self.assertEqual(sql("SELECT datcollate FROM pg_database WHERE datname = 'shop'"),
                             "en_US.utf8")
            with self.assertRaisesRegex(AssertionError, "password authentication failed"):
                sql("SELECT", password="wrong")
        self.assertEqual(self.data.stat().st_uid, 999)

    def test_any_user_and_the_servers_arguments(self):
        with self.serving(OURS, "-c", "bufscale.pool_size=32MB", user="4321:4321"):
            sql("CREATE EXTENSION bufscale")
            self.assertEqual(sql("SELECT target_buffers FROM bufscale_pool"), "4096")
        self.assertEqual(self.data.stat().st_uid, 4321)

    def test_the_arguments_that_must_come_first(self):
        self.assertIn("bufscale", inside(OURS, "postgres", "--version"))
        self.assertIn("Usage:", inside(OURS, "postgres", "--help"))
        self.assertIn("shared_buffers", inside(OURS, "postgres", "--describe-config"))
        self.assertIn("bufscale", inside(OURS, "gosu", "postgres", "sh", "-ec", """
            export PGDATA=/tmp/single; pg_ctl -s init -o --no-sync
            echo 'SELECT version()' | postgres --single postgres"""))

    def test_a_parallel_hash_join_on_a_volume_of_the_base(self):
        with self.serving(BASE):
            sql("CREATE TABLE wide AS SELECT id, repeat(md5(id::text), 30) AS filler "
                "FROM generate_series(1, 100000) id; ANALYZE wide")
            with self.assertRaisesRegex(AssertionError, FULL):
                sql(JOIN.format(""))
        with self.serving(OURS, "postgres", "-c", "dynamic_shared_memory_type=posix"):
            with self.assertRaisesRegex(AssertionError, FULL):
                sql(JOIN.format(""))
        with self.serving(OURS, "postgres", "-c", "max_connections=50"):
            self.assertIn("Parallel Hash Join", sql(JOIN.format("EXPLAIN")))
            self.assertEqual(sql(JOIN.format("")), "100000")
            wait_until(lambda: system_v_bytes() < 8 << 20)  # the memory is given back
            sql("DELETE FROM wide WHERE id > 10")
        self.assertEqual(system_v_bytes(), 0)
        with self.serving(BASE):
            self.assertEqual(sql(f"{SERVER}; SELECT count(*) FROM wide").split(), ["f|posix", "10"])

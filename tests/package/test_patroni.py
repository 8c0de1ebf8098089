"""A rolling switch under Patroni, and the way back, as docs/operating.md describes them."""

import json
import shutil
import subprocess
import threading
import unittest
from pathlib import Path

from throwaway import OURS, STOCK, psql, sh, wait_until

HOME = Path("/srv/patroni")
MEMBERS = {"a": 5511, "b": 5512, "c": 5513}
PRIMARY = ("host=/run/postgresql,/run/postgresql,/run/postgresql dbname=postgres "
           f"port={','.join(map(str, MEMBERS.values()))} target_session_attrs=read-write")
CONFIG = """
scope: shop
name: {name}
etcd3: {{host: "127.0.0.1:2379"}}
restapi: {{listen: "127.0.0.1:{api}", connect_address: "127.0.0.1:{api}"}}
bootstrap:
  initdb: [no-sync, {{encoding: UTF8}}]
  dcs:
    ttl: 120
    loop_wait: 1
    retry_timeout: 50
    synchronous_mode: true
    postgresql:
      use_pg_rewind: true
      parameters:
        shared_preload_libraries: $libdir/pg_cron
        fsync: "off"
postgresql:
  bin_dir: {stock}/bin
  data_dir: {home}/{name}
  pgpass: {home}/{name}.pgpass
  listen: 127.0.0.1:{port}
  connect_address: 127.0.0.1:{port}
  pg_hba: [local all all peer, host all all 127.0.0.1/32 trust,
           host replication all 127.0.0.1/32 trust]
  authentication:
    superuser: {{username: postgres}}
    replication: {{username: replicator, password: replicator}}
"""


def patronictl(arguments):
    return sh(f"patronictl -c {HOME}/a.yml {arguments} 2>>{HOME}/patronictl.log")


def members():
    return {row["Member"]: row for row in json.loads(patronictl("list -f json"))}


def with_role(role):
    return [name for name, row in members().items() if row["Role"] == role]


class Patroni(unittest.TestCase):
    def spawn(self, name, *command):
        with (HOME / f"{name}.log").open("a") as log:
            self.children[name] = subprocess.Popen(command, user="postgres", group="postgres",
                                                   cwd=HOME, stdout=log, stderr=log)

    def end(self, name):
        """As systemd does it. Patroni 4.1.5 can wait for its logging thread for ever."""
        child = self.children.pop(name)
        child.terminate()
        try:
            child.wait(120)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()

    def clean_up(self):
        for name in reversed(list(self.children)):
            self.end(name)
        for name in MEMBERS:
            print(sh(f"grep -Hv 'no action' {HOME}/{name}.log | tail -n 30", None))
        shutil.rmtree(HOME)

    def setUp(self):
        sh(f"ip link set lo up; install -d -o postgres {HOME} /run/postgresql")
        self.children, self.acknowledged, self.writing = {}, [], True
        self.addCleanup(self.clean_up)
        self.spawn("etcd", "etcd", "--unsafe-no-fsync")  # it listens on loopback by default
        for name, port in MEMBERS.items():
            (HOME / f"{name}.yml").write_text(
                CONFIG.format(name=name, port=port, api=port + 3000, home=HOME, stock=STOCK))
            self.spawn(name, "patroni", f"{name}.yml")
        self.wait_until_healthy()
        psql("CREATE EXTENSION pg_cron; CREATE TABLE log (n int PRIMARY KEY)", PRIMARY)

    def wait_until_healthy(self):
        wait_until(lambda: sorted(row["State"] for row in members().values())
                   == ["running", "streaming", "streaming"] and with_role("Sync Standby"))

    def write(self):
        number, pause = 0, threading.Event()
        while self.writing:
            number += 1
            try:
                psql(f"INSERT INTO log VALUES ({number})", PRIMARY)
                self.acknowledged.append(number)
            except AssertionError:
                pass  # there is no primary for a moment
            pause.wait(0.2)

    def assert_replicates(self):
        """A new commit, and every earlier one, reaches all members."""
        self.wait_until_healthy()
        count = len(self.acknowledged)
        wait_until(lambda: len(self.acknowledged) > count)
        wanted = set(map(str, list(self.acknowledged)))
        for port in MEMBERS.values():
            wait_until(lambda: wanted <= set(psql("TABLE log", f"-p{port}").split()))

    def move(self, name, old, new):
        back = "--back" if new == STOCK else ""
        self.assertIn("no problem", sh(f"bufscale-cluster check {back} -D {HOME}/{name}"))
        sh(f"sed -i 's|bin_dir: {old}/bin|bin_dir: {new}/bin|' {HOME}/{name}.yml")
        self.end(name)
        self.assertFalse((HOME / name / "postmaster.pid").exists(), "the server has not stopped")
        self.spawn(name, "patroni", f"{name}.yml")
        wait_until(lambda: psql("SELECT version() ~ 'bufscale', count(*) FROM cron.job",
                                f"-p{MEMBERS[name]}") == ("f|0" if back else "t|0"))
        self.assert_replicates()

    def roll(self, old, new):
        [leader] = with_role("Leader")
        for name in MEMBERS.keys() - {leader}:
            self.move(name, old, new)
        self.switch_over("runs stock PostgreSQL", 1)  # the leader does, or else the candidate
        self.move(leader, old, new)

    def switch_over(self, warming_says, status):
        [leader], [candidate] = with_role("Leader"), with_role("Sync Standby")
        self.assertIn(warming_says, sh(f"bufscale-cluster warm -D {HOME}/{candidate}", status))
        patronictl(f"switchover --force --candidate {candidate}")
        wait_until(lambda: with_role("Leader") not in ([], [leader]))
        self.assert_replicates()

    def switch_over_warm(self):
        """As in the roll for an update, when every member runs bufscale."""
        psql("CREATE SCHEMA bufscale; CREATE EXTENSION bufscale SCHEMA bufscale", PRIMARY)
        self.assert_replicates()
        self.switch_over("warmed the cache with", 0)
        psql("DROP EXTENSION bufscale", PRIMARY)
        self.assert_replicates()

    def test_there_and_back_with_no_commit_lost(self):
        writer = threading.Thread(target=self.write)
        writer.start()
        try:
            self.roll(STOCK, OURS)
            self.assertIn("bufscale is running", sh("dpkg --remove bufscale-18", 1))
            self.switch_over_warm()
            self.roll(OURS, STOCK)
        finally:
            self.writing = False
            writer.join(60)
        print(f"{len(self.acknowledged)} commits were acknowledged, and all members have them.")

        # As Debian's Patroni lays a member out.
        config = Path("/etc/postgresql/18/member")
        self.addCleanup(shutil.rmtree, config)
        sh(f"""mkdir -p {config}; cp -p {HOME}/a/postgresql*.conf {config}
               echo "data_directory = '{HOME}/a'" >>{config}/postgresql.conf""")
        self.assertIn("Patroni runs 18/member", sh("bufscale-cluster switch member", 1))

"""The server is not killed for memory where stock would live. run.py runs these."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path

import harness
import test_huge_pages
from harness import BLOCK, CGROUP, MB

ONE_NODE = ((2048, 2),)

# A preloaded library under which the kernel seems to be of another release.
OTHER_RELEASE = """
    #include <stdlib.h>
    #include <string.h>
    #include <sys/syscall.h>
    #include <sys/utsname.h>
    #include <unistd.h>

    int uname(struct utsname *names)
    {
        int result = syscall(SYS_uname, names);
        strcpy(names->release, getenv("RELEASE"));
        return result;
    }"""


class Limited:
    """What must hold under each kind of limit. The server's group is CGROUP."""

    machine = ONE_NODE
    limit_file: Path
    no_limit = "max"

    def setUp(self) -> None:
        super().setUp()
        # With nothing to clean, the writer hibernates as soon as it has tried each range once.
        self.settings.update(bgwriter_lru_maxpages=0, max_locks_per_transaction=64)
        self.addCleanup(self.limit_file.write_text, self.no_limit)

    def shared_memory(self) -> int:
        return int(re.search(r"(?m)^shmem (\d+)", (CGROUP / "memory.stat").read_text())[1])

    def pool(self) -> tuple[int, str]:
        return self.db.rows("SELECT active_buffers, state FROM bufscale_pool")[0]

    def start_and_fill(self, huge_pages: str) -> None:
        self.start(*harness.IN_CGROUP, huge_pages=huge_pages)
        self.fill(40 * MB)
        self.wait_for(lambda: self.db.value("SELECT count(*) FROM pg_stat_activity"
                                            " WHERE wait_event = 'BgwriterHibernate'"))

    def test_nothing_is_committed_ahead_where_room_is_short(self):
        self.settings.update({"shared_buffers": 512 * MB // BLOCK, "bufscale.memory_guard": False})
        self.limit_file.write_text(str(600 * MB))
        self.start_and_fill("off")
        without = self.shared_memory()
        self.start_and_fill("auto")
        self.wait_for(lambda: self.huge_bytes() >= 24 * MB)  # what is fully used can be huge
        self.assertLess(self.shared_memory() - without, 2 * MB)

    def test_a_refused_growth_is_refused_at_the_next_start_too(self):
        ceiling, small = 1024 * MB // BLOCK, 32 * MB // BLOCK
        self.settings.update({"shared_buffers": ceiling, "bufscale.memory_guard": False})
        self.limit_file.write_text(str(200 * MB))
        self.start(*harness.IN_CGROUP, pool_size=small)
        self.settings["bufscale.pool_size"] = ceiling
        self.server.write_settings()
        os.kill(self.server.pid, signal.SIGHUP)
        self.wait_for(lambda: self.db.rows("SELECT target_buffers, state FROM bufscale_pool")
                      in ([(ceiling, "short of memory")], [(ceiling, "steady")])
                      or self.pool()[0] > small)
        self.assertEqual(self.pool(), (small, "short of memory"))

        # 0 asks for the ceiling, and the last size is out of range as well.
        for size in (ceiling // 2, ceiling, 0, ceiling + 1):
            self.start(*harness.IN_CGROUP, pool_size=size)
            self.assertLess(self.pool()[0] * BLOCK, 100 * MB)
            self.wait_for(lambda: "not enough memory to grow" in self.server.log.read_text())
        self.crash()
        self.fill(240 * MB)
        self.assertEqual(re.findall(r"by signal (\d+)", self.server.log.read_text()), ["9"])

        self.limit_file.write_text(self.no_limit)
        self.settings["bufscale.pool_size"] = ceiling // 4
        self.server.write_settings()
        os.kill(self.server.pid, signal.SIGHUP)
        self.wait_for(lambda: self.pool() == (ceiling // 4, "steady"))


class MemoryMax(Limited, test_huge_pages.HugeCase):
    limit_file = CGROUP / "memory.max"


class MemoryHigh(Limited, test_huge_pages.HugeCase):
    limit_file = CGROUP / "memory.high"


class Version1(Limited, test_huge_pages.HugeCase):
    """As in a container, the group that has the limit lies above all that the server sees."""

    setup = f"""
        mount -t tmpfs none /sys/fs/cgroup
        cd /sys/fs/cgroup
        mkdir host memory {CGROUP}
        mount -t cgroup -o memory none host
        mkdir -p host/pod/server
        mount --bind host/pod/server memory
        mount --bind host/pod/server {CGROUP}
        chmod 666 memory/cgroup.procs host/pod/memory.limit_in_bytes
    """
    limit_file = Path("/sys/fs/cgroup/host/pod/memory.limit_in_bytes")
    no_limit = "-1"


class Kernel(test_huge_pages.HugeCase):
    machine = ONE_NODE

    def test_a_core_dump_holds_the_pool_and_not_the_ceiling(self):
        self.settings["shared_buffers"] = 1024 * MB // BLOCK
        self.start("prlimit", "--core=unlimited", pool_size=32 * MB // BLOCK)
        # An unlogged table's row is in no WAL buffer, and another process has made it.
        self.db.rows("CREATE UNLOGGED TABLE marked AS SELECT repeat('in the pool ', 3)")
        os.kill(self.writer(), signal.SIGABRT)
        self.wait_for(lambda: self.server.log.read_text().count(harness.READY) == 2)
        self.connect().rows("DROP TABLE marked")

        core = self.server.datadir / "core"
        self.addCleanup(core.unlink)
        self.assertLess(core.stat().st_size, 200 * MB)
        self.assertTrue(3 * b"in the pool " in core.read_bytes())

    def test_a_release_that_may_corrupt_huge_pages(self):
        with tempfile.TemporaryDirectory() as directory:
            library = f"{directory}/release.so"
            subprocess.run(["cc", "-shared", "-fPIC", "-o", library, "-x", "c", "-"],
                           input=OTHER_RELEASE, text=True, check=True)
            seeming = ("env", f"LD_PRELOAD={library}")

            self.start(*seeming, "RELEASE=6.12.77+deb13-amd64")
            self.assert_off(r"Linux 6\.12\.77\+deb13-amd64 may corrupt .* = on overrides")
            self.start(*seeming, "RELEASE=6.12.78+deb13-amd64")
            self.assert_on()
            self.start(*seeming, "RELEASE=6.12.77+deb13-amd64", huge_pages="on")
            self.assert_on()

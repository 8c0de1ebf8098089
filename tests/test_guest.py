"""scripts/numa-guest. A boot takes ten seconds, so each one answers several questions."""

from __future__ import annotations

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from support import REPO
from bufscale import guest, guest_image

OBSTACLE = guest_image.obstacle()


def numa_guest(*args: str, cwd: str | None = None) -> subprocess.CompletedProcess:
    return subprocess.run([REPO / "scripts/numa-guest", *args], cwd=cwd, capture_output=True,
                          stdin=subprocess.DEVNULL, text=True, timeout=600)


class Arguments(unittest.TestCase):
    def test_bad_ones_are_refused(self):
        for args, message in (
                ("--nodes 2", "required: COMMAND"),
                ("-- true", "required: --nodes"),
                ("--nodes 0 -- true", "--nodes must be between"),
                ("--nodes 2 --memory 1G -- true", "'1G' is not a number"),
                ("--nodes 2 --memory 64 -- true", "--memory must add up to at least"),
                ("--nodes 3 --cpus 1,1 -- true", "one for each of the 3 nodes"),
                ("--nodes 2 --cpus 1,0 --memory 512,0 -- true", "needs memory or a CPU"),
                ("--nodes 2 --timeout 0 -- true", "--timeout must be positive")):
            with self.subTest(args):
                result = numa_guest(*args.split())
                self.assertEqual(result.returncode, 2)
                self.assertIn(message, result.stderr)


class Console(unittest.TestCase):
    def last_words(self, lines):
        with tempfile.NamedTemporaryFile("w") as console:
            print(*lines, sep="\n", file=console, flush=True)
            return guest.last_words(Path(console.name)).splitlines()

    def test_a_long_trace_does_not_hide_the_cause_of_a_panic(self):
        panic = ["Kernel panic - not syncing: Out of memory"] + ["? frame"] * 100
        self.assertEqual(self.last_words(["booting"] + panic), panic)

    def test_without_a_panic_the_end_is_shown(self):
        lines = [f"line {number}" for number in range(100)]
        self.assertEqual(self.last_words(lines), lines[-40:])


@unittest.skipIf(OBSTACLE, OBSTACLE)
class Boots(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        guest_image.ensure_image()  # so that its messages do not mix with the command's

    def test_a_command_runs_among_our_files(self):
        script = """
            echo "$1"; cat private
            (cd /sys/devices/system/node; cat online has_memory has_cpu)
            cat /proc/sys/vm/nr_hugepages
            test "$(id -u)" != 0 && echo not root
            touch /var/tmp/bufscale-guest 2>&1 | grep -o 'Read-only file system'
            echo writable >"$PWD.new" && cat "$PWD.new"
            sleep 1000 &
            echo first >&2; echo second >/dev/stderr
            exit 42
        """
        with tempfile.TemporaryDirectory(prefix="a b,", dir="/tmp") as directory:
            Path(directory, "private").write_text("from the host\n")
            result = numa_guest(
                "--nodes", "3", "--memory", "256,0,256", "--cpus", "1,1,0",
                "--setup", "echo 3 >/proc/sys/vm/nr_hugepages",
                "--", "sh", "-c", script, "sh", "it's $one  --word", cwd=directory)
            self.assertFalse(os.path.exists(directory + ".new"))
        self.assertEqual(result.stderr, "first\nsecond\n")
        self.assertEqual(result.stdout.splitlines(), [
            "it's $one  --word", "from the host", "0-2", "0,2", "0-1", "3", "not root",
            "Read-only file system", "writable"])
        self.assertEqual(result.returncode, 42)

    def test_a_kernel_panic_is_a_failure(self):
        result = numa_guest("--nodes", "1", "--root", "--",
                            "sh", "-c", "echo c >/proc/sysrq-trigger")
        self.assertEqual(result.returncode, guest.GUEST_FAILED)
        self.assertIn("the guest died", result.stderr)
        self.assertIn("Kernel panic", result.stderr)

    def test_a_failed_setup_keeps_the_command_from_running(self):
        result = numa_guest("--nodes", "1", "--setup", "false; true", "--", "echo", "ran")
        self.assertEqual((result.returncode, result.stdout), (guest.GUEST_FAILED, ""))
        self.assertIn("setup of the guest failed", result.stderr)

    def test_a_hang_is_a_failure(self):
        result = numa_guest("--nodes", "1", "--timeout", "1", "--", "sleep", "1000")
        self.assertEqual(result.returncode, guest.GUEST_FAILED)
        self.assertIn("still running after 1 seconds", result.stderr)

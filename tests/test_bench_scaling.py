"""--preset scaling on machines that we do not have: its plan, and its page."""

from __future__ import annotations

import contextlib
import io
import sys
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path
from unittest import mock

from support import REPO, write_files
from test_bench_report import measured

sys.path.insert(0, str(REPO / "bench"))

from bufbench import flags, machine, planner, publish, results, room, summary  # noqa: E402
from bufscale import packages  # noqa: E402

GB = 1 << 30


@contextlib.contextmanager
def host(cpus, nodes, gigabytes, disk_gigabytes=500, cgroup=None, cgroups="0::/a/b"):
    """The kernel's files for such a machine. Each node is a socket, and a core has two threads."""
    each = cpus // nodes
    files = {"self": cgroups, **{f"cgroup/{name}": text for name, text in (cgroup or {}).items()}}
    for cpu in range(cpus):
        files[f"cpu/cpu{cpu}/topology/physical_package_id"] = str(cpu // each)
        files[f"cpu/cpu{cpu}/topology/thread_siblings_list"] = f"{cpu & ~1}-{cpu | 1}"
        files[f"cpu/cpu{cpu}/cache/index3/shared_cpu_list"] = str(cpu // each)
        files[f"cpu/cpu{cpu}/cache/index3/size"] = "32768K"
    for node in range(nodes):
        files[f"node/node{node}/cpulist"] = f"{node * each}-{node * each + each - 1}"
        files[f"node/node{node}/meminfo"] = f"Node {node} MemTotal: {(gigabytes << 20) // nodes} kB"
        files[f"node/node{node}/distance"] = " ".join(
            "10" if other == node else "21" for other in range(nodes))
    with tempfile.TemporaryDirectory() as name, mock.patch.multiple(
            machine, _SYSTEM=Path(name), _CGROUPS=Path(name, "cgroup"),
            _OUR_CGROUPS=Path(name, "self"), cpus=lambda: list(range(cpus)),
            meminfo=lambda key: gigabytes * GB * key.startswith("Mem")), \
            mock.patch("shutil.disk_usage", return_value=mock.Mock(free=disk_gigabytes * GB)), \
            mock.patch("resource.getrlimit", return_value=(-1, -1)), \
            contextlib.redirect_stderr(io.StringIO()) as said:
        write_files(Path(name), files)
        yield said


def plan(*words):
    args = flags.parse(["--preset=scaling", *words])
    planner.shrink_preset(args, Path(), machine.cpus())
    made = planner.make(args, planner.expected_builds(args), machine.cpus())
    room.check_load(made, Path(), 1)
    return made


def values(made, name):
    return list(dict.fromkeys(getattr(case, name) for case in made.cases))


class Sizing(unittest.TestCase):
    def test_the_clients_the_data_and_the_time_follow_the_cores(self):
        for machine_, clients, scale, minutes in (
                ((2, 1, 24), [1, 2, 4, 8], 24, 7),
                ((16, 1, 64), [1, 4, 8, 16, 32, 64], 100, 60),
                ((192, 4, 768), [1, 12, 48, 96, 192, 384, 768], 192, 60)):
            with self.subTest(machine_), host(*machine_) as said:
                made = plan()
                self.assertEqual((values(made, "clients"), made.scale), (clients, scale))
                self.assertTrue(0.7 * minutes < made.seconds() / 60 <= minutes, made.seconds())
                self.assertGreaterEqual(made.rounds, 2 * made.blocks)
                self.assertGreaterEqual(made.blocks, 6)
                self.assertEqual([case.clients for case in made.cases if case.control],
                                 [machine_[0]])
                self.assertEqual(said.getvalue(), "")

    def test_every_proposal_has_a_curve_and_only_several_nodes_have_a_pinned_one(self):
        with host(16, 1, 64):
            made = plan()
        for name in "Alekseev", "Freund", "Sokolov", "Kapila", "Vondra", "all data cached":
            self.assertIn(name, " ".join(values(made, "curve")))
        self.assertEqual([case.pool_mb > made.megabytes for case in made.cases],
                         ["cached" in case.curve for case in made.cases])
        self.assertEqual(values(made, "pin"), ["none"])
        with host(192, 4, 768):
            self.assertEqual(values(plan(), "pin"), ["none", "colocated"])

    def test_little_memory_or_disk_shrinks_it(self):
        with host(192, 2, 16) as said:
            made = plan()
        self.assertEqual(values(made, "clients")[-1], 341)
        self.assertLess(made.scale, 192)
        self.assertRegex(said.getvalue(), "end at 341 clients.*\n.*scaled down from scale 192")
        with host(2, 1, 64, disk_gigabytes=0.6):
            self.assertLess(plan().scale, 24)

    def test_a_container_s_limits_count_in_either_version_of_cgroups(self):
        two = {"a/cpu.max": "850000 100000", "a/b/cpu.max": "max 100000", "a/b/pids.max": "120",
               "memory.max": str(4 * GB), "a/memory.max": "max"}
        one = {"cpu,cpuacct/c/cpu.cfs_quota_us": "850000", "cpu,cpuacct/cpu.cfs_quota_us": "-1",
               "cpu,cpuacct/c/cpu.cfs_period_us": "100000", "cpu,cpuacct/cpu.cfs_period_us": "1000",
               "pids/c/pids.max": "120", "memory/c/memory.limit_in_bytes": str(4 * GB)}
        for files, groups in (two, "0::/a/b"), (one, "3:cpu,cpuacct:/c\n2:pids:/c\n1:memory:/c"):
            with host(192, 4, 768, cgroup=files, cgroups=groups):
                made = plan()
                self.assertRegex(" ".join(machine.layout()), r"of 8.5 CPU.* memory to 4.0GB")
            self.assertEqual((values(made, "cpus"), values(made, "pin")), (["0-7"], ["none"]))
            self.assertEqual(values(made, "clients")[-1], 20)
            self.assertLess(made.scale, 96)

    def test_flags_override_it_or_are_refused(self):
        with host(192, 4, 768) as said:
            made = plan("--clients=8,64", "--scale=1000", "--cpus=node1", "--minutes=600")
            self.assertEqual((values(made, "clients"), made.scale, values(made, "cpus")),
                             ([8, 64], 1000, ["48-95"]))
            self.assertGreater(made.seconds(), 500 * 60)
            for flag in "--ladder", "--pool=1GB", "--workload=join", "--cold":
                self.assertRaises(SystemExit, plan, flag)
                self.assertIn(f"does not go with {flag.partition('=')[0]}", said.getvalue())


class Page(unittest.TestCase):
    def test_the_page_and_the_mail_have_curves_and_topology_and_no_path(self):
        packages.require(packages.python_module("matplotlib"))
        with host(192, 4, 768):
            saved = measured(plan("--rounds=6"), {"patched": 1.5})
        slow = saved.blocks[6].case
        for block in saved.blocks:
            if block.case == slow:
                block.sides["patched"] = replace(block.sides["stock"], tps=[
                    0.9 * tps for tps in block.sides["stock"].tps])
        saved = replace(
            saved, arguments=["--preset=scaling", "--out", "private", "--patched=private/pg"],
            builds={name: replace(build, configure="'--prefix=/home/private' 'CFLAGS=-O2'")
                    for name, build in saved.builds.items()})
        with tempfile.TemporaryDirectory() as name, contextlib.redirect_stdout(io.StringIO()):
            file = Path(name, "results.json")
            results.save(file, vars(saved))
            publish.publish(file, saved, summary.summarise(saved))
            page, mail = (Path(name, one).read_text() for one in ("report.html", "mail.txt"))
        self.assertEqual((page.count("data:image/svg"), page.count("<table>")), (1, 9))
        self.assertLessEqual(max(map(len, mail.splitlines())), 72)
        self.assertRegex(mail, r"\n768 +3,500 +3,150 +0.900 +0.900 to 0.900\n")
        for text in page, " ".join(mail.split()):
            self.assertNotIn("private", text)
            for part in ("faster at 62 of the 63 points and slower at 1.", "worst ratio is 0.900",
                         "4 socket(s), 96 core(s), 192 CPU(s), 4 L3", "CFLAGS=-O2",
                         "node1: CPUs 48-95, 192GB, distances 21 10 21 21"):
                self.assertIn(part, text)


if __name__ == "__main__":
    unittest.main()

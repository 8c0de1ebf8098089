"""What the host has: CPUs, NUMA nodes and memory."""

from __future__ import annotations

import contextlib
import math
import os
import platform
import re
import time
from pathlib import Path
from typing import Iterator, Sequence

from bufscale.cluster import children_of

MB = 1 << 20
PAGE_SIZE = 8192
PAGES_PER_MB = MB // PAGE_SIZE
SHARED_MEMORY = Path("/dev/shm")
_SYSTEM = Path("/sys/devices/system")
_CGROUPS, _OUR_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def cpus() -> list[int]:
    """Those that we may run on."""
    return sorted(os.sched_getaffinity(0))


@contextlib.contextmanager
def pinned(to: list[int]) -> Iterator[None]:
    """Keep this process, and those that it starts meanwhile, on some CPUs."""
    before = cpus()
    os.sched_setaffinity(0, to)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def numa_nodes() -> int:
    return max(1, len(list(_SYSTEM.glob("node/node[0-9]*"))))


def cpu_list(text: str) -> list[int]:
    """From the kernel's notation, such as 0-3,8."""
    ranges = (part.split("-") for part in text.replace(",", " ").split())
    return sorted({cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1)})


def cpu_text(numbers: Sequence[int]) -> str:
    """The reverse of cpu_list()."""
    firsts = [cpu for cpu in numbers if cpu - 1 not in numbers]
    lasts = [cpu for cpu in numbers if cpu + 1 not in numbers]
    return ",".join(f"{a}-{b}" if a < b else str(a) for a, b in zip(firsts, lasts))


def _read(file: Path) -> str:
    try:
        return file.read_text().strip()
    except OSError:
        return ""


def topology() -> dict[str, list[int]]:
    """The CPUs that we may run on, by names such as socket0 and node1."""
    allowed = cpus()
    parts: dict[str, list[int]] = {}
    for cpu in allowed:
        socket = _read(_SYSTEM / f"cpu/cpu{cpu}/topology/physical_package_id") or "0"
        parts.setdefault(f"socket{socket}", []).append(cpu)
    for node in sorted(_SYSTEM.glob("node/node[0-9]*")):
        parts[node.name] = [cpu for cpu in cpu_list(_read(node / "cpulist")) if cpu in allowed]
    return parts


def _field(file: str, name: str) -> str:
    match = re.search(rf"^{name}\s*: *(.*)", Path(file).read_text(), re.MULTILINE)
    return match[1] if match else ""


def _cgroup_limit(controller: str, *files: str) -> float:
    """The least of our group and those above it. The files are version 2's, and then version 1's.

    Two numbers are a quota and its period.
    """
    limits = [math.inf]
    for line in _read(_OUR_CGROUPS).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            for level in (Path(group), *Path(group).parents):
                texts = (_read(Path(f"{_CGROUPS}/{controllers}/{level}/{name}"))
                         for name in (files[1:] if controllers else files[:1]))
                words = " ".join(texts).split()
                if words and all(map(str.isdecimal, words)):  # no limit is "max", or -1
                    limits.append(int(words[0]) / int(words[1]) if words[1:] else int(words[0]))
    return min(limits)


def cpu_limit() -> float:
    """A container's, in CPUs. Like the next two, it is infinite if there is none."""
    return _cgroup_limit("cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")


def process_limit() -> float:
    return _cgroup_limit("pids", "pids.max", "pids.max")


def memory_limit() -> float:
    return _cgroup_limit("memory", "memory.max", "memory.limit_in_bytes")


def meminfo(name: str) -> int:
    """In bytes, or as a count if the kernel gives no unit. 0 if it lacks the figure."""
    number, *unit = (_field("/proc/meminfo", name) or "0").split()
    return int(number) * (1024 if unit else 1)


def available_memory() -> int:
    """In bytes, within a container's limit."""
    return int(min(meminfo("MemAvailable"), memory_limit()))


def shared_memory() -> int:
    """The bytes of it that all processes use, reserved huge pages included."""
    huge = meminfo("HugePages_Total") - meminfo("HugePages_Free")
    return meminfo("Shmem") + huge * meminfo("Hugepagesize")


def huge_pages() -> tuple[int, int, int]:
    """How many there are, how many are free, and their size in bytes."""
    total, free, reserved, size = map(
        meminfo, ("HugePages_Total", "HugePages_Free", "HugePages_Rsvd", "Hugepagesize"))
    return total, free - reserved, size or 2 * MB


def process_kb(pid: int, name: str) -> int:
    """A size from a process's status, such as VmPTE; 0 if the process is gone."""
    match = re.search(rf"(?m)^{name}:\s*(\d+)", _read(Path(f"/proc/{pid}/status")))
    return int(match[1]) if match else 0


def _cpu_ticks(pid: int) -> list[int]:
    """User and system time: of the process, and then of its children that have ended."""
    return list(map(int, _read(Path(f"/proc/{pid}/stat")).rpartition(")")[2].split()[11:15]))


def reaped_seconds(pid: int) -> float:
    """The CPU time of a process's children that have ended."""
    return sum(_cpu_ticks(pid)[2:]) / os.sysconf("SC_CLK_TCK")


def tuning() -> dict[str, str]:
    """Kernel settings that bear on the figures; "" for those that this kernel lacks."""
    return {"governor": _read(_SYSTEM / f"cpu/cpu{cpus()[-1]}/cpufreq/scaling_governor"),
            "numa_balancing": _read(Path("/proc/sys/kernel/numa_balancing")),
            "shmem_huge_pages": _read(Path("/sys/kernel/mm/transparent_hugepage/shmem_enabled"))}


class Load:
    """How much of our CPUs other work takes, a virtual machine's neighbours included."""

    def __init__(self) -> None:
        self._began, self._seconds = time.monotonic(), self._others_seconds()

    @staticmethod
    def _others_seconds() -> float:
        ours = {f"cpu{cpu}" for cpu in cpus()}
        lines = map(str.split, _read(Path("/proc/stat")).splitlines())
        # The columns for user, nice, system and stolen time.
        ticks = sum(int(line[i]) for line in lines if line[0] in ours for i in (1, 2, 3, 8))
        ticks -= sum(sum(_cpu_ticks(pid)[:2]) for pid in children_of(os.getpid()))  # an emulator
        return ticks / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])

    def others(self) -> float:
        """In CPUs, on average so far. Grandchildren count as ours only once they have ended."""
        return max(0, self._others_seconds() - self._seconds) / (time.monotonic() - self._began)


def _busy(others: float, of: int) -> bool:
    return others > max(0.25, of / 20)


def disturbed(others: float, of: int = 0) -> Iterator[str]:
    """A warning, if other work took that many of the machine's CPUs."""
    if _busy(others, of := of or len(cpus())):
        yield (f"warning: the machine was busy: other work took {others:.1f} of its {of} CPUs. "
               "The figures are noisier for it, and may differ on a quiet machine.")


def advice() -> Iterator[str]:
    """What the user could set for steadier figures."""
    now = tuning()
    if now["governor"] not in ("", "performance"):
        yield f"the CPU governor is {now['governor']}: try `cpupower frequency-set -g performance`."
    if numa_nodes() > 1 and now["numa_balancing"] not in ("", "0"):
        yield "the kernel moves memory between NUMA nodes: try `sysctl kernel.numa_balancing=0`."
    load = Load()
    time.sleep(0.2)
    if _busy(others := load.others(), len(cpus())):
        yield f"other work takes {others:.1f} of the {len(cpus())} CPUs, and will add noise."


def _distinct(file: str) -> int:
    """How many different contents a file has among our CPUs."""
    return len({_read(_SYSTEM / f"cpu/cpu{cpu}/{file}") for cpu in cpus()} - {""})


def layout() -> list[str]:
    """In sentences, for a reader who must judge how the figures scale."""
    parts = topology()
    sockets = sum(name.startswith("socket") for name in parts)
    lines = [f"{sockets} socket(s), {_distinct('topology/thread_siblings_list')} core(s), "
             f"{len(cpus())} CPU(s)"]
    if cache := _read(_SYSTEM / f"cpu/cpu{cpus()[0]}/cache/index3/size"):
        lines[0] += f", {_distinct('cache/index3/shared_cpu_list')} L3 cache(s) of {cache}B"
    for node in sorted(_SYSTEM.glob("node/node[0-9]*"), key=lambda path: int(path.name[4:])):
        kilobytes = re.search(r"MemTotal: *(\d+)", _read(node / "meminfo"))
        lines.append(f"{node.name}: CPUs {cpu_text(parts[node.name]) or 'none'}, "
                     f"{int(kilobytes[1] if kilobytes else 0) / MB:.0f}GB, "
                     f"distances {_read(node / 'distance')}")
    if cpu_limit() < len(cpus()):
        lines.append(f"A container limits the CPU time to that of {cpu_limit():g} CPU(s)")
    if memory_limit() < meminfo("MemTotal"):
        lines.append(f"A container limits the memory to {memory_limit() / MB / 1024:.1f}GB")
    return lines


def describe() -> dict[str, object]:
    return {"cpu": _field("/proc/cpuinfo", "model name") or platform.machine(),
            "cpus": len(cpus()), "numa_nodes": numa_nodes(),
            "memory_mb": meminfo("MemTotal") // MB,
            "kernel": platform.release(), "huge_pages": huge_pages()[0], **tuning(),
            "topology": {name: cpu_text(part) for name, part in topology().items()},
            "layout": layout()}

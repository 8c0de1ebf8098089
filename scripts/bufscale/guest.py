"""Run a command in an emulated Linux machine that has several NUMA nodes.

The guest has a real kernel but no remote latency: it shows where memory lands, not how
fast it is.  guest_image.py makes what it boots, and guest_init.sh is its side of this
module.  The two talk through the files job, stdout, stderr and status in a shared
directory, since QEMU's own exit status says nothing about the command.
"""

from __future__ import annotations

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence

from . import guest_image, process
from .cli import Failure, say

GUEST_FAILED = 125  # as in env(1) and timeout(1): not the command's own status
MAX_NODES = 16
MIN_MEMORY_MB = 256  # in all; the kernel alone takes about a third of that

# The kernel moves no page by itself, stops at a panic, and boots without slow extras.
KERNEL_ARGS = ("console=ttyS0 quiet numa_balancing=disable panic=-1"
               " mitigations=off cryptomgr.notests")


class GuestFailure(Failure):
    """The guest died or hung, so the command has no exit status."""


@dataclass(frozen=True)
class Node:
    memory_mb: int = 512
    cpus: int = 1


@dataclass(frozen=True)
class Guest:
    nodes: Sequence[Node]
    setup: str = ""         # shell commands that root runs first
    root: bool = False      # run the command itself as root
    timeout: float = 600    # seconds, boot included
    kernel_args: str = ""   # added to the kernel's command line


def run(guest: Guest, command: process.Command) -> int:
    """Boot the guest, pass on the command's output as it comes, and return its status."""
    image = guest_image.ensure_image()
    with tempfile.TemporaryDirectory(prefix="bufscale-guest-") as name:
        exchange = Path(name)
        (exchange / "job").write_bytes(os.fsencode(_job(guest, command)))
        for file in ("stdout", "stderr", "status"):
            (exchange / file).touch()

        with (exchange / "console").open("wb") as console, process.spawn(
                _qemu_command(guest, image, exchange), stdout=console, stderr=console) as qemu:
            stopped = _relay_output(qemu, exchange, guest.timeout)

        status = (exchange / "status").read_text().strip()
        if status:
            return int(status)
        what = ("died before the command ended" if stopped
                else f"was still running after {guest.timeout:g} seconds (see --timeout)")
        raise GuestFailure(f"the guest {what}.\n{last_words(exchange / 'console')}".rstrip())


def last_words(console: Path) -> str:
    """The end of the console's output, back to a panic's cause however long its trace is."""
    panic = console.read_bytes().find(b"Kernel panic")
    if panic < 0:
        return process.tail(console, 40)
    return process.tail(console, lines=sys.maxsize, start=panic)


def _job(guest: Guest, command: process.Command) -> str:
    """The shell script that root runs among the host's files."""
    if guest.root:
        become = ""
    elif account := process.server_account():
        # Not root, so that it can run a server, but able to read files wherever root put them.
        become = (f"--reuid {account.pw_uid} --regid {account.pw_gid} --clear-groups"
                  " --securebits +no_setuid_fixup"
                  " --inh-caps +dac_read_search --ambient-caps +dac_read_search")
    else:
        groups = ",".join(map(str, {os.getegid(), *os.getgroups()}))
        become = f"--reuid {os.geteuid()} --regid {os.getegid()} --groups {groups}"
    path = os.environ.get("PATH", os.defpath)
    return f"""
        export HOME=/tmp LANG=C.UTF-8 PATH={shlex.quote(path)}
        cd {shlex.quote(os.getcwd())} && /bin/sh -ec {shlex.quote(guest.setup)} ||
            {{ echo "error: the setup of the guest failed." >&2; exit {GUEST_FAILED}; }}
        exec setpriv {become} -- {process.show(command)}
    """


def _qemu_command(guest: Guest, image: guest_image.Image, exchange: Path) -> list[str]:
    cpus = sum(node.cpus for node in guest.nodes)
    command = [
        "setpriv", "--pdeathsig", "KILL",  # QEMU ends with us, even if we are killed
        guest_image.QEMU, "-accel", "tcg,thread=multi", "-cpu", "max",
        "-smp", f"{cpus},sockets={cpus}", "-m", f"{sum(n.memory_mb for n in guest.nodes)}M",
        "-nodefaults", "-display", "none", "-nic", "none", "-serial", "stdio", "-no-reboot",
        "-kernel", str(image.kernel), "-initrd", str(image.initramfs),
        "-append", f"{KERNEL_ARGS} {guest.kernel_args}",
        "-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap",
        "-virtfs", f"local,path={str(exchange).replace(',', ',,')},mount_tag=exchange,"
                   "security_model=none",
    ]
    first_cpu = 0
    for number, node in enumerate(guest.nodes):
        numa = f"node,nodeid={number}"
        if node.memory_mb:
            command += ["-object", f"memory-backend-ram,id=ram{number},size={node.memory_mb}M"]
            numa += f",memdev=ram{number}"
        if node.cpus:
            numa += f",cpus={first_cpu}-{first_cpu + node.cpus - 1}"
            first_cpu += node.cpus
        command += ["-numa", numa]
    return command


def _relay_output(qemu: subprocess.Popen[str], exchange: Path, timeout: float) -> bool:
    """Copy the command's output to ours; return whether QEMU stopped in time."""
    deadline = time.monotonic() + timeout
    with (exchange / "stdout").open("rb") as stdout, (exchange / "stderr").open("rb") as stderr:
        while True:
            stopped = qemu.poll() is not None
            for theirs, ours in ((stdout, sys.stdout.buffer), (stderr, sys.stderr.buffer)):
                ours.write(theirs.read())
                ours.flush()
            if stopped or time.monotonic() > deadline:
                return stopped
            time.sleep(0.1)


def _counts(text: str) -> list[int]:
    if not all(part.isdecimal() for part in text.split(",")):
        raise argparse.ArgumentTypeError(f"'{text}' is not a number or a list such as 2,0,1")
    return [int(part) for part in text.split(",")]


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/numa-guest", usage="%(prog)s --nodes N [options] -- COMMAND...",
        description="Run a command in a QEMU guest with N NUMA nodes.  The guest sees this"
        " machine's files read-only, and what it writes under /tmp stays in its own memory."
        "  The command starts in the current directory, with your PATH, no input and no network"
        " but loopback.  It runs as you, or for root as 'nobody' with the right to read any file.",
        epilog=f"The exit status is the command's, or {GUEST_FAILED} if the guest died or hung"
        " or the setup failed.")
    parser.add_argument("--nodes", type=int, required=True, metavar="N",
                        help=f"number of NUMA nodes, 1 to {MAX_NODES}")
    parser.add_argument("--memory", type=_counts, default=[Node.memory_mb], metavar="MB[,MB...]",
                        help=f"memory of every node, or of each (default {Node.memory_mb})")
    parser.add_argument("--cpus", type=_counts, default=[Node.cpus], metavar="N[,N...]",
                        help=f"CPUs of every node, or of each (default {Node.cpus})")
    parser.add_argument("--setup", default="", metavar="SCRIPT", help="shell commands that the"
                        " guest's root runs first, such as 'echo 64 >/proc/sys/vm/nr_hugepages'")
    parser.add_argument("--root", action="store_true", help="run the command as the guest's root")
    parser.add_argument("--timeout", type=float, default=Guest.timeout, metavar="SECONDS",
                        help=f"give up after this long (default {Guest.timeout})")
    parser.add_argument("command", nargs="+", metavar="COMMAND", help=argparse.SUPPRESS)
    args = parser.parse_args()

    if not 1 <= args.nodes <= MAX_NODES:
        parser.error(f"--nodes must be between 1 and {MAX_NODES}")
    if not args.timeout > 0:
        parser.error("--timeout must be positive")

    def per_node(flag: str, values: list[int], least: int) -> list[int]:
        if len(values) not in (1, args.nodes):
            parser.error(f"{flag} takes one value, or one for each of the {args.nodes} nodes")
        values = values * (args.nodes // len(values))
        if sum(values) < least:
            parser.error(f"{flag} must add up to at least {least}")
        return values

    nodes = list(map(Node, per_node("--memory", args.memory, MIN_MEMORY_MB),
                     per_node("--cpus", args.cpus, 1)))
    if Node(0, 0) in nodes:
        parser.error("a node needs memory or a CPU")
    try:
        return run(Guest(nodes, args.setup, args.root, args.timeout), args.command)
    except GuestFailure as failure:
        say(f"error: {failure}")
        return GUEST_FAILED

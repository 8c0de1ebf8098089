"""Driving pgbench in turns far shorter than a second, over connections that stay open.

A new backend spends its first second on page faults in the pool, so a pgbench for each turn
would measure those. Instead one pgbench for each side lasts through a block, and is stopped
and continued by signals. Its log of transactions then says what was done in each turn.
sysbench is driven alike, with a script that makes it keep the same log.
"""

from __future__ import annotations

import contextlib
import re
import signal
import subprocess
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Iterator, Mapping, Sequence

from bufscale import paths, process
from bufscale.cli import Failure
from bufscale.cluster import Cluster

from . import logs, machine, sysbench
from .client import PATIENCE, Session, discreet, log_end
from .plan import margins
from .workloads import DIRECTORY, Workload

# pgbench does not say which backend serves which client, so each client can tell its backend.
_INTRODUCTION = r"""\if :bufbench_new
\set bufbench_new 0
SELECT set_config('application_name',
                  current_setting('application_name') || ' ' || :client_id, false);
\endif
"""
_MOST_WAIT_SAMPLES = 10  # in a turn


@dataclass(frozen=True)
class Pgbench:
    """The one binary that drives every side, and its options."""

    program: Path
    scale: int
    clients: int
    threads: int
    protocol: str = "prepared"
    identify: bool = False  # whether to find each client's backend
    variables: Mapping[str, str] = field(default_factory=dict)  # these override a workload's

    def _command(self, home: Path, cluster: Cluster, workload: Workload,
                 options: Sequence[str]) -> list[str]:
        """Write the scripts to `home`, in which the command must run."""
        if workload.sysbench:
            (home / "script.lua").write_text(
                workload.script + (DIRECTORY / "data/logged.lua").read_text())
            return [*sysbench.command(cluster, self.scale), f"--threads={self.clients}",
                    "--time=0", "./script.lua", "run"]
        scripts = [(part.script, part.weight) for part in workload.parts] or [(workload.script, 1)]
        for i, (script, _) in enumerate(scripts):
            (home / f"script{i}").write_text(_INTRODUCTION * self.identify + script, "utf-8")
        variables = [f"scale={self.scale}", f"clients={self.clients}", "bufbench_new=1",
                     *workload.variables, *map("=".join, self.variables.items())]
        return [str(self.program.absolute()), "--no-vacuum", f"--protocol={self.protocol}",
                f"--client={self.clients}", f"--jobs={self.threads}",
                *(f"--file=script{i}@{weight}" for i, (_, weight) in enumerate(scripts)),
                *(f"--define={variable}" for variable in variables),
                *["--connect"] * workload.connect,
                # As an application would, try again after a deadlock or a serialization failure.
                *["--max-tries=100"] * bool(workload.parts and workload.writes), *options]

    @contextlib.contextmanager
    def start(self, cluster: Cluster, workload: Workload, *options: str) -> Iterator[Run]:
        settings = [*workload.settings, f"default_transaction_read_only={not workload.writes}"]
        with paths.scratch_dir(cluster.datadir.parent) as home:
            env = {**cluster.env, "LC_ALL": "C", "PGAPPNAME": home.name, "PGCLIENTENCODING": "UTF8",
                   "PGOPTIONS": " ".join("-c " + one.replace("\\", "\\\\") for one in settings)}
            command = self._command(home, cluster, workload, options)
            with (home / "output").open("w") as sink, process.spawn(
                    command, cwd=home, env=env, stdout=sink, stderr=sink) as child:
                try:
                    yield Run(child, home, cluster, workload)
                finally:
                    child.kill()  # a stopped process heeds no other signal

    @contextlib.contextmanager
    def start_paused(self, monitor: Session, workload: Workload,
                     kind: type[Turns]) -> Iterator[Turns]:
        """Connect every client, then wait for turns."""
        epoch = time.time() - time.monotonic()  # as pgbench does, so the date may change later
        with self.start(monitor.cluster, workload, "--time=1000000", "--log",
                        "--log-prefix=log") as run:
            backends: dict[int, str] = {}

            def connected() -> bool:
                run.check_running()
                if workload.connect:  # its backends come and go
                    return len(list(run.home.glob("log.*"))) == self.threads
                backends.update(monitor.backends(run.application))
                return sum(bool(client) or not self.identify
                           for client in backends.values()) >= self.clients

            run.wait_until(connected, "connect")
            run.child.send_signal(signal.SIGSTOP)
            yield kind(run, monitor, epoch, backends)


@dataclass(frozen=True)
class Run:
    """A pgbench process."""

    child: subprocess.Popen[str]
    home: Path
    cluster: Cluster
    workload: Workload

    @property
    def application(self) -> str:
        return self.home.name

    def failure(self, problem: str) -> Failure:
        said = discreet(self._output(), 15)
        if "read-only transaction" in said:
            said += "\nA script that writes needs the line '-- writes: yes'."
        if any("\xa0" in part.script for part in self.workload.parts):
            said += "\nThe script has no-break spaces, as from a web page. Use ordinary ones."
        return Failure(f"{'sysbench' if self.workload.sysbench else 'pgbench'} {problem} in "
                       f"workload {self.workload.name} on the "
                       f"{self.cluster.datadir.name} server. It said:\n{said}\n"
                       f"The server's log ends:\n{log_end(self.cluster)}")

    def check_running(self) -> None:
        if self.child.poll() is not None:
            raise self.failure(f"ended early with status {self.child.returncode}")

    def wait_until(self, done: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + PATIENCE
        while not done():
            if time.monotonic() > deadline:
                raise self.failure(f"did not {what} in {PATIENCE} s")
            time.sleep(0.01)

    def wait(self, timeout: float | None = None) -> int:
        """The number of transactions, provided that every one succeeded."""
        try:
            status = self.child.wait(timeout)
        except subprocess.TimeoutExpired:
            raise self.failure(f"did not finish in {timeout} s") from None
        if status != 0:
            raise self.failure(f"failed with status {status}")
        if self.workload.sysbench:
            return int(self.figure("total number of events:"))
        if re.search(r"(?m)^number of failed transactions: [1-9]", self._output()):
            raise self.failure("did not complete its transactions")
        return int(self.figure("number of transactions actually processed:"))

    def _output(self) -> str:
        return (self.home / "output").read_text(errors="replace")

    def figure(self, label: str) -> float:
        """From the summary that it prints as it ends."""
        if match := re.search(rf"(?m)^ *{label} +([\d.]+)", self._output()):
            return float(match[1])
        raise self.failure(f"did not report its {label.rstrip(': =')}")


def cpu_clocks(pids: list[int]) -> dict[int, float]:
    """The CPU seconds so far of those that are alive, with the first one's ended children."""
    seconds = {}
    for pid in pids:
        with contextlib.suppress(OSError):
            seconds[pid] = time.clock_gettime(~pid << 3 | 2)  # clock_getcpuclockid(), on Linux
    seconds[0] = machine.reaped_seconds(pids[0])
    return seconds


@dataclass
class Turns:
    """A pgbench that runs only when told to, and what was seen in its measured turns."""

    run: Run
    monitor: Session
    epoch: float  # the date when the monotonic clock read zero
    backends: dict[int, str]
    windows: list[logs.Window] = field(default_factory=list)
    cpu_seconds: float = 0
    hits: int = 0
    reads: int = 0
    disk_bytes: int | None = None
    waits: Counter[str] = field(default_factory=Counter)

    def _now(self) -> float:
        return self.epoch + time.monotonic()

    def _pause(self) -> None:
        self.run.child.send_signal(signal.SIGSTOP)
        self.run.check_running()

    def _count_pages(self) -> None:
        hits, reads = self.monitor.new_pages()
        self.hits += hits
        self.reads += reads

    def warm_up(self, seconds: float) -> None:
        self.run.child.send_signal(signal.SIGCONT)
        time.sleep(seconds + sum(margins(seconds)))
        self._pause()
        self.monitor.new_pages()

    def take(self, seconds: float, processes: list[int], checkpoint: bool) -> None:
        """One measured turn. `processes` are all of the server's, the postmaster first."""
        before, after = margins(seconds)
        resumed = self._now()
        self.run.child.send_signal(signal.SIGCONT)
        if checkpoint:
            self.monitor.send("CHECKPOINT")
        time.sleep(before)
        start, first = self._now(), cpu_clocks(processes)
        time.sleep(seconds)
        stop, last = self._now(), cpu_clocks(processes)
        self.windows.append(logs.Window(resumed, start, stop))
        self.cpu_seconds += sum(last[pid] - first[pid] for pid in first if pid in last)
        if checkpoint:  # its writes must not fall into the other side's turn
            self.monitor.receive()
        # Sampled under load but outside the window, so that it costs the figures nothing.
        samples = min(round(after / 0.01), _MOST_WAIT_SAMPLES)
        for _ in range(samples):
            time.sleep(after / samples)
            self.waits += self.monitor.waits(self.run.application)
        self._pause()
        self._count_pages()

    def _digest(self, files: Sequence[Path], finished: float) -> logs.Digest:
        return logs.read(files, self.windows)

    def finish(self) -> logs.Digest:
        if self.run.workload.sysbench:
            (self.run.home / "stop").touch()
        else:
            self.run.child.send_signal(signal.SIGALRM)  # how --time ends a run
        finished = self._now()
        self.run.child.send_signal(signal.SIGCONT)
        reported = self.run.wait(PATIENCE)
        self.run.wait_until(lambda: not self.monitor.backends(self.run.application), "disconnect")
        self._count_pages()  # a backend reports the last of them as it exits
        digest = self._digest(list(self.run.home.glob("log.*")), finished)
        if digest.total != reported:
            raise self.run.failure(f"logged {digest.total} of {reported} transactions "
                                   "(a full disk?)")
        if not all(digest.rates):
            raise self.run.failure("did no work in one of its turns (try a longer --duration)")
        return digest

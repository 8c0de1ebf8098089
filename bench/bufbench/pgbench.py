"""Driving pgbench in turns far shorter than a second, over connections that stay open.

A new backend spends its first second on page faults in the pool, so a pgbench for each turn
would measure those. Instead one pgbench for each side lasts through a block, and is stopped
and continued by signals. Its log of transactions then says what was done in each turn.
"""

from __future__ import annotations

import contextlib
import mmap
import re
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Sequence

from bufscale import process
from bufscale.cli import Failure
from bufscale.cluster import Cluster

from .plan import margins
from .workloads import Workload

_PATIENCE = 120  # seconds for clients to connect, or to finish their last transactions

Window = tuple[float, float]  # in seconds since 1970, as in pgbench's log


@dataclass(frozen=True)
class Pgbench:
    """The one binary that drives every side, and its options."""

    program: Path
    scale: int
    clients: int
    threads: int

    @contextlib.contextmanager
    def start(self, cluster: Cluster, workload: Workload, *options: str) -> Iterator[Run]:
        settings = [*workload.settings, f"default_transaction_read_only={not workload.writes}"]
        env = {**cluster.env, "LC_ALL": "C", "PGAPPNAME": workload.name,
               "PGOPTIONS": " ".join(f"-c {setting}" for setting in settings)}
        # The explicit weight keeps an @ in the path from being read as one.
        command = [str(self.program), "--no-vacuum", "--protocol=prepared",
                   f"--file={workload.script}@1", f"--client={self.clients}",
                   f"--jobs={self.threads}", f"--define=scale={self.scale}",
                   f"--define=clients={self.clients}", *options]
        output = cluster.datadir.with_suffix(".pgbench")
        with output.open("w") as sink, process.spawn(
                command, env=env, stdout=sink, stderr=sink) as child:
            try:
                yield Run(child, output, cluster, workload)
            finally:
                child.kill()  # a stopped process heeds no other signal

    @contextlib.contextmanager
    def start_paused(self, cluster: Cluster, workload: Workload, logs: Path) -> Iterator[Turns]:
        """Connect every client, then wait for turns. `logs` is an empty directory."""
        epoch = time.time() - time.monotonic()  # as pgbench does, so the date may change later
        with self.start(cluster, workload, "--time=1000000", "--log",
                        f"--log-prefix={logs}/log") as run:
            run.await_clients(self.clients)
            run.child.send_signal(signal.SIGSTOP)
            yield Turns(run, logs, epoch)


@dataclass(frozen=True)
class Run:
    """A pgbench process."""

    child: subprocess.Popen[str]
    output: Path
    cluster: Cluster
    workload: Workload

    def failure(self, problem: str) -> Failure:
        return Failure(f"pgbench {problem} in workload {self.workload.name} on the "
                       f"{self.cluster.datadir.name} server. It said:\n"
                       f"{process.tail(self.output, 15)}\n"
                       f"The server's log ends:\n{process.tail(self.cluster.log, 10)}")

    def check_running(self) -> None:
        if self.child.poll() is not None:
            raise self.failure(f"ended early with status {self.child.returncode}")

    def await_clients(self, clients: int) -> None:
        deadline = time.monotonic() + _PATIENCE
        while clients > self.cluster.sql("SELECT application_name FROM pg_stat_activity WHERE "
                                         "query <> ''").splitlines().count(self.workload.name):
            self.check_running()
            if time.monotonic() > deadline:
                raise self.failure(f"did not connect in {_PATIENCE} s")
            time.sleep(0.01)

    def wait(self, timeout: float | None = None) -> int:
        """The number of transactions, provided that every one succeeded."""
        try:
            status = self.child.wait(timeout)
        except subprocess.TimeoutExpired:
            raise self.failure(f"did not finish in {timeout} s") from None
        if status != 0:
            raise self.failure(f"failed with status {status}")
        report = self.output.read_text(errors="replace")
        done = re.search(r"^number of transactions actually processed: (\d+)", report, re.MULTILINE)
        if not done or re.search(r"^number of failed transactions: [1-9]", report, re.MULTILINE):
            raise self.failure("did not complete its transactions")
        return int(done[1])


@dataclass(frozen=True)
class Turns:
    """A pgbench that runs only when told to."""

    run: Run
    logs: Path
    epoch: float  # the date when the monotonic clock read zero

    def take(self, seconds: float) -> Window:
        before, after = margins(seconds)
        self.run.child.send_signal(signal.SIGCONT)
        start = self.epoch + time.monotonic() + before
        time.sleep(before + seconds + after)
        self.run.child.send_signal(signal.SIGSTOP)
        self.run.check_running()
        return start, start + seconds

    def finish(self, windows: Sequence[Window]) -> list[float]:
        """End the run, and return the transactions per second in each window."""
        self.run.child.send_signal(signal.SIGALRM)  # how --time ends a run
        self.run.child.send_signal(signal.SIGCONT)
        reported = self.run.wait(_PATIENCE)
        logged, rates = read_logs(list(self.logs.iterdir()), windows)
        if logged != reported:
            raise self.run.failure(f"logged {logged} of {reported} transactions (a full disk?)")
        if not all(rates):
            raise self.run.failure("did no work in one of its turns (try a longer --duration)")
        return rates


def read_logs(files: Sequence[Path], windows: Sequence[Window]) -> tuple[int, list[float]]:
    """The number of transactions in the logs of pgbench's threads, and each window's rate."""
    total, rates = 0, [0.0] * len(windows)
    for path in files:
        with path.open("rb") as file:
            if not path.stat().st_size:
                continue
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as log:
                end = log.rfind(b"\n") + 1
                total += _count_lines(log, 0, end)
                for i, (start, stop) in enumerate(windows):
                    first, done_before = _locate(log, end, start)
                    last, done_within = _locate(log, end, stop)
                    count = _count_lines(log, first, last) - done_before + done_within
                    rates[i] += count / (stop - start)
    return total, rates


def _count_lines(log: mmap.mmap, start: int, end: int) -> int:
    step = 1 << 20
    return sum(log[at:min(at + step, end)].count(b"\n") for at in range(start, end, step))


def _locate(log: mmap.mmap, end: int, moment: float) -> tuple[int, float]:
    """The offset of the first transaction to end after a moment, and the part of it done by then.

    Whole transactions alone would make the rate of a slow workload move in steps of several
    percent.
    """
    low, high = 0, end
    before = after = None
    while low < high:
        line = log.rfind(b"\n", 0, (low + high) // 2) + 1
        following = log.find(b"\n", line) + 1
        seconds, microseconds = log[line:following].split()[4:6]
        ended = int(seconds) + int(microseconds) / 1e6
        if ended <= moment:
            low, before = following, ended
        else:
            high, after = line, ended
    return low, 0 if before is None or after is None else (moment - before) / (after - before)

"""Debian's clusters, and their restart with another server."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import shutil
import signal
import time
from pathlib import Path
from typing import Any, Iterator

from .. import process
from ..cli import Failure, Interrupted, say
from . import layout, selection
from .finding import Finding
from .instance import Instance

_POLL_SECONDS = 0.2
_RUNTIME = Path("/run/postgresql")


class Undone(Failure):
    """The new server did not come up, and the cluster is as it was."""


class Down(Failure):
    """Neither server came up."""


def _tool(*command: str) -> list[str]:
    """One of postgresql-common's programs. process.run() would drop their one variable."""
    root = os.environ.get("PG_CLUSTER_CONF_ROOT")
    return ["env", f"PG_CLUSTER_CONF_ROOT={root}", *command] if root else list(command)


def listing(*which: str) -> list[dict[str, Any]]:
    """What pg_lsclusters knows of every cluster, or of those of a version and name."""
    if not shutil.which("pg_lsclusters"):
        raise Failure("this machine has no postgresql-common, and so none of Debian's clusters. "
                      "Name any other with `check -D DIRECTORY` or `warm -D DIRECTORY`, and switch "
                      "it as the manual's operating.md says.")
    return list(json.loads(process.output(_tool("pg_lsclusters", "--json", *which))) or ())


@contextlib.contextmanager
def _signals_deferred() -> Iterator[list[int]]:
    """Note signals in a list instead of stopping for them."""
    seen: list[int] = []
    handlers = {number: signal.signal(number, lambda number, _: seen.append(number))
                for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
                if signal.getsignal(number) != signal.SIG_IGN}
    try:
        yield seen
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


class Cluster:
    def __init__(self, info: dict[str, Any]) -> None:
        self._words = (str(info["version"]), str(info["cluster"]))
        self.name = "/".join(self._words)
        self._info = info
        self._config = Path(info["configdir"])
        self._pg_ctl_conf = self._config / "pg_ctl.conf"
        if not info.get("pgdata"):
            raise Failure(f"cannot read the configuration of {self.name}. Use sudo.")
        self.instance = Instance(Path(info["pgdata"]), self._config / "postgresql.conf")
        # It exists during a restart. A command that was killed leaves it to the next, which
        # then knows that the cluster was not stopped on purpose.
        self._marker = _RUNTIME / f"{'-'.join(self._words)}.switching"

    def _options(self) -> str:
        return process.run(_tool("pg_conftool", "-s", *self._words, "pg_ctl.conf", "show",
                                 "pg_ctl_options"), check=False).stdout.strip()

    @property
    def switched(self) -> bool:
        """Whether the next start is bufscale's."""
        return selection.program(self._options()) in selection.PROGRAMS

    @property
    def former_program(self) -> Path:
        """The server that pg_ctlcluster starts without our option."""
        named = selection.program(selection.without_ours(self._options()))
        return (named or layout.DISTRIBUTION_BIN / "postgres").resolve()

    @property
    def under_patroni(self) -> bool:
        return "overwritten by Patroni" in selection.read(self._config / "postgresql.conf")

    @property
    def left_half_done(self) -> bool:
        return self._marker.exists()

    @property
    def _disabled(self) -> bool:
        return self._info["start"] == "disabled" and bool(self.instance.postmaster())

    def obstacles(self, new: Path) -> list[Finding]:
        """What would keep pg_ctlcluster from restarting it with the programs in `new`."""
        server = self.instance.postmaster()
        if self.under_patroni or not server or server.program.parent == new.resolve():
            return []
        if self._disabled:
            return [Finding(True, "restart", "the cluster is disabled in its start.conf.")]
        if self.instance.in_foreground:
            return [Finding(True, "restart", "the server runs in the foreground, so whatever "
                            "started it chooses the program, and `pg_ctlcluster --foreground` "
                            f"always chooses stock. Have it run `{new}/postgres -D "
                            f"{self._config}` as the cluster's owner instead.")]
        return []

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Make sure that we may restart the cluster, and keep other commands from doing so."""
        if self.under_patroni:
            raise Failure(f"Patroni runs {self.name}, and would take a restart for a failure. "
                          "Change its bin_dir instead, as the manual's operating.md says.")
        if self._disabled:
            raise Failure(f"{self.name} is disabled in its start.conf, so it would not restart.")
        if os.geteuid() != 0 and Path("/run/systemd/system").is_dir():
            raise Failure(f"only root can restart {self.name} as a service. Use sudo.")
        descriptor = os.open(self._config, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Failure(f"another bufscale-cluster is at work on {self.name}. "
                              "Wait for it to end.") from None
            yield
        finally:
            os.close(descriptor)

    def select(self, ours: bool) -> None:
        """Choose the server for the next start."""
        before = selection.read(self._pg_ctl_conf)
        selection.write(self._pg_ctl_conf, selection.added(before, self._options()) if ours
                        else selection.removed(before))
        if self.switched != ours:
            selection.write(self._pg_ctl_conf, before)
            raise Failure(f"the pg_ctl_options of {self.name} come from another file than "
                          f"{self._pg_ctl_conf}. Edit the -p there, and restart the cluster.")

    def finish(self) -> None:
        """Record that no restart is under way."""
        self._marker.unlink(missing_ok=True)

    @contextlib.contextmanager
    def _marked(self) -> Iterator[None]:
        # It may be there already, and an owner other than postgres may not make it.
        with contextlib.suppress(OSError):
            self._marker.touch(exist_ok=False)
        try:
            yield
        finally:
            self.finish()

    def change_server(self, ours: bool, timeout: float) -> None:
        """Restart with bufscale or with the former server. If that fails, restart with the other.

        A signal counts as a failure. It is acted on between the steps, so none is left half done.
        """
        former, packaged = self.former_program, (layout.BIN / "postgres").resolve()
        new, old = (packaged, former) if ours else (former, packaged)
        before = selection.read(self._pg_ctl_conf)
        half_done = self.switched == ours
        answered = self._answers()
        with _signals_deferred() as signals, self._marked():
            self.select(ours)
            if not (reason := self._stop("fast", timeout)):
                reason = "a signal came" if signals else self._start(new, timeout, signals)
            if not reason and answered and not self._answers():
                reason = "it lets no session in"
            if not reason:
                return
            say(f"{self.name}: {reason}\n{self.name}: putting {old} back")
            if half_done:
                self.select(not ours)
            else:
                selection.write(self._pg_ctl_conf, before)
            if again := self._restore(old, timeout):
                raise Down(f"{self.name} is DOWN, with its configuration as it was: {again}\n"
                           f"See {self._info['logfile']}, then run "
                           f"`pg_ctlcluster {' '.join(self._words)} start`.")
        outcome = f"{self.name} runs {old} again, with its configuration as it was."
        if signals:
            say(outcome)
            raise Interrupted(signals[0])
        raise Undone(outcome)

    def _restore(self, old: Path, timeout: float) -> str | None:
        server = self.instance.postmaster()
        if server and server.program == old:
            if server.status != "stopping":
                return None
            # To cut its last checkpoint short would only make the next start longer.
            say(f"{self.name}: waiting for the old server to stop")
            problem = self._stop("fast", float("inf"))
        else:
            problem = (self._stop("fast", timeout) and self._stop("immediate", timeout)
                       and self._kill(timeout))
        return problem or self._start(old, float("inf"), [])

    def _answers(self) -> bool:
        try:
            return bool(self.instance.query("SELECT 1"))
        except Failure:
            return False

    def _control(self, *arguments: str) -> str:
        """Run pg_ctlcluster, and return what it said.

        Its status tells little. pg_ctl gives up on a slow server after a minute, and systemd's
        unit ignores a failed start. So callers watch the server itself.
        """
        result = process.run(_tool("pg_ctlcluster", *self._words, *arguments), cwd=Path("/"),
                             check=False)
        return (result.stdout + result.stderr).strip()

    def _stop(self, mode: str, timeout: float) -> str | None:
        """Return None once no server runs, or else why one does."""
        if not self.instance.postmaster():
            return None
        say(f"{self.name}: stopping")
        deadline = time.monotonic() + timeout
        said = self._control("stop", "--mode", mode)
        while server := self.instance.postmaster():
            if server.status != "stopping" or time.monotonic() > deadline:
                return f"the server did not stop. {said}".strip()
            time.sleep(_POLL_SECONDS)
        return None

    def _kill(self, timeout: float) -> str | None:
        """A server that is stuck early in its start takes no other signal."""
        deadline = time.monotonic() + timeout
        while server := self.instance.postmaster():
            if time.monotonic() > deadline:
                return f"process {server.pid} does not end"
            with contextlib.suppress(ProcessLookupError):
                os.kill(server.pid, signal.SIGKILL)
            time.sleep(_POLL_SECONDS)
        return None

    def _start(self, program: Path, timeout: float, signals: list[int]) -> str | None:
        """Return None once this program serves the cluster, or else why it does not."""
        say(f"{self.name}: starting {program}")
        log = Path(self._info["logfile"])
        offset = log.stat().st_size if log.exists() else 0
        deadline = time.monotonic() + timeout
        said = self._control("start")
        while server := self.instance.postmaster():
            if signals:
                return "a signal came"
            if server.program != program:
                return f"{server.program} was started instead"
            if server.status in ("ready", "standby"):
                return None
            if time.monotonic() > deadline:
                return f"the server was not ready after {timeout:g} s; --timeout allows more"
            time.sleep(_POLL_SECONDS)
        logged = process.tail(log, 10, offset) if log.exists() else ""
        return f"the server did not start:\n{logged or said}"

"""Running commands, as the caller or as the account that runs servers."""

from __future__ import annotations

import contextlib
import os
import pwd
import shlex
import signal
import subprocess
from pathlib import Path
from typing import IO, Any, Iterator, Mapping, Sequence, Union

from .cli import Failure, uninterrupted

Command = Sequence[Union[str, Path]]
Stream = Union[int, IO[Any], None]

_GRACE_SECONDS = 5


def server_account() -> pwd.struct_passwd | None:
    """The account that stands in for root, which PostgreSQL refuses; None for other callers.

    It is not "postgres", which has the right to write to the machine's real clusters.
    """
    if os.geteuid() != 0:
        return None
    for name in ("nobody", "daemon"):
        with contextlib.suppress(KeyError):
            return pwd.getpwnam(name)
    raise Failure("PostgreSQL does not run as root, and there is no account 'nobody' to run it. "
                  "Run this command as an ordinary user.")


def give_to_server(path: Path) -> None:
    """Make the server account the owner of a file or directory (not of its contents)."""
    account = server_account()
    if account:
        os.chown(path, account.pw_uid, account.pw_gid, follow_symlinks=False)


def environment(extra: Mapping[str, str] | None = None, as_server: bool = False) -> dict[str, str]:
    """Our environment plus `extra`, without the PG* variables that point at the user's servers."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    account = server_account() if as_server else None
    if account:
        env = {name: value for name, value in env.items()
               if name != "TMPDIR" and not name.startswith("XDG_")}
        env.update(HOME=account.pw_dir, USER=account.pw_name, LOGNAME=account.pw_name)
    env.update(extra or {})
    return env


def show(command: Command) -> str:
    """A command as one would type it."""
    return shlex.join(map(str, command))


def tail(log: Path, lines: int = 25, start: int = 0) -> str:
    """The last lines of a file, from byte `start` on."""
    with log.open("rb") as file:
        file.seek(max(start, log.stat().st_size - 65536))
        return "\n".join(file.read().decode(errors="replace").splitlines()[-lines:])


def start(command: Command, *, cwd: Path | None = None, env: Mapping[str, str] | None = None,
          as_server: bool = False, stdin: Stream = subprocess.DEVNULL, stdout: Stream = None,
          stderr: Stream = None) -> subprocess.Popen[str]:
    """Start a command in a process group of its own. The caller must end it: prefer spawn()."""
    account = server_account() if as_server else None
    try:
        return subprocess.Popen(
            [str(word) for word in command], cwd=cwd or ("/" if account else None),
            env=environment(env, as_server), stdin=stdin, stdout=stdout, stderr=stderr,
            encoding="utf-8", errors="replace", start_new_session=True,
            user=account.pw_uid if account else None, group=account.pw_gid if account else None,
            extra_groups=[] if account else None)
    except OSError as error:
        who = f" as {account.pw_name}" if account else ""
        raise Failure(f"cannot run {command[0]}{who}: {error}") from None


def kill_group(child: subprocess.Popen[str]) -> None:
    """End a child of start() and all of its process group, politely at first."""
    for signum in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signum)
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(_GRACE_SECONDS)


@contextlib.contextmanager
def spawn(command: Command, *, cwd: Path | None = None, env: Mapping[str, str] | None = None,
          as_server: bool = False, stdin: Stream = subprocess.DEVNULL, stdout: Stream = None,
          stderr: Stream = None) -> Iterator[subprocess.Popen[str]]:
    """Run a command for no longer than a `with` block."""
    def end() -> None:
        if child.returncode is None:
            kill_group(child)

    with contextlib.ExitStack() as stack:
        with uninterrupted():
            child = stack.enter_context(start(command, cwd=cwd, env=env, as_server=as_server,
                                              stdin=stdin, stdout=stdout, stderr=stderr))
            stack.callback(end)
        yield child


def run(command: Command, *, cwd: Path | None = None, env: Mapping[str, str] | None = None,
        as_server: bool = False, log: Path | None = None, input: str | None = None,
        check: bool = True, timeout: float | None = None) -> subprocess.CompletedProcess[str]:
    """Run a command to its end. Its output is appended to `log`, or else captured.

    `env` adds to the environment. A timeout, and with `check` a non-zero status, is a Failure
    that shows the end of the output.
    """
    with contextlib.ExitStack() as stack:
        sink: Stream = subprocess.PIPE
        offset = 0
        if log:
            sink = file = stack.enter_context(log.open("a", encoding="utf-8"))
            print(f"$ {show(command)}", file=file, flush=True)
            offset = file.tell()
        child = stack.enter_context(spawn(
            command, cwd=cwd, env=env, as_server=as_server, stdout=sink, stderr=sink,
            stdin=subprocess.DEVNULL if input is None else subprocess.PIPE))
        try:
            out, err = child.communicate(input, timeout)
        except subprocess.TimeoutExpired:
            out = err = ""
            problem = f"did not finish in {timeout:g} s"
        else:
            if child.returncode == 0 or not check:
                return subprocess.CompletedProcess(child.args, child.returncode,
                                                   out or "", err or "")
            problem = f"failed with status {child.returncode}"
    if log:
        detail = f"{tail(log, start=offset)}\nThe whole log is {log}"
    else:
        detail = "\n".join((out + err).splitlines()[-25:])
    raise Failure(f"`{show(command)}` {problem}\n{detail}".rstrip())


def output(command: Command, *, cwd: Path | None = None, env: Mapping[str, str] | None = None,
           as_server: bool = False) -> str:
    """What a command that must succeed prints, without the final newline."""
    return run(command, cwd=cwd, env=env, as_server=as_server).stdout.rstrip("\n")


def succeeds(command: Command, *, input: str | None = None, as_server: bool = False) -> bool:
    """Whether a command exists and ends with status 0."""
    try:
        run(command, input=input, as_server=as_server)
    except Failure:
        return False
    return True

"""Shared by the tests that run as root in a throwaway installation of Debian."""

import subprocess
import time
from pathlib import Path

if not Path("/etc/bufscale-throwaway-root").exists():
    raise SystemExit("These tests change the system. Run them with `scripts/test package`.")

OURS, STOCK = Path("/usr/lib/bufscale/18"), Path("/usr/lib/postgresql/18")


def sh(script, status=0):
    """All that a shell command prints. It must end with this status, unless that is None."""
    result = subprocess.run(["sh", "-ec", script], cwd="/", text=True, stdin=subprocess.DEVNULL,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if status not in (None, result.returncode):
        raise AssertionError(f"`{script}` ended with {result.returncode}, not {status}:\n"
                             f"{result.stdout}")
    return result.stdout.strip()


def psql(statements, *options):
    result = subprocess.run(["runuser", "-u", "postgres", "--", STOCK / "bin/psql", "-XAtq",
                             "-vON_ERROR_STOP=1", *options], cwd="/", input=statements, text=True,
                            capture_output=True)
    if result.returncode != 0:
        raise AssertionError(result.stderr)
    return result.stdout.strip()


def wait_until(condition, seconds=300):
    """A condition that raises AssertionError is not yet true."""
    deadline, error = time.monotonic() + seconds, None
    while time.monotonic() < deadline:
        try:
            if condition():
                return
        except AssertionError as failure:
            error = failure
        time.sleep(0.2)
    raise AssertionError(f"still not so after {seconds} s: {error}")

"""A fake PostgreSQL installation for the benchmark's tests. Run as a program, it is pgbench."""

from __future__ import annotations

import os
import shlex
import signal
import sys
import time
from pathlib import Path

# These run as the server account, which may have no right to run our Python.
_INITDB = 'touch "$2/postgresql.conf" "$2/table"'
_POSTGRES = """
if [ "$1" = --version ]; then echo "postgres (PostgreSQL) $version"; exit; fi
echo $$ >>"$pids"
case "$fault $2" in
    "no-start "*/patched) echo "FATAL: no room"; exit 1;;
    "write "*/patched) touch -d yesterday "$2/table";;
esac
trap 'rm "$2/postmaster.pid"; exit 0' INT QUIT
echo "LOG:  bufscale: NUMA placement off: one node"
printf '%s\\n\\n\\n\\n\\n\\n\\nready\\n' $$ >"$2/postmaster.pid"
while :; do sleep 0.01; done
"""
_PSQL = """
while read -r query || [ -n "$query" ]; do
    case $query in
        \\\\echo*) echo "${query#* }";;
        *pg_relation_filepath*) echo table;;
        *wait_event*) echo CPU LWLock:BufferMapping;;
        *pg_stat_get_activity*) cat "$PGHOST/clients" 2>/dev/null;;
        *blocks_hit*) calls=$((calls + 1)); echo "$((3 * calls))|$calls";;
    esac
done
exit 0
"""


def install(prefix: Path, pids: Path, fault: str = "", version: str = "18.6") -> Path:
    """Every server and every long pgbench adds its process id to the file `pids`."""
    pgbench = f'exec {shlex.join([sys.executable, __file__])} "$pids" "$fault" "$@"'
    variables = f"pids={shlex.quote(str(pids))} fault={fault} version={version}"
    (prefix / "bin").mkdir(parents=True)
    for name, body in dict(initdb=_INITDB, postgres=_POSTGRES, psql=_PSQL, pgbench=pgbench).items():
        (prefix / "bin" / name).write_text(f"#!/bin/sh\n{variables}\n{body}\n")
        (prefix / "bin" / name).chmod(0o755)
    for directory in (prefix, prefix / "bin"):
        directory.chmod(0o755)
    return prefix


def _pgbench(pids: str, fault: str, *arguments: str) -> None:
    options = dict(argument.partition("=")[::2] for argument in arguments)
    done = 0
    if "--file" in options and "SELEC " in Path("script0").read_text():
        sys.exit("pgbench: error: syntax error")
    if "--log" in options:
        if fault == "no-connection":
            sys.exit("pgbench: error: connection refused")
        alarms = []
        signal.signal(signal.SIGALRM, lambda *_: alarms.append(True))
        with open(pids, "a") as file:
            print(os.getpid(), file=file)
        clients = Path(os.environ["PGHOST"], "clients")
        with open(options["--log-prefix"] + ".1", "w") as log:
            last = False
            while not last:  # one transaction ends before all turns, and one after them
                last = done > 0 and bool(alarms)
                print(0, done, 100, 0, *divmod(time.time_ns() // 1000, 10**6), file=log)
                done += 1
                if done == 1:
                    clients.with_suffix(".new").write_text("1:\n")
                    clients.with_suffix(".new").rename(clients)
                time.sleep(0.001)
        clients.unlink()
        done += fault == "short-log"
    print("latency average = 0.1 ms")
    print(f"number of transactions actually processed: {done}")
    print(f"number of failed transactions: {int(done > 0 and fault == 'failed-transaction')}")
    # Loading starts one process and a block eight. The real one, too, aborts with its figures.
    started = len(Path(pids).read_text().split())
    if done and fault == "abort-in-block-2" and 10 <= started <= 13:
        sys.exit("pgbench: error: Run was aborted")


if __name__ == "__main__":
    _pgbench(*sys.argv[1:])

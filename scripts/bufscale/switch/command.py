"""Check a PostgreSQL 18 cluster, switch it to bufscale or back, and warm a standby."""

from __future__ import annotations

import argparse
import contextlib
import re
import time
from pathlib import Path
from typing import Sequence

from ..cli import Failure, say
from . import checks, debian, layout, warm
from .finding import Finding
from .installation import Installation, distribution_release
from .instance import Instance

_EPILOG = """\
commands:
  status   say which server each cluster runs, and whether bufscale lacks fixes
  check    name whatever a switch would break, and change nothing
  switch   check, then restart with bufscale
  back     check, then restart with the former server
  warm     read what is in the primary's pool into a standby's cache

A CLUSTER is one that pg_lsclusters shows, such as 18/main or main. status and
check take every cluster of 18 unless you name some. switch and back go through
theirs in turn, and end at the first that fails. They edit only pg_ctl_options
in pg_ctl.conf, and put the old server back if the new one does not come up or
you interrupt them. It is safe to repeat them. A stopped cluster stays stopped.

Run warm on the standby's machine, just before a switchover. Both servers must
run bufscale, and one database must have the extension bufscale. It is safe to
repeat. Without --from, it goes to the host and port that the standby streams
from, but not as the role that replicates.

Run this as root. It connects as the cluster's owner, or as PGUSER with
PGPASSWORD or PGPASSFILE.

exit status:
  0  done, or the check found no problem
  1  a problem or an error; that cluster was not changed
  2  wrong usage
  3  the new server did not come up, and the old one runs again
  4  neither server came up: the cluster is down

examples:
  bufscale-cluster switch 18/main
  bufscale-cluster check --back 18/main
  bufscale-cluster check -D /srv/patroni/data
  bufscale-cluster warm 18/main --from 'host=db1 user=admin'
"""


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bufscale-cluster", description=__doc__, epilog=_EPILOG, allow_abbrev=False,
        usage="%(prog)s {status,check,switch,back,warm} [options] [CLUSTER ...]",
        formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=("status", "check", "switch", "back", "warm"),
                        help=argparse.SUPPRESS)
    parser.add_argument("clusters", nargs="*", default=[], help=argparse.SUPPRESS)
    parser.add_argument("--all", action="store_true", help="every cluster of 18")
    parser.add_argument("--force", action="store_true",
                        help="switch, back: go on though the check finds problems")
    parser.add_argument("--timeout", type=float, metavar="SECONDS",
                        help="switch, back: how long a stop or start may take (default: 600)")
    parser.add_argument("--back", action="store_true", help="check: the way back instead")
    parser.add_argument("-D", dest="data", type=Path, metavar="DIR",
                        help="check, warm: the running server of any data directory")
    parser.add_argument("--to", type=Path, metavar="BINDIR",
                        help="check: the new server's programs, if they are not the package's "
                             "or, with --back, the distribution's")
    parser.add_argument("--from", dest="source", metavar="CONNINFO",
                        help="warm: the primary, as a connection string with no password")
    options = parser.parse_intermixed_args(arguments)
    restarts = options.command in ("switch", "back")
    warms = options.command == "warm"
    if options.command != "check" and (options.back or options.to or (options.data and not warms)):
        parser.error("--back, -D and --to are for check, and -D for warm too. To switch a cluster "
                     "that is not one of Debian's, see the manual's operating.md.")
    if options.source is not None and not warms:
        parser.error("--from is for warm")
    if options.source is not None and (flaw := warm.flaw(options.source)):
        parser.error(f"--from {flaw}")
    if warms and not (options.clusters or options.data):
        parser.error("warm takes one standby, so name a cluster or give -D")
    if not restarts and (options.force or options.timeout is not None):
        parser.error("--force and --timeout are for switch and back")
    if options.timeout is not None and not options.timeout > 0:
        parser.error("--timeout must be above 0")
    if sum(map(bool, (options.clusters, options.all, options.data))) > 1:
        parser.error("give only one of CLUSTER, --all and -D")
    if restarts and not (options.clusters or options.all):
        parser.error(f"{options.command} restarts servers, so name a cluster or give --all")
    options.timeout = options.timeout or 600
    return options


def _clusters(names: list[str]) -> list[debian.Cluster]:
    known = {f"{info['version']}/{info['cluster']}": info for info in debian.listing()}
    ours = [name for name in known if name.startswith(f"{layout.MAJOR}/")]
    if len(names) == 2 and "/".join(names) in known:  # as Debian's own tools take it
        names = ["/".join(names)]
    wanted = []
    for name in names:
        spellings = (name, f"{layout.MAJOR}/{name}", re.sub(r"^(\d+)-", r"\1/", name))
        if not (found := [spelling for spelling in spellings if spelling in known]):
            raise Failure(f"there is no cluster {name}. Those of {layout.MAJOR} are: "
                          f"{', '.join(ours) or 'none'}.")
        wanted.append(found[0])
    if not (wanted or ours):
        raise Failure(f"pg_lsclusters shows no cluster of {layout.MAJOR}. Check any other with "
                      "`check -D DIRECTORY`.")
    return [debian.Cluster(known[name]) for name in dict.fromkeys(wanted or ours)]


def _runs_ours(instance: Instance) -> bool:
    server = instance.postmaster()
    return server is not None and server.program.parent == layout.BIN.resolve()


def _status(cluster: debian.Cluster) -> None:
    server, ours = cluster.instance.postmaster(), _runs_ours(cluster.instance)
    notes = ["stopped"]
    patched = Installation(layout.BIN, cluster.instance) if cluster.switched else None
    if server:
        running = Installation(server.program.parent, cluster.instance)
        patched = running if running.is_bufscale else patched
        notes = [f"runs {'bufscale' if running.is_bufscale else 'stock'} ({server.program})"]
    if server and server.replaced:
        notes.append("an update awaits a restart")
    if cluster.under_patroni:
        notes.append("under Patroni")
    elif cluster.switched != ours and cluster.instance.in_foreground:
        notes.append("started in the foreground, which ignores pg_ctl.conf and so any switch")
    elif not server or cluster.switched != ours:
        notes.append(f"will start {'bufscale' if cluster.switched else 'stock'}")
    if cluster.left_half_done:
        notes.append("a switch is under way, or was cut short and can be repeated")
    print(f"{cluster.name}: {'; '.join(notes)}")
    if patched and patched.release < (theirs := distribution_release(cluster.instance)):
        print("  WARNING: bufscale is built on PostgreSQL {}.{} and lacks the fixes of {}.{}. "
              "Build it again with --newest.".format(*patched.release, *theirs))


def _check(name: str, instance: Instance, old: Path, new: Path, going_back: bool,
           obstacles: Sequence[Finding] = ()) -> bool:
    """Print the findings, and return whether none is a problem. `old` is for a stopped server."""
    server = instance.postmaster()
    before = Installation(server.program.parent if server else old, instance)
    after = Installation(new, instance)
    print(f"{name}: from {before.title} to {after.title}", flush=True)
    findings = [*obstacles, *checks.compare(instance, before, after, going_back)]
    for finding in findings:
        print(f"  {finding}")
    problems = sum(finding.problem for finding in findings)
    print(f"{name}: {problems or 'no'} problem{'s' * (problems > 1)}", flush=True)
    return not problems


def _check_cluster(cluster: debian.Cluster, going_back: bool, to: Path | None = None) -> bool:
    former = cluster.former_program.parent
    old, new = (layout.BIN, former) if going_back else (former, layout.BIN)
    return _check(cluster.name, cluster.instance, old, to or new, going_back,
                  cluster.obstacles(to or new))


def _move(cluster: debian.Cluster, ours: bool, options: argparse.Namespace) -> None:
    side = "bufscale" if ours else "stock"
    server = cluster.instance.postmaster()
    if server and server.status in ("ready", "standby") and _runs_ours(cluster.instance) == ours:
        cluster.select(ours)
        cluster.finish()
        print(f"{cluster.name} already runs {side}.")
        return
    resuming = cluster.left_half_done
    # What an earlier command has begun, it has checked.
    if cluster.switched != ours or (server and not resuming):
        if not _check_cluster(cluster, not ours) and not options.force:
            raise Failure(f"{cluster.name} was not changed. Mend the problems, or give --force.")
    if server or resuming:
        # This shortens the checkpoint at shutdown, during which nobody is served.
        with contextlib.suppress(Failure):
            cluster.instance.execute("CHECKPOINT")
        cluster.change_server(ours, options.timeout)
        print(f"{cluster.name} runs {side}.")
    else:
        cluster.select(ours)
        print(f"{cluster.name} is stopped, and will start {side}"
              f"{', except under `pg_ctlcluster --foreground`' * ours}.")


def _warm(options: argparse.Namespace) -> None:
    if options.data:
        name, instance = str(options.data), Instance(options.data)
    else:
        cluster, *others = _clusters(options.clusters)
        if others:
            raise Failure("warm takes one standby at a time.")
        name, instance = cluster.name, cluster.instance
    if not instance.postmaster():
        raise Failure(f"no server runs on {name}. Start it first.")
    began = time.monotonic()
    pages = warm.warm(instance, options.source)
    print(f"{name}: warmed the cache with {pages:,} pages in {time.monotonic() - began:.1f} s.")


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parse(arguments)
    if options.command == "warm":
        _warm(options)
        return 0
    to = options.to.absolute() if options.to else None
    if options.data:
        instance = Instance(options.data)
        if not instance.postmaster():
            raise Failure(f"no server runs on {options.data}. Start it: the check reads its "
                          "catalogs.")
        new = to or (layout.DISTRIBUTION_BIN if options.back else layout.BIN)
        return 0 if _check(str(options.data), instance, new, new, options.back) else 1
    clusters = _clusters(options.clusters)
    if options.command == "check":
        return 0 if all([_check_cluster(each, options.back, to) for each in clusters]) else 1
    for cluster in clusters:
        if options.command == "status":
            _status(cluster)
            continue
        try:
            with cluster.claimed():
                _move(cluster, options.command == "switch", options)
        except (debian.Undone, debian.Down) as error:
            say(f"error: {error}")
            return 3 if isinstance(error, debian.Undone) else 4
    return 0

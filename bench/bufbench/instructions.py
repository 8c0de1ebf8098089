"""Count with callgrind the instructions that a backend executes for a one-key select."""

from __future__ import annotations

import re
import shutil
from pathlib import Path

from bufscale import packages, paths
from bufscale.cli import Failure, run_main
from bufscale.cluster import Cluster

from . import command, data, options, plan, report, room, sides, workloads
from .machine import MB, PAGES_PER_MB
from .pgbench import Pgbench

# secure_read is left out: whether it has to wait for the next query is a matter of timing.
_CALLGRIND = ("valgrind", "--tool=callgrind", "--vgdb=no", "--quiet",
              "--toggle-collect=secure_read", "--collect-atstart=yes")


def instructions(profile: Path) -> int:
    match = re.search(rb"^totals: (\d+)", profile.read_bytes(), re.MULTILINE)
    if not match:
        raise Failure(f"callgrind did not finish {profile.name}.")
    return int(match[1])


def _profile(build: sides.Build, template: data.Template, pgbench: Pgbench,
             settings: dict[str, str], transactions: int, keep: Path) -> int:
    """The instructions in the whole life of a fresh server's only client backend."""
    with paths.scratch_dir(template.directory.parent) as scratch:
        data.clone({build.name: template}, scratch, link_tables=True)
        with Cluster(build.install, scratch / build.name, settings) as cluster:
            profiles = str(scratch).replace("%", "%%")
            cluster.start(wrapper=[*_CALLGRIND, f"--callgrind-out-file={profiles}/callgrind.%p"])
            with pgbench.start(cluster, workloads.find("select1"), "--random-seed=1",
                               f"--transactions={transactions}") as run:
                run.wait()
        template.check_unchanged()
        # The backend is by far the busiest of the server's processes.
        backend = max(scratch.glob("callgrind.*"), key=instructions)
        shutil.copyfile(backend, keep)
        return instructions(backend)


def main() -> None:
    flags = options.Parser("bench/instructions.sh", __doc__)
    flags.add("--scale", options.SCALE, "N", "pgbench's, 15MB each", 100)
    flags.add("--transactions", options.Whole(1, 10_000_000), "N", "how many to count", 20000)
    args = flags.parse_args()
    pool_mb = plan.pool_mb("small", 15 * args.scale, clients=1)
    # Nearly every transaction reads a page or two, so these fill the pool at least twice over.
    warmup = max(2 * pool_mb * PAGES_PER_MB, 5000)
    title = f"Instructions per one-key select, scale {args.scale}, {pool_mb}MB pool"
    with command.Run(args, "instructions") as run:
        room.require_memory((pool_mb + 1024) * MB)
        room.require_disk(run.scratch, (15 * args.scale + 200) * MB)
        run.announce(title)
        packages.require(packages.program("valgrind"))
        builds = run.build()
        pgbench = Pgbench(builds[-1].install.program("pgbench"), args.scale, clients=1, threads=1)
        templates = data.load(builds, pgbench.program, run.scratch, args.scale)
        each = {build.name: 0.0 for build in builds}
        # With one seed, the long run begins with exactly the short one, which is subtracted.
        steps = [(build, length, sign) for build in builds
                 for length, sign in ((warmup, -1), (warmup + args.transactions, 1))]
        for build, length, sign in run.steps(steps, lambda step: step[0].name):
            settings = {**plan.SETTINGS, **run.settings[build.name],
                        "shared_buffers": f"{pool_mb}MB"}
            each[build.name] += sign / args.transactions * _profile(
                build, templates[build.name], pgbench, settings, length,
                run.file.with_name(f"callgrind.{build.name}.{length}"))
        run.record.update(scale=args.scale, pool_mb=pool_mb, warmup=warmup, other_cpus=0,
                          transactions=args.transactions, instructions_per_transaction=each)
        rows = [[name, f"{count:,.1f}", f"{each[builds[0].name] / count:.4f}"]
                for name, count in each.items()]
        run.finish(each, [report.Table(title, [["side", "instructions", "ratio"], *rows], (
            "The CPU instructions that a backend executes for one query. A ratio above 1 means "
            f"fewer than {builds[0].name} needs. To see them by function, run callgrind_annotate "
            "on the callgrind.* files beside this report."))])


if __name__ == "__main__":
    run_main(main)

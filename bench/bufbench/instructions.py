"""Count with callgrind the instructions that a backend executes for a one-key select."""

from __future__ import annotations

import re
import shutil
from pathlib import Path

from bufscale import paths
from bufscale.cli import Failure, run_main, say
from bufscale.cluster import Cluster

from . import data, machine, options, plan, report, results, room, sides, workloads
from .machine import MB
from .pgbench import Pgbench

_FILE = "instructions.json"
_PAGES_PER_MB = 128

# secure_read is left out: whether it has to wait for the next query is a matter of timing.
_CALLGRIND = ("valgrind", "--tool=callgrind", "--vgdb=no", "--quiet",
              "--toggle-collect=secure_read", "--collect-atstart=yes")


def instructions(profile: Path) -> int:
    match = re.search(rb"^totals: (\d+)", profile.read_bytes(), re.MULTILINE)
    if not match:
        raise Failure(f"callgrind did not finish {profile.name}.")
    return int(match[1])


def _profile(side: sides.Side, template: data.Template, pgbench: Pgbench, pool_mb: int,
             transactions: int, keep: Path) -> int:
    """The instructions in the whole life of a fresh server's only client backend."""
    say(f"Running {transactions:,} transactions on the {side.name} server")
    settings = {**plan.SETTINGS, "shared_buffers": f"{pool_mb}MB"}
    with paths.scratch_dir(template.directory.parent) as scratch:
        data.clone({side.name: template}, scratch, link_tables=True)
        with Cluster(side.install, scratch / side.name, settings) as cluster:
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
    flags = options.parser("bench/instructions.sh", __doc__)
    options.add_scale(flags, "100")
    flags.add_argument("--transactions", type=options.count, default=20000, metavar="N",
                       help="how many to count (default: 20000)")
    args = flags.parse_args()
    results.check_unused(args.out, _FILE)
    if not shutil.which("valgrind"):
        raise Failure("valgrind is not installed. Both apt and dnf have it under that name.")
    scale = args.scale or 100
    pool_mb = plan.pool_mb("small", scale, clients=1)
    # Nearly every transaction reads a page or two, so these fill the pool at least twice over.
    warmup = max(2 * pool_mb * _PAGES_PER_MB, 5000)
    room.require_memory((pool_mb + 1024) * MB)
    with paths.scratch_dir() as scratch:
        room.require_disk(scratch, plan.data_bytes(scale) + 128 * MB)
        compared = sides.prepare(args.baseline, args.patched, args.source, third=False)
        pgbench = Pgbench(compared[-1].install.program("pgbench"), scale, clients=1, threads=1)
        file = results.new_file(args.out, _FILE)
        templates = data.load(compared, pgbench.program, scratch, scale)
        each = {}
        for side in compared:
            # With one seed, the long run begins with exactly the short one.
            short, long = (
                _profile(side, templates[side.name], pgbench, pool_mb, length,
                         file.with_name(f"callgrind.{side.name}.{length}"))
                for length in (warmup, warmup + args.transactions))
            each[side.name] = (long - short) / args.transactions

    base = compared[0].name
    results.save(file, {"machine": machine.describe(),
                        "sides": {side.name: side.describe() for side in compared},
                        "scale": scale, "pool_mb": pool_mb, "warmup": warmup,
                        "transactions": args.transactions, "instructions_per_transaction": each})
    print(f"\nInstructions per one-key select, scale {scale}, {pool_mb}MB pool:")
    print(report.columns([[base, f"{each[base]:,.1f}", ""],
                          ["patched", f"{each['patched']:,.1f}",
                           f"{each['patched'] / each[base] - 1:+.2%}"]]))
    print(f"The profiles, for callgrind_annotate, are in {file.parent}")


if __name__ == "__main__":
    run_main(main)

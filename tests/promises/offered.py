"""What a release offers its users. Run as a program, it prints that as JSON, for the record:

    python3 tests/promises/offered.py CHECKOUT INSTALLATION > tests/promises/VERSION/offered.json
"""

from __future__ import annotations

import hashlib
import json
import re
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import support  # noqa: E402, F401
from bufscale import paths, process  # noqa: E402
from bufscale.cluster import Cluster, Install  # noqa: E402

COMMANDS = ("bench/run.sh", "bench/run.sh micro", "bench/run.sh drop", "bench/run.sh replacement",
            "bench/run.sh sharing", "bench/run.sh advice", "bench/run.sh resize",
            "bench/run.sh warm", "bench/run.sh report", "bench/instructions.sh", "scripts/build",
            "scripts/numa-guest", "scripts/package", "scripts/source", "scripts/test",
            "scripts/series import", "scripts/series export", "scripts/series check",
            "scripts/series rebase", "scripts/series stat", "scripts/bufscale-cluster")

_SETTINGS = """
SELECT concat_ws(' ', name, vartype, context, min_val, max_val, unit, value)
FROM pg_settings LEFT JOIN unnest(enumvals) value ON true WHERE name LIKE 'bufscale.%'"""

_OBJECTS = """
WITH members AS (SELECT objid FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
                 WHERE extname = 'bufscale' AND deptype = 'e')
SELECT concat_ws(' ', attrelid::regclass, attnum, attname, atttypid::regtype,
                 'monitor:' || has_table_privilege('pg_monitor', attrelid, 'SELECT'))
FROM pg_attribute JOIN members ON attrelid = objid
UNION ALL
SELECT concat_ws(' ', oid::regprocedure, pg_get_function_result(oid),
                 'monitor:' || has_function_privilege('pg_monitor', oid, 'EXECUTE'),
                 'public:' || has_function_privilege('public', oid, 'EXECUTE'))
FROM pg_proc JOIN members ON oid = objid"""


def objects(cluster: Cluster) -> list[str]:
    """A line for each column and function of the extension, as it is installed."""
    return sorted(cluster.sql(_OBJECTS).splitlines())


def by_server(cluster: Cluster) -> dict[str, list[str]]:
    cluster.sql("CREATE EXTENSION bufscale")
    return {"settings": sorted(cluster.sql(_SETTINGS).splitlines()), "objects": objects(cluster),
            "counters": sorted(cluster.sql("SELECT name FROM bufscale_stats").splitlines())}


def scripts(checkout: Path) -> list[str]:
    """The extension's SQL scripts, each with its checksum."""
    return [f"{path.name} {hashlib.sha256(path.read_bytes()).hexdigest()}"
            for path in sorted((checkout / "contrib/bufscale").glob("*.sql"))]


def flags(checkout: Path) -> list[str]:
    """Each command's flags, the values that it lists for them, and the stages of the tests."""
    found = set()
    for command in COMMANDS:
        program, *words = command.split()
        usage = process.output([checkout / program, *words, "--help"], env={"COLUMNS": "1000"})
        for line in re.findall(r"(?m)^  (-\S.*?)(?:  |$)", usage):
            for flag, choices in re.findall(r"(--[\w-]+)(?: \{(.*?)\})?", line):
                found.add(f"{command} {flag}")
                found.update(f"{command} {flag}={value}" for value in choices.split(",") if value)
    stages = process.output([checkout / "scripts/test", "--list"])
    found.update(f"scripts/test {name}" for name in re.findall(r"(?m)^  (?!prefix-)(\S+)", stages))
    found.update(f"scripts/test {name}" for name in re.findall(r"\(group (\S+)\)", stages))
    return sorted(found)


def main() -> None:
    checkout, install = Path(sys.argv[1]).resolve(), Install(Path(sys.argv[2]))
    with paths.scratch_dir() as scratch, Cluster(install, scratch / "data") as cluster:
        cluster.initdb()
        cluster.start()
        print(json.dumps({**by_server(cluster), "scripts": scripts(checkout),
                          "flags": flags(checkout)}, indent=1))


if __name__ == "__main__":
    main()

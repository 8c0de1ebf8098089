"""sysbench's tables and command line. pgbench.py drives it like pgbench."""

from __future__ import annotations

from bufscale import packages
from bufscale.cluster import PORT, SUPERUSER, Cluster

NEED = packages.program("sysbench")
MEGABYTES = 10  # for each unit of scale


def command(cluster: Cluster, scale: int) -> list[str]:
    """With uniform keys: by default clients crowd on a few rows, and wait for their deadlocks."""
    return ["sysbench", "--db-driver=pgsql", f"--pgsql-host={cluster.socket_dir}",
            f"--pgsql-port={PORT}", f"--pgsql-user={SUPERUSER}", f"--pgsql-db={cluster.database}",
            "--tables=4", f"--table-size={10000 * scale}", "--rand-type=uniform"]

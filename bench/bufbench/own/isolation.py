"""What keeps a copy of the user's data from reaching anything that the original reaches.

Nothing of the original's configuration is used, so a copy has no archive, no primary and no
preloaded scheduler. What is left lies in the catalogs, and is dealt with here.
"""

from __future__ import annotations

import re
from typing import Collection

from bufscale.cli import Failure

# For every server on a copy. The last two keep rows and statements out of its log.
_SETTINGS = {"archive_mode": "off", "max_logical_replication_workers": "0",
             "log_error_verbosity": "terse", "log_min_error_statement": "panic"}

# For each database that is connected to. Foreign tables and dblink then raise an error.
DISARM = """
UPDATE pg_catalog.pg_foreign_data_wrapper SET fdwhandler = 0;
UPDATE pg_catalog.pg_proc SET probin = 'dblink is disabled in the copy'
  WHERE probin ~ 'dblink(.so)?$' AND proname <> 'dblink_fdw_validator';
UPDATE pg_catalog.pg_event_trigger SET evtenabled = 'D';
"""

# For a copied cluster. A role's or a database's settings could load libraries and name files, or
# override the benchmark's own. Only the search path stays, since the user's queries may need it.
DISARM_CLUSTER = """
UPDATE pg_catalog.pg_subscription SET subenabled = false, subconninfo = '';
UPDATE pg_catalog.pg_db_role_setting
  SET setconfig = ARRAY(SELECT one FROM unnest(setconfig) one WHERE one ~ '^search_path=');
DELETE FROM pg_catalog.pg_db_role_setting WHERE setconfig = '{}';
"""

_REACHING = re.compile(r"archive_.*|restore_command|recovery_.*|primary_.*|log_directory"
                       r"|max_logical_replication_workers")


def settings(given: Collection[str]) -> dict[str, str]:
    """For every server on a copy, if the settings that the user has `given` allow it."""
    # A preloaded library may find subscriptions or jobs in its tables, and start workers for them.
    workers = {"max_worker_processes": "0"} if "shared_preload_libraries" in given else {}
    for name in given:
        if _REACHING.fullmatch(name) or name in workers:
            raise Failure(f"--set {name} does not go with --dump or --data"
                          f"{' and preloaded libraries' * (name in workers)}: it could let the "
                          "copy act as the original.")
    return {**_SETTINGS, **workers}

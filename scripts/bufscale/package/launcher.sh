#!/bin/sh
# What pg_ctl runs for a cluster that is switched to bufscale. pg_ctl sets PGDATA.
#
# pg_upgradecluster copies pg_ctl.conf to the next major release's cluster, and
# may start that before our hook has cleaned the copy. Such a cluster gets the
# distribution's server.
set -eu

read -r major <"$PGDATA/PG_VERSION"
if [ "$major" = 18 ]; then
	exec /usr/lib/bufscale/18/bin/postgres "$@"
fi
exec "/usr/lib/postgresql/$major/bin/postgres" "$@"

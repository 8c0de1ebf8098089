#!/bin/sh
# What pg_ctl runs for a cluster that is switched to bufscale. pg_ctl sets PGDATA.
#
# pg_upgradecluster copies pg_ctl.conf to the next major release's cluster, and
# may start that before our hook has cleaned the copy. Such a cluster gets the
# distribution's server, with the size that the hook will give it.
set -eu

read -r major <"$PGDATA/PG_VERSION"
if [ "$major" = 18 ]; then
	exec /usr/lib/bufscale/18/bin/postgres "$@"
fi

server=/usr/lib/postgresql/$major/bin/postgres
# The server turns the size into blocks. It refuses 0, which stands for the whole ceiling.
if pool=$("$server" -C bufscale.pool_size "$@" 2>/dev/null) &&
	pool=$("$server" -C shared_buffers "$@" -c shared_buffers="$pool" 2>/dev/null) &&
	[ "$pool" -lt "$("$server" -C shared_buffers "$@" 2>/dev/null)" ]; then
	exec "$server" "$@" -c shared_buffers="$pool"
fi
exec "$server" "$@"

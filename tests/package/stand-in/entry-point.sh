#!/bin/sh
# Calls PostgreSQL's programs as the official image's entry point does: by the PATH, in the same
# order, and as the same user.
set -eu

case $1 in
postgres) shift ;;
-*) ;;
*) exec "$@" ;;
esac

mkdir -p "$PGDATA"
if [ "$(id -u)" = 0 ]; then
	chown -R postgres "$PGDATA"
	exec gosu postgres "$0" postgres "$@"
fi

fill_volume() (
	export PGUSER="${POSTGRES_USER-postgres}"
	export PGDATABASE="${POSTGRES_DB-$PGUSER}" PGPASSWORD="$POSTGRES_PASSWORD"

	# initdb wants a name for its user, who may be any number.
	users=$(mktemp)
	echo "somebody:x:$(id -u):$(id -g)::/:/bin/sh" >"$users"
	# shellcheck disable=SC2086
	echo "$PGPASSWORD" |
		LD_PRELOAD=libnss_wrapper.so NSS_WRAPPER_PASSWD=$users NSS_WRAPPER_GROUP=/etc/group \
			initdb -U "$PGUSER" --pwfile /proc/self/fd/0 ${POSTGRES_INITDB_ARGS-}
	method=$(postgres -C password_encryption "$@")
	echo "host all all all $method" >>"$PGDATA/pg_hba.conf"

	pg_ctl -D "$PGDATA" -o "$* -h ''" -w start
	[ "$PGDATABASE" = postgres ] || createdb
	for script in /docker-entrypoint-initdb.d/*.sql; do
		[ ! -e "$script" ] || psql -X -v ON_ERROR_STOP=1 -f "$script"
	done
	pg_ctl -D "$PGDATA" -m fast -w stop
)

[ -e "$PGDATA/PG_VERSION" ] || fill_volume "$@"
exec postgres "$@"

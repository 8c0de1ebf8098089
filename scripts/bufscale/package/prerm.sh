#!/bin/sh
# Refuse to remove the server from under a cluster, which would not start again.
set -eu

[ "$1" = remove ] || exit 0
if grep -ls '^[^#]*/usr/lib/bufscale/18/' /etc/postgresql/18/*/pg_ctl.conf >&2; then
	echo "The clusters of these files start bufscale. First run: bufscale-cluster back --all" >&2
	exit 1
fi

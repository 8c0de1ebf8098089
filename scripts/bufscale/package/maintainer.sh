#!/bin/sh
# The package's preinst, postinst and prerm. They change nothing outside its own directory.
set -eu

root=${DPKG_ROOT-}
prefix=$root/usr/lib/bufscale/18
server=$prefix/bin/postgres
manual=/usr/share/doc/bufscale-18/docs/operating.md
release=@RELEASE@ # of the PostgreSQL in this package
status=0

refuse() {
	printf '%s\n' "$@" >&2
	status=1
}

naming_us() {
	grep -ls '^[^#]*/usr/lib/bufscale/18/' "$@" || true
}

# In a container, root may not follow the links of other users' processes, but sees their commands.
processes() {
	{
		find /proc/[0-9]*/exe -maxdepth 0 -lname "$server" -o -lname "$server (deleted)" || true
		grep -lzxF "$server" /proc/[0-9]*/cmdline || true
	} 2>/dev/null | cut -d/ -f3 | sort -un | while read -r pid; do
		# A process under another root directory has its own copy of the package.
		if [ "$(stat -Lc %d:%i "/proc/$pid/root" / 2>/dev/null | uniq | wc -l)" = 1 ]; then
			echo "$pid"
		fi
	done
}

refuse_if_running() {
	first=$(processes | sed -n 1p)
	[ -z "$first" ] || refuse "bufscale is running as process $first." "$1"
}

refuse_if_named() {
	files=$(naming_us "$root"/etc/postgresql/18/*/pg_ctl.conf)
	[ -z "$files" ] || refuse "$files" \
		"The clusters of these files start bufscale. First run: bufscale-cluster back --all"

	files=$(naming_us "$root"/etc/patroni.y*ml "$root"/etc/patroni/*.y*ml \
		"$root"/etc/systemd/system/*.service "$root"/etc/systemd/system/*.service.d/*.conf)
	[ -z "$files" ] || refuse "$files" \
		"These files start bufscale. First make them name /usr/lib/postgresql/18/bin, and restart."
}

# The argument is the installed version: 18.6+bufscale3.0, or up to release 2.0, 2.0+pg18.6.
refuse_to_lose_fixes() {
	installed=${1#*+pg}
	installed=${installed%+bufscale*}
	if dpkg --compare-versions "$installed" gt "$release" &&
		[ "${BUFSCALE_ALLOW_OLDER_POSTGRESQL-}" != 1 ]; then
		refuse "This package has PostgreSQL $release, and would lose the fixes of $installed." \
			"Build it with 'scripts/package --newest', or set BUFSCALE_ALLOW_OLDER_POSTGRESQL=1."
	fi
}

warn_of_newer_distribution() {
	# shellcheck disable=SC2016
	theirs=$(dpkg-query -Wf '${source:Upstream-Version}' postgresql-18 2>/dev/null) || return 0
	if dpkg --compare-versions "$theirs" gt "$release"; then
		echo "WARNING: bufscale is built on PostgreSQL $release and lacks the fixes of $theirs."
		echo "Build it with 'scripts/package --newest', install it, and restart: see $manual."
	fi >&2
}

# A running server goes on with this copy of its build: see updates.patch.
copy_build() {
	copy=$prefix/previous/$(stat -c %i "$server")
	[ ! -d "$copy" ] || return 0
	rm -rf "$prefix/previous/draft"
	mkdir -p "$prefix/previous/draft"
	cp -al "$prefix/bin" "$prefix/lib" "$prefix/share" "$prefix/previous/draft"
	mv "$prefix/previous/draft" "$copy"
}

# A server locks its program. After an upgrade that failed, the copy is of the installed build.
delete_unused_copies() {
	for copy in "$prefix"/previous/*; do
		if [ ! -e "$copy/bin/postgres" ] || [ "$(stat -c %i "$server")" = "${copy##*/}" ] ||
			flock -n "$copy/bin/postgres" true; then
			rm -rf "$copy"
		fi
	done
	rmdir "$prefix/previous" 2>/dev/null || true
}

umask 022
case "$DPKG_MAINTSCRIPT_NAME $1" in
"prerm upgrade" | "prerm failed-upgrade")
	[ ! -e "$server" ] || copy_build
	;;
"preinst upgrade")
	refuse_to_lose_fixes "$2"
	case $2 in *+pg*)
		refuse_if_running "Release ${2%+pg*} would load the new modules. Stop it for this upgrade."
		;;
	esac
	;;
postinst*)
	delete_unused_copies
	[ ! -d "$prefix/previous" ] || echo "A server still runs an earlier bufscale. Restart it."
	warn_of_newer_distribution
	;;
"prerm remove")
	refuse_if_named
	refuse_if_running "First restart that server on stock: see $manual."
	[ $status != 0 ] || rm -rf "$prefix/previous"
	;;
esac
exit $status

"""What would break if another installation served an instance. Nothing here changes the cluster.

The old server and the new are put to the same tests, so what is broken already is not blamed on
the switch.
"""

from __future__ import annotations

import csv
import functools
import re
from pathlib import Path
from typing import Any, Iterable, Iterator

from ..cli import Failure
from . import fit, imports
from .finding import Finding
from .installation import Installation, distribution_release
from .instance import Instance

# Without one of the first, a server may be unable to read data or to let its users in. The rest
# only add to it. The languages and the modules of contrib are checked where they are in use.
_VITAL_FEATURES = ("icu", "ssl", "gssapi", "ldap", "pam", "libxml", "lz4", "zstd", "systemd")
_OTHER_FEATURES = ("libcurl", "libnuma", "liburing", "nls", "dtrace")
# Their defaults are chosen when a server is built, and clients rely on them.
_BUILT_IN_DEFAULTS = ("port", "unix_socket_directories")
_LIBRARY_SETTINGS = ("shared_preload_libraries", "session_preload_libraries",
                     "local_preload_libraries", "archive_library", "oauth_validator_libraries")
# The options of text search dictionaries that name a file, with the file's extension.
_DICTIONARY_FILES = {"stopwords": "stop", "dictfile": "dict", "afffile": "affix",
                     "synonyms": "syn", "rules": "rules"}

_SERVER = """
SELECT current_setting('server_version_num')::int AS version,
       current_setting('is_superuser')::bool AS superuser,
       (SELECT json_agg(datname) FROM pg_database WHERE datallowconn AND datconnlimit <> -2)
           AS open,
       (SELECT json_agg(datname) FROM pg_database
        WHERE NOT datallowconn AND datname <> 'template0') AS closed,
       (SELECT json_agg(DISTINCT plugin) FROM pg_replication_slots WHERE plugin IS NOT NULL)
           AS plugins,
       (SELECT json_agg(format('%s, line %s: %s', file_name, line_number, error))
        FROM pg_hba_file_rules WHERE error !~ 'record cannot match') AS bad_rules,
       (SELECT json_agg(DISTINCT s) FROM pg_db_role_setting, unnest(setconfig) s) AS overrides"""
_DATABASE = """
SELECT current_setting('dynamic_library_path') AS library_path,
       current_setting('extension_control_path') AS control_path,
       (SELECT json_agg(extname) FROM pg_extension) AS extensions,
       (SELECT json_build_object('schema', extnamespace::regnamespace, 'dependents', (
            SELECT json_agg(DISTINCT pg_describe_object(d.classid, d.objid, 0))
            FROM pg_depend member
              JOIN pg_depend d ON (d.refclassid, d.refobjid) = (member.classid, member.objid)
              LEFT JOIN pg_rewrite r ON (d.classid, d.objid) = (r.tableoid, r.oid)
            WHERE (member.refclassid, member.refobjid, member.deptype) = (e.tableoid, e.oid, 'e')
              AND d.deptype = 'n' AND NOT EXISTS (
                SELECT FROM pg_depend WHERE deptype = 'e' AND refobjid = e.oid
                  AND objid = coalesce(r.ev_class, d.objid))))
        FROM pg_extension e WHERE extname = 'bufscale') AS ours,
       (SELECT json_agg(l) FROM (
            SELECT probin AS name, min(lanname::text) AS language
            FROM pg_proc p LEFT JOIN pg_language ON lanplcallfoid = p.oid
            WHERE probin IS NOT NULL GROUP BY probin) l) AS libraries,
       (SELECT json_agg(d) FROM (
            SELECT dictname AS name, tmplname AS template, dictinitoption AS options
            FROM pg_ts_dict JOIN pg_ts_template t ON t.oid = dicttemplate
            WHERE dictinitoption IS NOT NULL) d) AS dictionaries,
       (SELECT json_agg(c) FROM (
            SELECT collprovider AS provider, coalesce(colllocale, collcollate) AS locale,
                   collversion AS recorded, pg_collation_actual_version(oid) AS actual
            FROM pg_collation
            WHERE collprovider <> 'd' AND oid IN (SELECT attcollation FROM pg_attribute)
            UNION
            SELECT datlocprovider, coalesce(datlocale, datcollate), datcollversion,
                   pg_database_collation_actual_version(oid)
            FROM pg_database WHERE datname = current_database()) c) AS collations"""


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def library_names(setting: str, value: str) -> list[str]:
    """The libraries that one of _LIBRARY_SETTINGS names."""
    names = [name.strip() for row in csv.reader([value], skipinitialspace=True) for name in row]
    plugins = "$libdir/plugins/" if setting == "local_preload_libraries" else ""
    return [name if "/" in name else plugins + name for name in names if name]


def dictionary_files(template: str, options: str) -> list[str]:
    """The files that a text search dictionary reads, relative to the directory share."""
    kinds = {**_DICTIONARY_FILES, "dictfile": "ths"} if template == "thesaurus" \
        else _DICTIONARY_FILES
    return [f"tsearch_data/{name}.{kinds[option.lower()]}"
            for option, name in re.findall(r"""(\w+)"? = '?(\w+)""", options)
            if option.lower() in kinds]


class _Comparison:
    def __init__(self, instance: Instance, old: Installation, new: Installation,
                 going_back: bool) -> None:
        self.instance, self.old, self.new, self.going_back = instance, old, new, going_back
        self._tried: dict[tuple[str, str], Finding | None] = {}
        self._in_use: set[Path] = set()  # the libraries that the new server would load

    def findings(self) -> Iterator[Finding]:
        if self.new.release[0] != self.old.release[0]:
            yield Finding(True, "release", f"{self.new.title} cannot serve this cluster.")
            return
        yield from self._build()
        yield from self._configuration()
        try:
            server = self.instance.query(_SERVER)[0]
            if not server["superuser"]:
                raise Failure("the role is not a superuser")
        except Failure as error:
            yield self._unread("the cluster", error)
            return
        for rule in server["bad_rules"] or ():
            yield Finding(True, "start-up", f"neither server would start: {rule}")
        yield from self._release(divmod(server["version"], 10000))
        yield from self._named_libraries(server)
        for name in server["closed"] or ():
            yield Finding(False, "unchecked", f'database "{name}" allows no connections.')
        collations = []
        for name in server["open"]:
            try:
                database = self.instance.query(_DATABASE, name)[0]
            except Failure as error:
                yield self._unread(f'database "{name}"', error)
                continue
            yield from self._database(f'in database "{name}"', database)
            if database["ours"]:
                yield self._dump(name, **database["ours"])
            collations += [{**row, "database": name} for row in database["collations"]
                           if row["actual"]]
        yield from self._collations(collations)
        if self.new.is_bufscale:
            installed = self.new.libraries(self._setting("dynamic_library_path"))
            for library in sorted(installed | self._in_use):
                yield from imports.findings(library, library in self._in_use, functools.partial(
                    self.instance.setting, self.new.bindir))

    def _setting(self, name: str) -> str:
        """From either server, since one of them may refuse the configuration."""
        return (self.instance.setting(self.old.bindir, name)
                or self.instance.setting(self.new.bindir, name) or "")

    @functools.cached_property
    def _can_try_libraries(self) -> bool:
        """If the new server fails without any library, its failure with one shows nothing."""
        return not self.instance.rehearse(self.new.bindir, shared_preload_libraries="")

    def _unread(self, what: str, error: Failure) -> Finding:
        # The way back must stay open when bufscale is what has failed.
        advice = "" if self.going_back else (" It must be running and let a superuser in: set "
                                             "PGUSER, PGPASSWORD or PGPASSFILE if need be.")
        return Finding(not self.going_back, "unchecked", f"cannot read {what}: {error}.{advice}")

    def _release(self, running: tuple[int, int]) -> Iterator[Finding]:
        newest = max(running, self.old.release, distribution_release(self.instance))
        if self.new.release < newest:
            name = "{}.{}".format(*newest)
            yield Finding(not self.going_back, "older minor release",
                          f"{self.new.title} lacks the fixes of {name}, which this machine has. "
                          + ("Update it." if self.going_back else
                             f"Build bufscale on {name}, with --newest."))

    def _build(self) -> Iterator[Finding]:
        for feature in sorted(self.old.features - self.new.features):
            if feature in _VITAL_FEATURES + _OTHER_FEATURES:
                yield Finding(feature in _VITAL_FEATURES, "build option",
                              f"the new server is built without {feature}.")
        if self._setting("jit") == "on":
            provider = f"$libdir/{self._setting('jit_provider')}"
            before, after = self.old.library(provider), self.new.library(provider)
            if before and not after:
                yield Finding(False, "JIT", "the new server has none, so large queries may slow.")
            elif after and not before:
                yield Finding(False, "JIT", "the new server has it and the old has not. Set jit = "
                                            "off if costly queries should run as before.")

    def _configuration(self) -> Iterator[Finding]:
        if reason := self.instance.rehearse(self.new.bindir):
            both = self.instance.rehearse(self.old.bindir)
            yield Finding(True, "start-up", f"{'neither server' if both else 'the new server'} "
                                            f"would {'' if both else 'not '}start: {reason}")
            return
        numa = self.new.is_bufscale and self.instance.setting(self.new.bindir, "bufscale.numa")
        if numa == "on" and (reason := self.instance.rehearse_placement(self.new.bindir)):
            yield Finding(True, "start-up", f"the new server would not start: {reason}")
        yield from fit.findings(self.instance, self.old, self.new)
        for name in _BUILT_IN_DEFAULTS:
            before, after = (self.instance.setting(side.bindir, name)
                             for side in (self.old, self.new))
            if before is not None and before != after:
                yield Finding(True, "build option", f"{name} would change from {before} to "
                                                    f"{after}. Set it in postgresql.conf.")
        zones = self.instance.setting(self.new.bindir, "timezone_abbreviations")
        yield from self._data_file("time zones", "timezone_abbreviations",
                                   f"timezonesets/{zones or 'Default'}")

    def _named_libraries(self, server: dict[str, Any]) -> Iterator[Finding]:
        """Those of settings and replication slots, which no function need mention."""
        values = [(name, self._setting(name)) for name in _LIBRARY_SETTINGS]
        values += [entry.split("=", 1) for entry in server["overrides"] or ()]
        users = [(library, setting) for setting, value in values if setting in _LIBRARY_SETTINGS
                 for library in library_names(setting, value)]
        users += [(plugin, "a replication slot") for plugin in server["plugins"] or ()]
        path = self._setting("dynamic_library_path")
        for name, user in users:
            yield from self._library("library", f"for {user}", name, path)

    def _dump(self, database: str, schema: str, dependents: list[str] | None) -> Finding:
        text = (f'the extension bufscale, in schema {schema} of database "{database}", gets into '
                "pg_dump of that database and into pg_dumpall, and stock cannot restore it.")
        if dependents:
            text += f" Nor can it restore {', '.join(dependents)}."
        if database == "template1":
            text += " Every new database gets a copy of it."
        return Finding(False, "dump", f"{text} " + (
            "Give pg_dump --exclude-extension=bufscale, or see operating.md."
            if self.new.is_bufscale else
            "Its views will not work either. Run DROP EXTENSION bufscale there."))

    def _database(self, where: str, database: dict[str, Any]) -> Iterator[Finding]:
        for name in database["extensions"] or ():
            if name != "bufscale" and self.old.control_file(name, database["control_path"]) and \
                    not self.new.control_file(name, database["control_path"]):
                yield Finding(True, "extension", f"{name} {where} is not installed for the new "
                                                 "server.")
        for library in database["libraries"]:
            # For functions, the server drops this prefix and searches the path.
            name = re.sub(r"^\$libdir/(?=[^/]*$)", "", library["name"])
            if language := library["language"]:
                yield from self._library("language", f"for {language} {where}", name,
                                         database["library_path"])
            elif name != "bufscale":
                yield from self._library("library", f"for functions {where}", name,
                                         database["library_path"])
        for row in database["dictionaries"] or ():
            for name in dictionary_files(row["template"], row["options"]):
                yield from self._data_file("dictionary", f"{row['name']} {where}", name)

    def _library(self, topic: str, use: str, name: str, path: str) -> Iterator[Finding]:
        if (name, path) not in self._tried:
            self._tried[name, path] = self._try_library(name, path)
        if found := self._tried[name, path]:
            yield Finding(found.problem, topic, f"{name}, {use}, {found.text}")

    def _try_library(self, name: str, path: str) -> Finding | None:
        before, after = self.old.library(name, path), self.new.library(name, path)
        if after:
            self._in_use.add(after)
        if not before:
            return None
        if not after:
            return Finding(True, "", f"is not installed for the new server. It is now {before}.")
        if not self._can_try_libraries:
            return None
        reason = self.instance.rehearse(self.new.bindir, shared_preload_libraries=f'"{after}"')
        if reason and not self.instance.rehearse(self.old.bindir,
                                                 shared_preload_libraries=f'"{before}"'):
            return Finding(True, "", f"does not load: {reason}")
        if before == after and self.old.share != self.new.share and not self.going_back and \
                re.search(rb"\0(get_share_path|pkglib_path)\0", after.read_bytes()):
            return Finding(False, "", "may look for files of its own under the server's "
                                      f"directories. If so, link them into {self.new.share} or "
                                      f"{self.new.lib}.")
        return None

    def _data_file(self, topic: str, user: str, name: str) -> Iterator[Finding]:
        before, after = self.old.data_file(name), self.new.data_file(name)
        if before and not after:
            yield Finding(True, topic, f"{user} needs {before}. Copy it to "
                                       f"{self.new.share / name}.")
        elif before and after and before.read_bytes() != after.read_bytes():
            yield Finding(True, topic, f"{user} would read {after}, which differs from {before}.")

    def _collations(self, rows: list[dict[str, Any]]) -> Iterator[Finding]:
        versions = self._new_versions({(row["provider"], row["locale"]) for row in rows})
        for row in rows:
            what = f'"{row["locale"]}" in database "{row["database"]}"'
            if (after := versions[row["provider"], row["locale"]]) not in (row["actual"],
                                                                           row["recorded"]):
                yield Finding(True, "collation", f"{what} has version {row['actual']}, and would "
                              f"have {after or 'none'}, so its indexes may be out of order. Build "
                              "both servers with the same C library and ICU.")
            elif row["recorded"] not in (None, after):
                yield Finding(False, "collation", f"{what} was recorded with version "
                              f"{row['recorded']}, and both servers have {after}. Rebuild its "
                              "indexes, whether or not you switch.")

    def _new_versions(self, locales: Iterable[tuple[str, str]]) -> dict[tuple[str, str], str]:
        """Ask the new server, in a cluster made for the purpose. It may have no answer: ""."""
        if not (versions := dict.fromkeys(locales, "")):
            return versions
        with self.instance.scratch() as scratch:
            self.instance.run([self.new.bindir / "initdb", "--no-sync", "--locale=C", "-E", "UTF8",
                               "-c", "shared_buffers=1MB", scratch / "data"])
            # CREATE COLLATION would refuse a locale that is for another encoding.
            script = "".join(
                f"UPDATE pg_collation SET collprovider = '{provider}', collcollate = "
                f"{_literal(locale)}, colllocale = {_literal(locale)} WHERE collname = 'ucs_basic'"
                f"\nSELECT pg_collation_actual_version(oid) AS v{number} FROM pg_collation "
                "WHERE collname = 'ucs_basic'\n"
                for number, (provider, locale) in enumerate(versions))
            answers = self.instance.run([self.new.bindir / "postgres", "--single", "-F", "-D",
                                         scratch / "data", "template1"], input=script).stdout
        found = dict(re.findall(r'\bv(\d+) = "(.*?)"', answers))
        return {key: found.get(str(number), "") for number, key in enumerate(versions)}


def compare(instance: Instance, old: Installation, new: Installation,
            going_back: bool = False) -> list[Finding]:
    """All that is amiss if `new` takes over from `old`, problems first."""
    found = dict.fromkeys(_Comparison(instance, old, new, going_back).findings())
    return sorted(found, key=lambda finding: not finding.problem)

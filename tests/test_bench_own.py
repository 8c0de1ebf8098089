"""The user's dumps, scripts and secrets, without a server. tests/bench/ has the rest."""

from __future__ import annotations

import contextlib
import gzip
import io
import json
import sys
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path
from unittest import mock

from support import REPO
from test_bench_plan import make_plan

sys.path.insert(0, str(REPO / "bench"))

from bufbench import client, data, flags, planner, results, room, workloads  # noqa: E402
from bufbench.own import dump, isolation  # noqa: E402
from bufscale.cli import Failure  # noqa: E402

TABLE = "CREATE TABLE t (a text);\n"


def filtered(text: str, dbname: str | None = None) -> str:
    script = b"".join(dump.filtered(io.BytesIO(text.encode()), dbname)).decode()
    return "".join(line for line in script.splitlines(True) if "exit_on_error" not in line)


class DumpFilter(unittest.TestCase):
    def test_what_needs_the_original_s_roles_or_leads_to_it_is_left_out(self) -> None:
        for statement in ('ALTER TABLE t OWNER TO "a;""b";', "ALTER FUNCTION f(a int) OWNER TO x;",
                          "GRANT ALL ON t TO x;", "SET SESSION AUTHORIZATION 'x';",
                          "CREATE TABLESPACE s LOCATION '/x';", "SET default_tablespace = s;",
                          "create subscription s connection 'host=x' publication p;",
                          "CREATE USER MAPPING FOR x SERVER s OPTIONS (\n password 'a;\n');",
                          "ALTER ROLE postgres NOLOGIN; -- a remark", "\\restrict key",
                          "COPY cron.job (id) FROM stdin;\n1\n\\."):
            self.assertEqual(filtered(f"{TABLE}{statement}\nSELECT 1;\n"), f"{TABLE}SELECT 1;\n")

    def test_rows_and_quoted_text_pass_whatever_they_look_like(self) -> None:
        bait = ";\nGRANT ALL;\n\\connect x\n-- it's\n"
        for statement in (f"COPY t (a) FROM stdin;\n{bait}\\.", f"SELECT $a$ $$ {bait} $a$;",
                          f"SELECT 1 /* {bait} */;", "INSERT INTO t VALUES ('\\'';\nGRANT x;\n');",
                          "SELECT E'\\';\nGRANT x;\n';", 'SELECT 1 "\';\nGRANT x;\n";',
                          "SELECT a$b$ FROM t;", "ALTER TABLE t ADD CHECK (a <> ' OWNER TO x');"):
            self.assertEqual(filtered(f"{TABLE}{statement}\nGRANT y;\n"), f"{TABLE}{statement}\n")

    def test_an_extension_is_disarmed_before_anything_can_use_it(self) -> None:
        self.assertEqual(filtered(f"CREATE EXTENSION dblink;\n{TABLE}"),
                         f"CREATE EXTENSION dblink;\n{isolation.DISARM}{TABLE}")

    def test_one_database_of_several(self) -> None:
        both = f"\\connect a\n{TABLE}\\connect -reuse-previous=on \"dbname='b \\'c'\"\n{TABLE}"
        self.assertEqual(filtered(both + "SELECT 2;\n", "a"), TABLE)
        self.assertEqual(filtered(both + "SELECT 2;\n", "b 'c"), TABLE + "SELECT 2;\n")
        self.assertRaisesRegex(Failure, "in a and in b 'c.*--dbname", filtered, both)
        self.assertRaisesRegex(Failure, "only in a, b 'c", filtered, both, "d")

    def test_rows_without_a_schema_never_reach_psql(self) -> None:
        sent: list[bytes] = []
        with self.assertRaisesRegex(Failure, "both the schema and the data"):
            sent += dump.filtered(io.BytesIO(b"SET a = 1;\nCOPY t FROM stdin;\nrow\n\\.\n"), None)
        self.assertRegex(b"".join(sent), rb"SET a = 1;\n\Z")

    def test_a_dump_that_is_not_whole_is_refused(self) -> None:
        for text, message in ((f"{TABLE}COPY t FROM stdin;\n1\n", "middle of a table"),
                              (f"-- PostgreSQL database dump\n{TABLE}", "last line"),
                              ("SELECT 1;\n", "no table"), (f"{TABLE}\\! ls\n", r"command \\!")):
            self.assertRaisesRegex(Failure, message, filtered, text)


class Files(unittest.TestCase):
    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.directory = Path(directory.name)

    def file(self, name: str, content: str | bytes) -> Path:
        (self.directory / name).write_bytes(
            content if isinstance(content, bytes) else content.encode())
        return self.directory / name

    def test_a_plain_dump_however_it_was_saved(self) -> None:
        text = f"{TABLE}COPY t (a) FROM stdin;\né\n\\.\nGRANT x;\n"
        for content in (text.encode("utf-8-sig"), text.encode("utf-16"),
                        gzip.compress(text.encode()), text.replace("\n", "\r\n").encode()):
            with dump._lines(mock.Mock(), self.file("dump", content)) as lines:
                script = b"".join(dump.filtered(lines, None)).decode().replace("\r", "")
            self.assertTrue(script.endswith(text.removesuffix("GRANT x;\n")), script)

    def test_what_is_no_dump_or_no_cluster_is_refused_at_once(self) -> None:
        for path, is_dump, message in ((self.directory / "absent", True, "No such file"),
                                       (self.file("empty", ""), True, "neither SQL"),
                                       (self.file("zip", b"PK\3\4\0"), True, "neither SQL"),
                                       (self.directory, True, "give --data"),
                                       (self.directory, False, "give --dump")):
            self.assertRaisesRegex(Failure, message, data.own, path, is_dump, None)

    def test_flags_that_could_lead_to_the_original_are_refused(self) -> None:
        self.file("PG_VERSION", "18\n")
        for flag, message in (("--set patched:archive_command=x", "act as the original"),
                              ("--set primary_conninfo=x", "act as the original"),
                              ("--set patched:shared_preload_libraries=pglogical "
                               "--set max_worker_processes=8", "and preloaded libraries"),
                              (f"--out {self.directory}/results", "must only be read"),
                              (f"--cold {self.directory}", "must only be read")):
            self.assertRaisesRegex(Failure, message, make_plan,
                                   f"--data {self.directory} --workload join {flag}")
        self.file("PG_VERSION", "15\n")
        self.assertRaisesRegex(Failure, "of PostgreSQL 15.*--dump", make_plan,
                               f"--data {self.directory} --workload join")

    def test_a_connection_string_is_refused_and_not_repeated(self) -> None:
        for name in ("postgresql://me:secret@/shop", "dbname=shop password=secret"):
            with contextlib.redirect_stderr(io.StringIO()) as said, self.assertRaises(SystemExit):
                flags.parse(["--dump=x", "--workload=join", "--dbname", name])
            self.assertIn("not a connection string", said.getvalue())
            self.assertNotIn("secret", said.getvalue())

    def test_too_little_room_for_the_copy_is_refused_first(self) -> None:
        made = make_plan(f"--dump {self.file('dump', TABLE * 400_000)} --workload join")
        with mock.patch("shutil.disk_usage", return_value=mock.Mock(free=70 << 20)):
            self.assertRaisesRegex(Failure, "too little disk", room.check_load, made,
                                   self.directory, 1)

    def test_pools_follow_the_loaded_data_and_a_large_one_must_fit(self) -> None:
        line = f"--dump {self.file('dump', TABLE)} --workload join"
        known = replace(make_plan(line), data_mb=3000)
        for gigabytes, pools in ((99, {"large": 4096, "small": 256}), (4, {"small": 256})):
            with mock.patch("bufbench.machine.available_memory", return_value=gigabytes << 30), \
                    contextlib.redirect_stderr(io.StringIO()):
                made = planner.fitted(flags.parse(line.split()), ["stock", "patched"], [0], known,
                                      self.directory)
            self.assertEqual(made.pools, pools)

    def test_a_mix_has_pgbench_s_weights_and_the_properties_of_all(self) -> None:
        read = self.file("my read.sql", "-- set: a=1\nSELECT 1;")
        write = self.file("w@x.sql", "-- set: b=2\nDELETE FROM t;")
        mix, = workloads.choose([], [f"{read} @ 9, {write},join@0"])
        self.assertEqual((mix.name, mix.writes, mix.settings, [part.weight for part in mix.parts]),
                         ("my read+w@x", True, ["a=1", "b=2"], [9, 1]))
        other = self.file("other.sql", "-- set: a=2\nSELECT 1;")
        for text, message in ((f"{read}@-1", "whole number"), (f"{read}@0.5", "whole number"),
                              (f"{read}@9999999", "to 1000000"), (f"{read}@0", "above 0"),
                              (f"{read},{other}", "must agree"), ("sysbench-ro", "only pgbench")):
            self.assertRaisesRegex(Failure, message, workloads.choose, [], [text])

    def test_results_hold_no_rows_and_no_secrets_and_a_resumed_run_reads_them_again(self) -> None:
        rows = self.file("rows.sql", "INSERT INTO t VALUES ('secret');")
        script = self.file("mine.sql", "-- setup: rows.sql\n-- define: key=secret\n"
                           "-- set: app.user=secret work_mem=1MB\nSELECT 'secret', :key;")
        line = (f"--workload {script} --set=primary_conninfo=secret --set patched:app.id=secret "
                "--set bufscale.replacement=clock -Dkey=secret --define=key=secret -D key=secret")
        made = make_plan(line)
        text = json.dumps(results.shareable({"arguments": line.split(), "plan": made}))
        self.assertNotIn("secret", text)
        self.assertRegex(text, '"bufscale.replacement=clock".*"work_mem=1MB"')
        saved = results.convert(type(made), json.loads(text)["plan"], "").workloads["mine"]
        self.assertEqual(saved.read_again(), made.workloads["mine"])
        rows.write_text("SELECT 1;")
        self.assertRaisesRegex(Failure, "has changed", saved.read_again)

    def test_messages_lose_the_rows_that_they_quote(self) -> None:
        self.assertEqual(client.discreet(
            'pgbench: error: ERROR:  duplicate key violates "t_pkey"\nDETAIL:  Key (a)=(sec\nret)\n'
            'ERROR:  invalid input syntax for type integer: "secret"\nCONTEXT:  COPY t: secret\n'),
            'pgbench: error: ERROR:  duplicate key violates "t_pkey"\n'
            'ERROR:  invalid input syntax for type integer: "..."')

    def test_nor_do_rows_of_several_lines_or_the_rest_of_a_statement_in_a_log_show(self) -> None:
        stamp = "2026-01-02 03:04:05.678 UTC [9] "
        for output, kept in (
                ('ERROR:  no\nDETAIL:  The row contains ({\n"name": "secret"\n})', "ERROR:  no"),
                ('psql:<stdin>:4: ERROR:  not an integer: "a "secret\nsecret"',
                 'ERROR:  not an integer: "..."'),
                ("ERROR:  unterminated near \"'secret", 'ERROR:  unterminated near "..."'),
                ('ERROR:  value "7" is out of range', 'ERROR:  value "..." is out of range'),
                ('ERROR:  error at or near "SELEC"', 'ERROR:  error at or near "SELEC"'),
                (f"ret'),\n\t('ERROR:  secret')\n{stamp}FATAL:  no\n{stamp}STATEMENT:  secret",
                 "FATAL:  no")):
            self.assertEqual(client.discreet(output), kept)

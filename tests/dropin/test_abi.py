"""The patched server's binary interface is stock's plus additions.

The optimised builds have no debug information, so abidiff sees only their symbols. Types come
from a probe: a library, compiled with debug information against either server's headers, that
has a pointer to each of stock's exported functions and variables and to each of its types.
"""

from __future__ import annotations

import re
import shutil
from pathlib import Path

import harness
from harness import patched, pg_config, stock
from bufscale import packages, paths, process

# Each enum's last member, which counts the others and so moves when one is appended.
# docs/compatibility.md must give the reason.
MOVED_ENUMERATORS = {"BuiltinTrancheIds": "LWTRANCHE_FIRST_USER_DEFINED"}

# Headers that are for other platforms, for clients, or not meant to be included by themselves.
_NOT_INCLUDED = re.compile(
    r"(port/.*/|port/(?!atomics|pg_)|port/pg_pthread|extension/|fe_utils/|snowball/|jit/(?!jit)"
    r"|regex/(?!regex\.h)|common/(unicode_|logging|fe_mem)|libpq/(libpq-be-fe|pg-gssapi|be-gss)"
    r"|postgres_fe|pg_config|plpgsql|.*(kwlist|rmgrlist|lwlocklist|cmdtaglist|nodetags|probes"
    r"|_impl|_template|syscache_i\w+|simplehash|radixtree|schemapg|system_fk_info)\.h)")


def _includes(headers: Path) -> str:
    names = sorted(str(path.relative_to(headers)) for path in headers.rglob("*.h"))
    return "".join(f'#include "{name}"\n' for name in ["postgres.h", *names]
                   if not _NOT_INCLUDED.match(name))


def _compile(headers: Path, source: str, *options: str | Path) -> str:
    return process.run(["cc", "-D_GNU_SOURCE", "-w", "-I", headers, *options, "-x", "c", "-"],
                       input=source).stdout


def _abidiff(*arguments: str | Path) -> str:
    """The report, or "" if there are only additions."""
    result = process.run(["abidiff", "--no-default-suppression", "--no-added-syms", *arguments],
                         check=False)
    return f"{result.stdout}{result.stderr}status {result.returncode}" if result.returncode else ""


class AbiTest(harness.TestCase):
    def setUp(self) -> None:
        packages.require(packages.program("abidiff", "abigail-tools", "libabigail"))
        self.stock_headers = pg_config(stock(), "--includedir-server")
        self.patched_headers = pg_config(patched(), "--includedir-server")
        self.includes = _includes(self.stock_headers)

    def probe_source(self) -> str:
        code = _compile(self.stock_headers, self.includes, "-E", "-P")
        exported = process.output(["nm", "--dynamic", "--defined-only", "--format=posix",
                                   stock().program("postgres")])
        declared = set(re.findall(r"\w+", " ".join(re.findall(r"(?m)^extern [^;{]*;", code))))
        symbols = declared & {line.split()[0] for line in exported.splitlines()}
        types = {*re.findall(r"(?m)^(?:typedef )?((?:struct|union|enum) \w+)\s*{", code),
                 *re.findall(r"(?ms)^typedef (?:struct|union|enum)\s*{.*?^} *(\w+);", code)}
        self.assertGreater(len(symbols), 5000)
        self.assertLessEqual({"struct PGPROC", "struct BufferDesc", "WaitEventIO"}, types)
        return self.includes + "".join(f"__typeof__({name}) *probe_{name.replace(' ', '_')};\n"
                                       for name in sorted(symbols | types))

    def changed_types(self, headers: Path) -> str:
        source = self.probe_source()
        probes = self.scratch / "old.so", self.scratch / "new.so"
        for directory, probe in zip((self.stock_headers, headers), probes):
            _compile(directory, source, "-g", "-shared", "-fPIC", "-o", probe)
        allowed = self.scratch / "allowed"
        allowed.write_text("".join(
            f"[suppress_type]\ntype_kind = enum\nname = {enum}\nchanged_enumerators = {member}\n"
            for enum, member in MOVED_ENUMERATORS.items()))
        return _abidiff("--fail-no-debug-info", "--leaf-changes-only",
                        "--suppressions", allowed, *probes)

    def changed_macros(self, headers: Path) -> list[str]:
        old, new = (set(_compile(directory, self.includes, "-E", "-dM").splitlines())
                    for directory in (self.stock_headers, headers))
        return sorted(old - new)

    def test_symbols(self) -> None:
        self.assertEqual(_abidiff(stock().program("postgres"), patched().program("postgres")), "")

    def test_types_and_signatures(self) -> None:
        report = self.changed_types(self.patched_headers)
        self.assertFalse(report, report)

    def test_macros(self) -> None:
        self.assertEqual(self.changed_macros(self.patched_headers), [])

    def test_exceptions_are_documented(self) -> None:
        for member in MOVED_ENUMERATORS.values():
            self.assertIn(f"`{member}`", (paths.REPO / "docs/compatibility.md").read_text())

    def test_a_removed_symbol_is_noticed(self) -> None:
        old, new = self.scratch / "old.so", self.scratch / "new.so"
        _compile(self.scratch, "int kept; void removed(void) {}", "-shared", "-fPIC", "-o", old)
        _compile(self.scratch, "int kept;", "-shared", "-fPIC", "-o", new)
        self.assertIn("[D] removed", _abidiff(old, new))
        self.assertEqual(_abidiff(new, old), "")

    def test_changed_headers_are_noticed(self) -> None:
        headers = shutil.copytree(self.patched_headers, self.scratch / "include")
        for name, old, new in (
                ("storage/buf_internals.h", "LWLock\t\tcontent_lock;", "int planted; \\g<0>"),
                ("storage/buf_internals.h", r"(BufTableLookup\(.*)uint32", r"\1uint64"),
                ("storage/lwlock.h", "LWTRANCHE_AIO_URING_COMPLETION,", r"PLANTED, \g<0>"),
                ("storage/lwlock.h", r"NUM_BUFFER_PARTITIONS +128", "NUM_BUFFER_PARTITIONS 256")):
            (headers / name).write_text(re.sub(old, new, (headers / name).read_text()))
        report = self.changed_types(headers)
        for word in ("int planted", "probe_BufTableLookup", "LWTRANCHE_AIO_URING_COMPLETION"):
            self.assertIn(word, report)
        self.assertIn("#define NUM_BUFFER_PARTITIONS 128", self.changed_macros(headers))

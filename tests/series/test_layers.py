"""Our server code forms the layers that README.bufscale lists, with no circle."""

from __future__ import annotations

import graphlib
import re
import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import REPO  # noqa: E402
from bufscale import process  # noqa: E402
from bufscale.build import BuildSpec, ensure_build  # noqa: E402

BUFFER = "src/backend/storage/buffer"
CODE = REPO / BUFFER / "bufscale"
README = (REPO / BUFFER / "README.bufscale").read_text()
MAP = README.partition("\nLayers\n")[2].partition("\nA Hit and a Miss\n")[0]
LAYERS = ["top", *re.findall(r"(?m)^    (\w+)/ ", MAP)]  # from the highest
# In spite of their long names, these are for access methods, and for whoever runs the policy.
SHARED = {"bufscale_prefetch_scan.h", "bufscale_policy_hotcold.h"}
INCLUDED = {"policy/hotcold_rules.c"}  # other files include these, so they have no object


def layer_of(name):
    """Of a header, such as bufscale_policy_hotcold.h, or of a file below bufscale/."""
    word = re.match(r"bufscale_([a-z]+)|(\w+)/|", name)
    layer = word[1] or word[2]
    if layer in ("duties", "modules"):  # these only declare, and anybody may have a row
        return LAYERS[-1]
    return "top" if layer in (None, "events") else layer


def included(path):
    return set(re.findall(r'#include "storage/(bufscale\w*\.h)"', path.read_text()))


def faults(uses):
    """What is wrong with a graph, which says for each file which others it uses."""
    found = [f"{user} uses {used}, which lies above it" for user in uses for used in uses[user]
             if LAYERS.index(layer_of(used)) < LAYERS.index(layer_of(user))]
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        found.append("a circle: " + " -> ".join(error.args[1]))
    return found


def sources():
    return {str(path.relative_to(CODE)): path for path in CODE.rglob("*.c")}


def headers():
    return {path.name: path for path in REPO.glob("src/include/storage/bufscale*.h")}


def code_of(path):
    return re.sub(r"(?s)/\*.*?\*/", "", path.read_text())


def server_files():
    """Each C file of the server that includes one of our headers, and its folder if it has one."""
    tree = ensure_build(BuildSpec(assertions=True)).source_dir
    for path in [*tree.glob("src/backend/**/*.c"), *tree.glob("src/include/**/*.h"),
                 *tree.glob("contrib/pg_buffercache/*.c")]:
        if b"storage/bufscale" in path.read_bytes():
            name = str(path).partition("/buffer/bufscale/")[2]
            if path.name.startswith("bufscale_") and path.name != "bufscale_events.h":
                name = path.name
            yield path, layer_of(name) if name else None


class Audiences(unittest.TestCase):
    def test_only_its_folder_and_the_tables_include_an_inner_header(self):
        for path, folder in server_files():
            for header in included(path):
                if re.fullmatch(r"bufscale_[a-z]+_\w+\.h", header) and header not in SHARED:
                    self.assertIn(folder, ("top", layer_of(header)), f"{path.name}: {header}")

    def test_an_outer_header_declares_only_what_another_folder_uses(self):
        words = {path: (folder, set(re.findall(r"\w+", code_of(path))))
                 for path, folder in server_files()}
        for folder in set(LAYERS) - {"top", "monitor", "machine", "policy"}:
            if not (header := headers().get(f"bufscale_{folder}.h")):
                continue
            code = code_of(header)
            for name in re.findall(r"(?m)^extern [^(\[;]*?(\w+) ?[(\[;]", code):
                with self.subTest(name):  # its own inline functions are for others too
                    self.assertTrue(len(re.findall(rf"\b{name}\b", code)) > 1 or any(
                        name in used for owner, used in words.values() if owner != folder))


class Rules(unittest.TestCase):
    def test_no_pass_over_the_pool_is_a_plain_loop(self):
        tree = ensure_build(BuildSpec(assertions=True)).source_dir
        functions = re.findall(r"(?ms)^(\w+)\([^{]*^{(.*?)^}", code_of(tree / BUFFER / "bufmgr.c"))
        looping = [name for name, body in functions if re.search(r"for \(.* NBuffers", body)]
        self.assertEqual(looping, ["EvictAllUnpinnedBuffers"])  # which may miss a page

    def test_the_writer_waits_in_one_place(self):
        self.assertEqual([name for name, path in sources().items()
                          for _ in re.findall(r"\bWaitLatch\(", code_of(path))], ["duties.c"])


class Layers(unittest.TestCase):
    def test_the_readme_lists_every_file(self):
        self.assertEqual(set(re.findall(r"(?m)^ +(\w+\.c) ", MAP)),
                         {path.name for path in sources().values()})

    def test_includes(self):
        uses = {name: included(path) for name, path in {**sources(), **headers()}.items()}
        self.assertIn("bufscale_registry.h", uses["pool/hands.c"])
        self.assertEqual(faults(uses), [])

    def test_calls(self):
        # The objects show what the source hides in macros and inline functions.
        objects = ensure_build(BuildSpec(assertions=True)).build_dir / BUFFER / "bufscale"

        def symbols(name, which):
            return process.output(["nm", "--extern-only", "--just-symbols", which,
                                   (objects / name).with_suffix(".o")]).split()

        compiled = set(sources()) - INCLUDED
        home = {symbol: name for name in compiled for symbol in symbols(name, "--defined-only")}
        uses = {name: {home[symbol] for symbol in symbols(name, "--undefined-only")
                       if symbol in home} for name in compiled}
        self.assertIn("policy/clock.c", uses["policy/policies.c"])
        self.assertEqual(faults(uses), [])

    def test_the_buffer_manager_includes_one_header(self):
        tree = ensure_build(BuildSpec(assertions=True)).source_dir
        for name in ("bufmgr.c", "freelist.c"):
            self.assertEqual(included(tree / BUFFER / name), {"bufscale_events.h"})

    def test_faults_are_noticed(self):
        self.assertRegex(*faults({"pool/a.c": {"pool/b.c"}, "pool/b.c": {"pool/a.c"}}), "circle")
        self.assertRegex(*faults({"pool/a.c": {"bufscale_policy_hotcold.h"}}), "above")
        self.assertRegex(*faults({"prefetch/a.c": {"bufscale_events.h"}}), "above")

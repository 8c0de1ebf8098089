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


def layer_of(name):
    """Of a header, such as bufscale_policy_hotcold.h, or of a file below bufscale/."""
    word = re.match(r"bufscale_([a-z]+)|(\w+)/|", name)
    layer = word[1] or word[2]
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


class Layers(unittest.TestCase):
    def test_the_readme_lists_every_file(self):
        self.assertEqual(set(re.findall(r"(?m)^ +(\w+\.c) ", MAP)),
                         {path.name for path in sources().values()})

    def test_includes(self):
        headers = {path.name: path for path in REPO.glob("src/include/storage/bufscale*.h")}
        uses = {name: included(path) for name, path in {**sources(), **headers}.items()}
        self.assertIn("bufscale_pool.h", uses["pool/partitions.c"])
        self.assertEqual(faults(uses), [])

    def test_calls(self):
        # The objects show what the source hides in macros and inline functions.
        objects = ensure_build(BuildSpec(assertions=True)).build_dir / BUFFER / "bufscale"

        def symbols(name, which):
            return process.output(["nm", "--extern-only", "--just-symbols", which,
                                   (objects / name).with_suffix(".o")]).split()

        home = {symbol: name for name in sources() for symbol in symbols(name, "--defined-only")}
        uses = {name: {home[symbol] for symbol in symbols(name, "--undefined-only")
                       if symbol in home} for name in sources()}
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

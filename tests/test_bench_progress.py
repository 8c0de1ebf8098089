"""Long work is never silent."""

import contextlib
import io
import tempfile
import threading
import unittest
from pathlib import Path
from unittest import mock

import support

from bufscale import build, cli


class Progress(unittest.TestCase):
    def test_a_build_counts_its_objects_while_it_runs(self):
        said = []
        spoke = threading.Event()
        with tempfile.TemporaryDirectory() as slot, contextlib.redirect_stderr(io.StringIO()), \
                mock.patch.multiple(cli, _TICK_SECONDS=0.001, _STATUS_SECONDS=0,
                                    say=lambda text: (said.append(text), spoke.set())):
            support.write_files(Path(slot), {"a.o": "", "b/c.o": "", "b/c.c": ""})
            with cli.working(lambda: build._progress(mock.Mock(build_dir=slot))):
                self.assertTrue(spoke.wait(60))
        self.assertRegex(said[0], r"compiling: 2 of about 1,400 objects .*\(\d+ s\)")

"""Run properties.c with each of buf_hints.h's three ways to match a bucket."""

from __future__ import annotations

import platform
import shutil
import unittest

import harness
from bufscale import process

_CROSS_COMPILER, _EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"
_NATIVE = {"x86_64": "with SSE2", "aarch64": "with Neon"}.get(platform.machine(), "without vectors")
_LARGEST_POOL = (1 << 30) - 1  # the limit of shared_buffers, which leaves a fingerprint two bits


class Native(harness.Case):
    variant = _NATIVE
    compiler = "cc"
    flags: tuple[str, ...] = ()
    emulator: tuple[str, ...] = ()
    seeds = range(5)

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.program = cls.compile("properties", *cls.flags, compiler=cls.compiler)

    def holds(self, name: str, buffers: int, seed: int = 0) -> None:
        self.assertEqual(self.output(*self.emulator, self.program, name, buffers, seed),
                         f"passed {self.variant}")

    def test_a_bucket_matches_as_in_a_plain_loop(self) -> None:
        for seed in self.seeds:
            self.holds("match", 16, seed)

    def test_colliding_hashes_behave_as_in_a_list(self) -> None:
        for buffers in (16, 17, 1000, 1 << 18, (1 << 29) + 1, _LARGEST_POOL):
            for seed in self.seeds:
                self.holds("operations", buffers, seed)

    def test_a_full_bucket_keeps_the_latest_hints(self) -> None:
        for buffers in (1000, _LARGEST_POOL):
            self.holds("full-bucket", buffers)


class Scalar(Native):
    variant = "without vectors"
    flags = ("-DSIMD_H", "-DUSE_NO_SIMD")  # what port/simd.h decides on other CPUs


@unittest.skipUnless(shutil.which(_EMULATOR) and process.succeeds(
                         [_CROSS_COMPILER, "-E", "-"], input="#include <stdio.h>\n"),
                     "Neon needs Debian's gcc-aarch64-linux-gnu, libc6-dev-arm64-cross, qemu-user")
class Neon(Native):
    variant = "with Neon"
    compiler = _CROSS_COMPILER
    flags = ("-static",)
    emulator = (_EMULATOR,)
    seeds = range(1)


class Hash(harness.Case):
    def test_tags_in_regular_patterns_spread_evenly(self) -> None:
        self.assertIn("passed", self.output(self.compile("properties"), "patterns", 1 << 15, 0))

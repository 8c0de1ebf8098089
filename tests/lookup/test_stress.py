"""Run stress.c, in which threads race on buf_hints.h."""

from __future__ import annotations

import harness

_OPERATIONS = 1_000_000  # in each of four threads


class Stress(harness.Case):
    flags: tuple[str, ...] = ()

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.program = cls.compile("stress", *cls.flags, "-pthread", "-lurcu-cds", "-lurcu")

    def race(self, keys_per_bucket: int) -> list[int]:
        """How many lookups the hints served, and how many hints were restored."""
        return list(map(int, self.output(self.program, keys_per_bucket, _OPERATIONS, 1).split()))

    def test_buckets_with_room(self) -> None:
        hits, _ = self.race(7)
        self.assertGreater(hits, 2 * _OPERATIONS)

    def test_full_buckets_and_equal_hashes(self) -> None:
        hits, restored = self.race(64)
        self.assertGreater(hits, _OPERATIONS // 10)
        self.assertGreater(restored, _OPERATIONS // 10)


class ScalarStress(Stress):
    flags = ("-DSIMD_H", "-DUSE_NO_SIMD")

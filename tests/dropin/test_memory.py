"""The series costs little shared memory, and takes none away from the lock table."""

from __future__ import annotations

import itertools

import harness
from harness import patched, stock
from bufscale import process
from bufscale.cluster import Install

_COUNT_LOCKS = """
CREATE FUNCTION pg_temp.count_locks() RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    held int := 0;
BEGIN
    LOOP
        PERFORM pg_advisory_xact_lock(held);
        held := held + 1;
    END LOOP;
EXCEPTION WHEN out_of_memory THEN
    RETURN held;
END $$;
SELECT pg_temp.count_locks()"""


class MemoryTest(harness.TestCase):
    def setUp(self) -> None:
        self.server = self.cluster(stock())
        self.server.initdb()

    def test_at_most_48_bytes_a_buffer_plus_4MB_plus_256_bytes_a_process(self) -> None:
        def kilobytes(install: Install) -> int:
            # shared_memory_size is rounded to megabytes. Neither allocates anything.
            return int(process.output(
                [install.program("postgres"), "-D", self.server.datadir, "-c", "huge_page_size=1kB",
                 "-C", "shared_memory_size_in_huge_pages"], as_server=True))

        for buffers, partitions, connections in itertools.product(
                (16, 1024, 2**14, 2**21, 2**27), (0, 1024), (100, 5000)):
            with self.subTest(buffers=buffers, partitions=partitions, connections=connections):
                self.server.settings.update({"shared_buffers": buffers,
                                             "bufscale.partitions": partitions,
                                             "max_connections": connections})
                self.server.write_settings()
                base = kilobytes(stock())
                self.assertGreater(base, 8 * buffers)
                self.assertLessEqual((kilobytes(patched()) - base) * 1024,
                                     48 * buffers + 4 * 2**20 + 256 * connections)

    def test_the_lock_table_holds_as_many_locks_as_stock(self) -> None:
        for buffers, partitions, connections, locks in (
                (16, 0, 10, 10), (2**14, 0, 100, 64), (2**14, 1024, 100, 64), (2**17, 0, 300, 256)):
            with self.subTest(buffers=buffers, partitions=partitions, connections=connections):
                self.server.settings.update({
                    "shared_buffers": buffers, "bufscale.partitions": partitions,
                    "max_connections": connections, "max_locks_per_transaction": locks})
                held = []
                for install in (stock(), patched()):
                    self.start(self.server, install)
                    held.append(int(self.server.sql(_COUNT_LOCKS)))
                    self.server.stop()
                self.assertGreater(held[0], connections * locks)
                self.assertGreaterEqual(held[1], held[0])

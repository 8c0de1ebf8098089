"""The series costs little shared memory, and takes none away from the lock table."""

from __future__ import annotations

import itertools
import os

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

# Reads pages without a ring, waits for the background writer, and adds up the shared megabytes
# of all processes.
_FILL = r"""
SELECT FROM generate_series(0, {pages} - 1) page
WHERE EXISTS (SELECT FROM blank WHERE ctid = ('(' || page || ',1)')::tid OFFSET 0);
SET statement_timeout = '2min';
DO $$ BEGIN
    WHILE NOT EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'BgwriterHibernate') LOOP
        PERFORM pg_sleep(0.1), pg_stat_clear_snapshot();
    END LOOP;
END $$;
SELECT sum(substring(pg_read_file('/proc/' || pid || '/smaps_rollup')
                     FROM 'Pss_Shmem: *(\d+)')::int) / 1024
FROM (SELECT pid FROM pg_stat_activity UNION SELECT {postmaster}) pids"""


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

    def test_a_partly_filled_pool_takes_little_more_than_stock(self) -> None:
        self.server.settings["bgwriter_lru_maxpages"] = 0  # or it hibernates only after minutes
        self.start(self.server, stock())
        path = self.server.sql("CREATE TABLE blank (); SELECT pg_relation_filepath('blank')")
        self.server.stop()
        os.truncate(self.server.datadir / path, 390 * 2**20)

        for pool, filled, more in (("512MB", 200, 32), ("512MB", 380, 32), ("2GB", 390, 48)):
            with self.subTest(pool=pool, filled=filled):
                self.server.settings.update({"shared_buffers": pool, "bufscale.partitions": 0})
                taken = []
                for install in (stock(), patched()):
                    self.start(self.server, install)
                    taken.append(int(self.server.sql(
                        _FILL.format(pages=filled * 128, postmaster=self.server.pid))))
                    self.server.stop()
                self.assertGreater(taken[0], filled)
                self.assertLessEqual(taken[1] - taken[0], more)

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

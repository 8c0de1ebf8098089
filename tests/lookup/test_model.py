"""Check the models with spin: each protocol holds, and each way of breaking it is caught."""

from __future__ import annotations

import re

import harness

REUSE = "run Reader(1); run Vacuum(2)"


class Model(harness.Case):
    def search(self, model: str, *defines: str) -> str:
        """Search every interleaving, and return the first error, or "" if there is none."""
        (self.directory / "model.pml").write_text(
            "".join(f"#define {line}\n" for line in defines)
            + (harness.HERE / model).read_text())
        self.output("spin", "-a", "model.pml")
        self.output("cc", "-w", "-DSAFETY", "-o", "pan", "pan.c")
        report = self.output("./pan", "-n", "-w22")
        if error := re.search(r"^pan:1: (.*)", report, re.MULTILINE):
            return error[1]
        self.assertIn("errors: 0", report)
        self.assertNotRegex(report, "too small|not completed|out of memory")
        return ""


class Lookup(Model):
    def check(self, buffers: int, processes: str, *macros: str) -> str:
        return self.search("pin.pml", f"NBUFFERS {buffers}", f"PROCESSES {processes}", *macros)

    def test_one_buffer_reused_dropped_and_cleaned(self) -> None:
        self.assertEqual(self.check(1, f"{REUSE}; run Reader(1); run Dropper()"), "")

    def test_a_page_moves_between_two_buffers(self) -> None:
        self.assertEqual(self.check(2, f"{REUSE}; run Reader(1)"), "")

    def test_a_dropped_buffer_has_two_entries(self) -> None:
        self.assertEqual(self.check(2, f"{REUSE}; run Reader(2); run Dropper()"), "")

    def test_without_the_second_tag_check_a_reader_gets_the_wrong_page(self) -> None:
        self.assertRegex(self.check(1, REUSE, "NO_SECOND_TAG_CHECK"), "assertion violated.*page")

    def test_without_the_valid_test_on_retry_a_victim_is_pinned(self) -> None:
        self.assertRegex(self.check(1, REUSE, "NO_VALID_TEST_ON_RETRY"), "assertion violated")

    def test_without_the_valid_test_when_pinned_an_unread_page_is_found(self) -> None:
        self.assertRegex(self.check(1, REUSE, "NO_VALID_TEST_WHEN_PINNED"),
                         "assertion violated.*page")

    def test_ignoring_the_header_lock_loses_a_pin(self) -> None:
        self.assertRegex(self.check(1, REUSE, "IGNORE_HEADER_LOCK"), "assertion violated")

    def test_without_the_wake_up_vacuum_sleeps_forever(self) -> None:
        self.assertRegex(self.check(1, REUSE, "NO_WAKE_UP"), "invalid end state")


class HotPage(Model):
    """Processes 0 and 1 have slots. A reader with "true" marks the page."""

    CLEANUP = "run Reader(0, true); run Reader(1, false); run Vacuum(2)"
    WRITERS = "run Reader(0, true); run Vacuum(1); run Writer(2)"
    STRANGER = "run Reader(0, false); run Stranger(1); run Reader(2, true)"

    def check(self, processes: str, *macros: str) -> str:
        return self.search("hot_page.pml", f"PROCESSES {processes}", *macros)

    def test_readers_and_a_cleanup_lock(self) -> None:
        self.assertEqual(self.check(self.CLEANUP), "")

    def test_writers_of_whom_one_has_a_recorded_pin(self) -> None:
        self.assertEqual(self.check(self.WRITERS), "")

    def test_code_that_reads_the_count(self) -> None:
        self.assertEqual(self.check(f"{self.STRANGER}; run Cooler()"), "")

    def test_marks_and_revocations_overlap(self) -> None:
        self.assertEqual(
            self.check("run Reader(0, true); run Reader(1, true); run Cooler(); run Cooler()"), "")

    def test_each_planted_fault_is_found(self) -> None:
        for fault, processes, error in (
                ("NO_SECOND_LOOK", self.CLEANUP, "assertion violated"),
                ("EMPTY_BEFORE_COUNTING", self.CLEANUP, "assertion violated"),
                ("PINS_NOT_MOVED", self.CLEANUP, "assertion violated"),
                ("LOCK_GOES_FIRST", self.WRITERS, "assertion violated.*revoking"),
                ("IGNORE_LOCK_WAITERS", self.CLEANUP.replace("Vacuum", "Writer"),
                 "invalid end state"),
                ("IGNORE_CLEANUP_WAITER", self.CLEANUP, "invalid end state"),
                ("ONE_STANDING_PIN", self.STRANGER, "assertion violated")):
            with self.subTest(fault):
                self.assertRegex(self.check(processes, fault), error)


class SnapshotReuse(Model):
    STANDBY = ("STANDBY",)
    FEEDBACK = ("STANDBY", "FEEDBACK")

    def test_a_reader_keeps_its_rows_and_sees_what_was_acknowledged(self) -> None:
        for server in ((), self.STANDBY, self.FEEDBACK):
            with self.subTest(server):
                self.assertEqual(self.search("snapshot.pml", *server), "")

    def test_each_planted_fault_is_found(self) -> None:
        for fault, server, broken in (
                ("NO_RECHECK", (), "oldest_version"),
                ("NO_RECHECK", self.STANDBY, "oldest_version"),
                ("NO_BARRIER", (), "oldest_version"),
                ("NO_COMMIT_BARRIER", (), "oldest_version"),
                ("PUBLISH_LAST", (), "oldest_version"),
                ("NO_WITHDRAWAL", (), "my_xmin"),
                ("WITHDRAW_ANY_XMIN", (), "oldest_version"),
                ("BELIEVE_TENTATIVE", self.FEEDBACK, "conflict")):
            with self.subTest(fault):
                self.assertRegex(self.search("snapshot.pml", fault, *server),
                                 f"assertion violated.*{broken}")

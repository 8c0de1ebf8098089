"""Check pin.pml with spin: the protocol holds, and each way of breaking it is caught."""

from __future__ import annotations

import re

import harness

REUSE = "run Reader(1); run Vacuum(2)"


class Model(harness.Case):
    def check(self, buffers: int, processes: str, *macros: str) -> str:
        """Search every interleaving, and return the first error, or "" if there is none."""
        defines = [f"NBUFFERS {buffers}", f"PROCESSES {processes}", *macros]
        (self.directory / "model.pml").write_text(
            "".join(f"#define {line}\n" for line in defines)
            + (harness.HERE / "pin.pml").read_text())
        self.output("spin", "-a", "model.pml")
        self.output("cc", "-w", "-DSAFETY", "-o", "pan", "pan.c")
        report = self.output("./pan", "-n", "-w22")
        if error := re.search(r"^pan:1: (.*)", report, re.MULTILINE):
            return error[1]
        self.assertIn("errors: 0", report)
        self.assertNotRegex(report, "too small|not completed|out of memory")
        return ""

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

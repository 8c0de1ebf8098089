"""The flags, loads and verdict of the check of bufscale_advice, without a server."""

import sys
import unittest

import support

sys.path.insert(0, str(support.REPO / "bench"))

from bufbench.replacement import advice, loads  # noqa: E402
from bufbench.replacement.plan import Case  # noqa: E402
from bufscale.cli import Failure  # noqa: E402


def cases(line):
    return advice.cases(advice.parse(line.split()))


class Advice(unittest.TestCase):
    def test_a_trace_has_one_backend(self):
        self.assertEqual(cases("--trace x/a.lis --load a.lis,tpc* --pools 1024 --backends 2,3"), [
            Case("traces", "a.lis", 1024, 1), Case("sql", "tpcb", 1024, 2),
            Case("sql", "tpcb", 1024, 3)])

    def test_impossible_plans_are_refused(self):
        for line, message in (("--load tcpb", "no load 'tcpb'.*tpcb"),
                              ("--trace x/a.lis y/a.lis", "same name"),
                              ("--baseline x", "Leave out")):
            with self.assertRaisesRegex(Failure, message):
                cases(line)

    def test_every_load_exists_and_only_its_last_phase_is_counted(self):
        for load in advice.SQL:
            load.workload()
        for name in advice.SYNTHETIC:
            load = advice.lengthened(loads.SYNTHETIC[name])
            self.assertGreater(load.warm_up, sum(phase.length for phase in load.phases[:-1]))

    def test_null_is_reported_and_not_taken_for_zero(self):
        case = Case("sql", "tpcb", 1024, 1)
        said = advice.conclusion([advice.Point(case, 512, 0.5, 0.48),
                                  advice.Point(case, 1024, 0.3, 0.34),
                                  advice.Point(case, 2048, 0.2, None)])
        self.assertRegex(said[0], "off by 0.030 on average .* worst by 0.040")
        self.assertRegex(said[1], "1 of 3 predictions were NULL")


if __name__ == "__main__":
    unittest.main()

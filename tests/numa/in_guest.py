"""Run the tests named. They are slow, so show each one's time, and a failure at once."""

import time
import unittest


class Result(unittest.TextTestResult):
    def startTest(self, test):
        self.started, self.known = time.monotonic(), (len(self.errors), len(self.failures))
        super().startTest(test)

    def stopTest(self, test):
        super().stopTest(test)
        for _, trace in self.errors[self.known[0]:] + self.failures[self.known[1]:]:
            self.stream.write(trace)
        self.stream.writeln(f"    {time.monotonic() - self.started:.0f} s")
        self.stream.flush()


if __name__ == "__main__":
    unittest.main(None, testRunner=unittest.TextTestRunner(verbosity=2, resultclass=Result))

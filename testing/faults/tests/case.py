"""What the tests of the checker share."""

import unittest

from faults import check
from faults.check.evidence import Evidence
from faults.tests.sound import Sound


class CheckerCase(unittest.TestCase):
    def setUp(self) -> None:
        self.history = Sound()

    def violations(self, takeover: float | None = None) -> list[tuple[str, str]]:
        return list(check.violations(Evidence(self.history.records), takeover))

    def assert_holds(self, takeover: float | None = None) -> None:
        self.assertEqual(self.violations(takeover), [])

    def assert_caught(self, rule: str, words: str, takeover: float | None = None) -> None:
        found = self.violations(takeover)
        self.assertTrue(any(name == rule and words in detail for name, detail in found), found)

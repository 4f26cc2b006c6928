from collections.abc import Callable
from dataclasses import replace

from faults.records import Audited, Trail
from faults.tests.case import CheckerCase


class AuditTest(CheckerCase):
    def keep(self, wanted: Callable[[Audited], bool], *more: Audited) -> None:
        trail = self.history.find(Trail)
        self.history.change(trail, changes=(*filter(wanted, trail.changes), *more))

    def test_a_trail_that_does_not_verify_is_caught(self) -> None:
        self.history.change(self.history.find(Trail), flaw="exit 1")
        self.assert_caught("audit", "does not verify")

    def test_a_task_with_no_record_is_caught(self) -> None:
        self.keep(lambda change: change.task != "read")
        self.assert_caught("audit", "senders on record are []")

    def test_a_record_of_a_write_that_was_refused_is_caught(self) -> None:
        end = Audited("cut", "key:ada", "EndTurn", "completed")
        self.keep(bool, end, replace(end, task="never"))
        self.assert_caught("audit", "ends on record are ['failed', 'completed']")
        self.assert_caught("audit", "task never is gone")

    def test_a_grant_with_no_record_is_caught(self) -> None:
        self.keep(lambda change: change.operation != "GrantApproval")
        self.assert_caught("audit", "has no record")

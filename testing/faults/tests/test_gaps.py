"""What a failover may lose, and what it must put on record."""

from faults.records import Audited, Fault, Final, Job, Run, Sighting, Status, Trail, View
from faults.tests.case import CheckerCase


class Gaps(CheckerCase):
    def fail_over(self, replication: str, gaps: int) -> None:
        """It takes from 80 to 82, and a task that was completed meanwhile is gone."""
        self.history.change(self.history.find(Run), replication=replication)
        self.history.change(self.history.find(Trail), gaps=gaps)
        self.history.records += [Fault(1, "failover", None, 80, 82), Job("job9", 81, "bo", "book")]
        view = View("job9", "red", Status("completed", 81.2), (), ("job9",))
        seen = [Sighting(81.3, "lost", view)]
        self.history.call("send", "gRPC", 81, seen, job="job9", message="job9", caller="bo")

    def test_an_asynchronous_failover_may_lose_a_task_if_it_records_a_gap(self) -> None:
        self.fail_over("async", gaps=1)
        self.assert_holds()

    def test_the_trail_may_name_a_lost_task_that_no_caller_saw_only_as_lost(self) -> None:
        self.fail_over("async", gaps=1)
        for task, operation, outcome in ("a", "LoseTask", "lost"), ("b", "SendMessage", "working"):
            self.assert_holds()
            trail = self.history.find(Trail)
            changes = (*trail.changes, Audited(task, "key:bo", operation, outcome))
            self.history.change(trail, changes=changes)
        self.assert_caught("audit", "task b is gone")

    def test_a_loss_with_no_gap_is_caught(self) -> None:
        self.fail_over("async", gaps=0)
        self.assert_caught("gaps", "such as lost, and the trail has no gap")

    def test_a_gap_excuses_no_task_that_had_ended_before(self) -> None:
        self.fail_over("async", gaps=1)
        self.history.records.remove(self.history.find(Final, task="booked"))
        self.assert_caught("kept", "task booked is gone")

    def test_a_synchronous_failover_loses_nothing_and_leaves_no_gap(self) -> None:
        self.fail_over("sync", gaps=1)
        self.assert_caught("kept", "task lost is gone")
        self.assert_caught("gaps", "no failover could lose anything")

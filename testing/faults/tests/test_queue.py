"""Tasks that wait for a slot, and calls that are refused."""

from dataclasses import replace

from faults.check import queue
from faults.check.evidence import Evidence
from faults.records import Answered, Call, Fault, Final, Job, Run, Status, Work
from faults.tests.case import CheckerCase
from faults.tests.sound import UNKNOWN


class Queue(CheckerCase):
    def assert_queue_holds(self) -> None:
        self.assertEqual([detail for rule, detail in self.violations() if rule == "queue"], [])

    def test_a_task_that_never_ran_and_took_effect(self) -> None:
        self.history.records.append(Work("job22", 41, "bo", 0, "receipt", "key-22"))
        self.assert_caught("queue", "task withdrawn says that it never ran")
        self.assert_caught("queue", "never stored as working")

    def test_a_queued_task_that_is_told_its_outcome_is_unknown(self) -> None:
        self.history.end_with("withdrawn", Status("failed", 61, UNKNOWN))
        self.assert_caught("queue", "should have run")

    def test_a_cancel_that_does_not_say_that_the_task_never_ran(self) -> None:
        self.history.end_with("withdrawn", Status("canceled", 41, "It may have taken effect."))
        self.assert_caught("queue", "does not say that it never ran")

    def test_a_queued_task_that_runs_twice(self) -> None:
        self.history.records.append(Work("job21", 63, "bo", 2, "again", "key-21"))
        self.assert_caught("effects", "ran 2 times")

    def test_a_kill_leaves_no_more_outcomes_unknown_than_there_are_slots(self) -> None:
        self.history.change(self.history.find(Run), replicas=1)
        for count, token in enumerate(("job23", "job24")):
            self.assert_queue_holds()
            working, end = Status("working", 49 + count / 2), Status("failed", 52, UNKNOWN)
            self.history.task(token, Job(token, 49, "bo", "reserve"), {2: working, 3: end})
        self.assert_caught("queue", "more outcomes unknown than it had slots")

    def test_more_calls_at_once_than_a_replica_has_slots(self) -> None:
        self.history.change(self.history.find(Answered, job="job20"), time=62)
        self.assert_holds()
        self.history.change(self.history.find(Work, job="job20"), replica=1)
        self.assert_caught("queue", "replica 1 had 2 calls at once")

    def test_a_request_that_was_given_up_holds_no_slot(self) -> None:
        self.history.change(self.history.find(Answered, job="job20"), time=62)
        self.history.change(self.history.find(Work, job="job20"), replica=1)
        self.history.end_with("reserved", Status("canceled", 41, "It may have taken effect."))
        self.assert_queue_holds()

    def test_a_drain_that_starts_a_task(self) -> None:
        self.history.records.append(Fault(1, "rolling restart", 1, 60.9, 62))
        self.assert_holds()
        self.history.records.append(Fault(2, "rolling restart", 1, 60, 62))
        self.assert_caught("queue", "was draining")

    def test_a_message_that_never_ran_may_have_a_second_task(self) -> None:
        first = self.history.find(Final, task="reserved")
        view = replace(first.view, status=Status("failed", 39, "It never ran."), artifacts=())
        self.history.records.append(Final("twin", view, ()))
        self.assertNotIn("effects", [rule for rule, _ in self.violations()])
        self.assert_queue_holds()

    def test_a_refused_call_did_not_happen(self) -> None:
        self.history.records.append(Job("job25", 9, "bo", "quote"))
        self.history.call("send", "gRPC", 9, [], job="job25", caller="bo", outcome="LIMIT_EXCEEDED")
        self.assert_holds()
        self.history.records.append(Work("job25", 9, "bo", 1, "receipt"))
        self.assert_caught("queue", "only ever refused")

    def test_the_tasks_that_met_a_fault_or_a_cancel_are_counted(self) -> None:
        evidence = Evidence(self.history.records)
        self.assertEqual(queue.faults_met(evidence), {"waited": self.history.find(Fault)})
        self.assertEqual(queue.canceled_in_queue(evidence), ["withdrawn"])

    def test_a_run_whose_faults_met_no_queue(self) -> None:
        self.history.find(Call, job="job21").replica = 2
        self.assert_caught("coverage", "no queued task that met a fault")

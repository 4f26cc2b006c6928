"""Jobs that are started twice, lost, completed early or canceled wrongly."""

from dataclasses import replace

from faults.records import Call, Cancellation, Fault, Final, Job, Poll, Sighting, Status, Work
from faults.tests.case import CheckerCase
from faults.tests.sound import ACCEPTED, UNKNOWN


class Following(CheckerCase):
    def lose(self, task: str) -> None:
        """The task fails as unknown, and its log does not say that its job was accepted."""
        final = self.history.find(Final, task=task)
        self.history.change(final, log=(*final.log[:1], final.log[-1]))
        self.history.end_with(task, Status("failed", 61, UNKNOWN))

    def test_a_job_that_is_started_again(self) -> None:
        self.history.records.append(Work("job6", 60, "cy", 1, "again", "key-6"))
        self.assert_caught("effects", "ran 2 times")

    def test_a_job_that_is_lost_after_a_poll(self) -> None:
        self.lose("exported")
        self.assert_caught("jobs", "did not end as its job did")

    def test_a_job_that_is_lost_after_its_log_said_it_was_accepted(self) -> None:
        self.history.records.remove(self.history.find(Poll, job="job8"))
        self.history.end_with("broken", Status("failed", 35, UNKNOWN))
        self.assert_caught("jobs", "did not end as its job did")

    def test_a_job_may_be_lost_only_until_it_is_shown_as_accepted(self) -> None:
        self.history.records.remove(self.history.find(Poll, job="job8"))
        self.history.records.append(Fault(1, "kill", 2, 34, 35))
        self.lose("broken")
        self.assert_holds()
        seen = Sighting(34.1, "broken", Status("working", 34.1, ACCEPTED))
        self.history.call("subscribe", "gRPC", 34, [seen], task="broken", caller="cy")
        self.assert_caught("jobs", "did not end as its job did")

    def test_a_rolling_restart_may_not_lose_even_a_long_job(self) -> None:
        self.history.change(self.history.find(Fault), kind="rolling restart")
        self.lose("exported")
        self.assert_caught("failures", "task exported failed")

    def test_a_task_that_completes_before_its_job(self) -> None:
        self.history.end_with("rendered", Status("completed", 32.5))
        self.assert_caught("jobs", "before the API said it was done")

    def test_a_task_that_completes_while_its_job_runs(self) -> None:
        self.history.change(self.history.find(Poll, job="job7"), is_over=False)
        self.assert_caught("jobs", "before the API said it was done")

    def test_a_result_that_is_not_the_jobs(self) -> None:
        self.history.change(self.history.find(Work, job="job7"), receipt="other")
        self.assert_caught("jobs", "did not end as its job did")

    def test_a_failed_job_whose_task_completes(self) -> None:
        self.history.change(self.history.find(Job, token="job7"), fails=True)
        self.assert_caught("jobs", "did not end as its job did")

    def test_a_finished_job_whose_task_fails(self) -> None:
        self.history.change(self.history.find(Job, token="job8"), fails=False)
        self.assert_caught("jobs", "did not end as its job did")

    def test_a_poll_or_cancel_in_another_callers_name(self) -> None:
        self.history.change(self.history.find(Poll, replica=1), caller="nobody")
        self.history.change(self.history.find(Cancellation), caller="bo")
        self.assert_caught("callers", "as nobody's")
        self.assert_caught("callers", "as bo's")

    def test_a_takeover_is_timed_until_the_next_poll(self) -> None:
        self.assert_caught("takeover", "task exported was handled 10.5 s after", takeover=10)


class Canceling(CheckerCase):
    def test_a_job_canceled_though_its_task_was_not(self) -> None:
        self.history.records.append(Cancellation("job7", 32.5, "cy"))
        self.assert_caught("jobs", "its job was canceled at the API")

    def test_a_cancel_that_nobody_asked_for(self) -> None:
        self.history.records.remove(self.history.find(Call, task="stopped"))
        self.assert_caught("jobs", "nobody asked for that")

    def test_a_cancel_may_miss_the_api_only_near_a_fault_of_its_replicas(self) -> None:
        self.history.records.remove(self.history.find(Cancellation))
        self.history.records.append(Fault(1, "kill", 0, 37, 38))
        self.assert_caught("jobs", "the API was not told")
        self.history.records.append(Fault(2, "kill", 2, 37, 38))
        self.assertEqual([rule for rule, _ in self.violations()], ["coverage"])

    def test_a_cancel_that_hides_its_job(self) -> None:
        self.history.end_with("stopped", Status("canceled", 37))
        self.assert_caught("effects", "took effect, but says only")


class Coverage(CheckerCase):
    def test_a_run_in_which_no_job_met_a_fault(self) -> None:
        self.history.change(self.history.find(Poll, job="job6", replica=0), replica=1)
        self.assert_caught("coverage", "across a fault")

    def test_a_poll_that_was_under_way_at_the_kill_is_no_resumption(self) -> None:
        self.history.change(self.history.find(Poll, replica=1), replica=0, time=50.1)
        self.assert_caught("coverage", "across a fault")

    def test_a_run_that_lacks_one_kind_of_job(self) -> None:
        final = self.history.find(Final, task="rendered")
        self.history.change(final, view=replace(final.view, status=Status("canceled", 33)))
        self.assert_caught("coverage", "no completed render")

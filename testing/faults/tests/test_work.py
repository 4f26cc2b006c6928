"""Effects, tasks that hang or fail, the time of a takeover, and runs that exercised too little."""

from dataclasses import replace

from faults.records import Call, Fault, Final, Job, Run, Status, Trouble, Work
from faults.tests.case import CheckerCase


class Effects(CheckerCase):
    def test_an_effect_twice(self) -> None:
        self.history.records.append(Work("job4", 61, "ada", 1, "again"))
        self.assert_caught("effects", "ran 2 times")

    def test_a_read_runs_again_three_times_at_most(self) -> None:
        self.history.records += [Work("job3", 30, "ada", 1, "again")] * 3
        self.assert_holds()
        self.history.records.append(Work("job3", 30, "ada", 1, "again"))
        self.assert_caught("effects", "ran 5 times")

    def test_a_follow_up_that_lost_may_have_read_but_not_taken_effect(self) -> None:
        for job, task in [("job3", "read"), ("job3", "read"), ("job2", "booked")]:
            self.history.call("send", "gRPC", 30, [], job=job, task=task, outcome="broken")
        self.history.records += [Work("job3", 30, "ada", 1, "again")] * 4
        self.assert_holds()
        self.history.records.append(Work("job2", 22, "ada", 2, "again"))
        self.assert_caught("effects", "ran 2 times")

    def test_an_effect_with_no_task(self) -> None:
        self.history.records += [Job("job9", 9, "ada", "book"), Work("job9", 9, "ada", 1, "lost")]
        self.assert_caught("effects", "has no task")

    def test_work_that_nobody_asked_for(self) -> None:
        self.history.records.append(Work("job9", 9, "ada", 1, "lost"))
        self.assert_caught("effects", "nobody asked for")

    def test_two_tasks_for_one_message(self) -> None:
        self.history.records.append(replace(self.history.find(Final, task="cut"), task="twin"))
        self.assert_caught("effects", "several tasks")

    def test_a_message_answered_with_another_messages_task(self) -> None:
        self.history.call("send", "gRPC", 65, [self.history.end("booked", 65)], job="job4")
        self.assert_caught("effects", "was answered with task booked")

    def test_an_effect_with_no_grant(self) -> None:
        self.history.records.remove(self.history.find(Call, operation="grant"))
        self.assert_caught("effects", "without a grant")

    def test_a_result_with_no_effect(self) -> None:
        self.history.records.remove(self.history.find(Work, job="job2"))
        self.assert_caught("effects", "no receipt")

    def test_a_failure_that_hides_its_effect(self) -> None:
        final = self.history.find(Final, task="cut")
        status = Status("failed", 61, "It changed nothing; send it again.")
        self.history.change(final, view=replace(final.view, status=status))
        self.assert_caught("effects", "took effect, but says only")


class Progress(CheckerCase):
    def test_a_task_that_never_ends(self) -> None:
        final = self.history.find(Final, task="cut")
        self.history.change(final, view=replace(final.view, status=Status("working", 49)), log=())
        self.assert_caught("stuck", "task cut is still")

    def test_a_stream_that_is_never_told_of_the_end(self) -> None:
        seen = self.history.log("cut")[:2]
        self.history.call("subscribe", "gRPC", 49, seen, task="cut", end=94, outcome="timeout")
        self.assert_caught("stuck", "heard nothing")
        self.history.records.append(Fault(1, "long pause", 1, 62, 77))
        self.assert_holds()

    def test_a_failure_with_no_fault_on_its_replica(self) -> None:
        self.history.change(self.history.find(Fault), replica=2)
        self.assert_caught("failures", "no fault to cause it")

    def test_a_rolling_restart_may_fail_only_long_work(self) -> None:
        self.history.change(self.history.find(Fault), kind="rolling restart")
        self.assert_holds()
        self.history.change(self.history.find(Job, token="job4"), millis=300)
        self.assert_caught("failures", "no fault to cause it")

    def test_an_error_that_no_fault_excuses(self) -> None:
        self.history.call("get", "gRPC", 50, [], task="cut", outcome="INTERNAL_ERROR")
        self.assert_caught("failures", "got INTERNAL_ERROR")

    def test_a_replica_may_exit_only_at_a_start_without_its_store(self) -> None:
        self.history.records.append(Trouble(1, 80, "no database", since=79.5))
        self.assert_caught("failures", "no database")
        self.history.records.append(Fault(1, "database crash", None, 79, 81))
        self.assert_holds()
        self.history.records.append(Trouble(1, 80, "it panicked"))
        self.assert_caught("failures", "it panicked")

    def test_a_takeover_is_timed_from_the_death(self) -> None:
        self.assert_holds(takeover=11)
        self.assert_caught("takeover", "handled 11.0 s after", takeover=10.9)

    def test_a_takeover_without_the_database_is_not_timed(self) -> None:
        self.history.records.append(Fault(1, "database crash", None, 58, 60))
        self.assert_caught("takeover", "none to time", takeover=15)


class Coverage(CheckerCase):
    def test_a_run_in_which_nothing_happened(self) -> None:
        self.history.records = [Run("sqlite", 1, 0, 1, "tmpfs")]
        for words in ("0 faults", "no completed book", "no webhook", "no refusal on a full disk"):
            self.assert_caught("coverage", words)

    def test_fewer_faults_than_were_asked_for(self) -> None:
        self.history.change(self.history.find(Run), faults=2)
        self.assert_caught("coverage", "1 faults, of 2")

    def test_a_wire_that_never_answered(self) -> None:
        self.history.find(Call, wire="MCP").outcome = "broken"
        self.assert_caught("coverage", "no answer on MCP")

    def test_a_relay_that_saw_no_commit(self) -> None:
        self.history.records.append(Fault(1, "cut at commit", 1, 80, 88))
        self.assert_caught("coverage", "no commit that was cut")

"""Who is shown what: other callers, narrow keys, lists and webhooks."""

from dataclasses import replace

from faults.records import Call, Delivery, Fault, Final, Hook, Job, Listing, Work
from faults.tests.case import CheckerCase


class Callers(CheckerCase):
    def test_a_task_shown_to_another_caller(self) -> None:
        self.history.find(Call, operation="list").sightings.append(self.history.end("dropped", 70))
        self.assert_caught("callers", "was shown task dropped")

    def test_an_error_that_gives_a_task_away(self) -> None:
        self.history.find(Call, outcome="TASK_NOT_FOUND").outcome = "TASK_NOT_CANCELABLE"
        self.assert_caught("callers", "on another's task lines")

    def test_a_task_in_another_callers_list(self) -> None:
        self.history.records.append(Listing("bo", 0, ("lines", "dropped"), (2,)))
        self.assert_caught("callers", "bo's list has task lines")

    def test_a_message_or_webhook_of_another_caller(self) -> None:
        final = self.history.find(Final, task="cut")
        self.history.change(final, view=replace(final.view, messages=("job4", "trespass")))
        self.history.records.append(replace(self.history.post(5), hook="trespass"))
        self.assert_caught("callers", "took a message")
        self.assert_caught("callers", "another caller's webhook")

    def test_work_in_another_callers_name(self) -> None:
        self.history.change(self.history.find(Work, job="job2"), caller="bo")
        self.assert_caught("callers", "as bo's")


class Scopes(CheckerCase):
    def test_a_task_shown_to_a_key_without_its_scope(self) -> None:
        self.history.call("list", "gRPC", 30, [self.history.end("booked", 30)], is_narrow=True)
        self.assert_caught("scopes", "was shown task booked")

    def test_an_error_that_gives_a_task_away(self) -> None:
        self.history.find(Call, is_narrow=True, task="lines").outcome = "TASK_NOT_CANCELABLE"
        self.assert_caught("scopes", "on lines got TASK_NOT_CANCELABLE")

    def test_a_repeat_by_a_key_without_the_scope(self) -> None:
        repeat = self.history.call("send", "gRPC", 30, [], job="job2", is_narrow=True)
        self.assert_caught("scopes", "on job2 got ok")
        repeat.outcome = "PERMISSION_DENIED"
        self.assert_holds()

    def test_a_narrow_key_lists_and_counts_just_its_own(self) -> None:
        self.history.records.append(Listing("ada", 0, ("read",), (1,), is_narrow=True))
        page = self.history.call("list", "gRPC", 70, [], is_narrow=True, total=1)
        self.assert_holds()
        page.total = 4
        self.history.records.append(Listing("ada", 0, ("read", "booked"), (2,), is_narrow=True))
        self.assert_caught("lists", "totalSize of 4, not 1 to 1")
        self.assert_caught("scopes", "narrow list has task booked")

    def test_a_task_that_needs_no_scope_kept_from_a_narrow_key(self) -> None:
        self.history.find(Call, is_narrow=True, task="read").outcome = "TASK_NOT_FOUND"
        self.assert_caught("kept", "did not find it")


class Lists(CheckerCase):
    def test_a_task_left_out(self) -> None:
        self.history.change(self.history.find(Listing), tasks=("cut", "read", "lines"))
        self.assert_caught("lists", "wrong about ['booked']")

    def test_a_task_under_the_wrong_state(self) -> None:
        self.history.records.append(Listing("ada", 0, ("cut",), (1,), state="failed"))
        self.assert_holds()
        self.history.records.append(Listing("ada", 0, ("cut",), (1,), state="working"))
        self.assert_caught("lists", "working tasks is wrong")

    def test_tasks_out_of_order(self) -> None:
        self.history.change(self.history.find(Listing), tasks=("read", "cut", "booked", "lines"))
        self.assert_caught("lists", "newest first")

    def test_a_total_that_has_drifted(self) -> None:
        self.history.change(self.history.find(Listing), totals=(4, 5))
        self.assert_caught("lists", "for 4 tasks")

    def test_a_total_out_of_bounds_under_load(self) -> None:
        for total in (2, 5):
            self.history.find(Call, operation="list").total = total
            self.assert_caught("lists", f"totalSize of {total}, not 3 to 4")

    def test_a_task_twice_on_a_page(self) -> None:
        self.history.find(Call, operation="list").sightings *= 2
        self.assert_caught("lists", "a task twice")

    def test_a_task_that_nobody_asked_for(self) -> None:
        self.history.records.remove(self.history.find(Job, token="job5"))
        self.assert_caught("lists", "nobody asked for")


class Webhooks(CheckerCase):
    def repeat(self, number: int, time: float) -> None:
        post = self.history.post(number)
        self.history.records.append(replace(post, sighting=replace(post.sighting, time=time)))

    def test_an_event_that_never_came(self) -> None:
        self.history.records.remove(self.history.post(5))
        self.assert_caught("webhooks", "got events [1, 2, 3, 4], not")

    def test_an_event_that_was_turned_away_and_not_tried_again(self) -> None:
        self.history.change(self.history.post(3), accepted=False)
        self.assert_caught("webhooks", "got events [1, 2, 4, 5], not")

    def test_events_out_of_order(self) -> None:
        self.history.records.remove(third := self.history.post(3))
        self.history.records.append(third)
        self.assert_caught("webhooks", "got events [1, 2, 4, 5, 3], not")

    def test_a_key_that_changes(self) -> None:
        self.history.change(self.history.post(3), series="other")
        self.assert_caught("webhooks", "several series")

    def test_a_repeat_needs_a_fault(self) -> None:
        self.repeat(5, 22)
        self.assert_caught("webhooks", "event 5 again")
        self.history.records.append(Fault(1, "kill", 1, 10.6, 11))
        self.assert_holds()

    def test_a_late_repeat_needs_a_pause(self) -> None:
        self.repeat(3, 24)
        self.history.records.append(Fault(1, "kill", 1, 23, 24))
        self.assert_caught("webhooks", "event 3 again")
        self.history.records.append(Fault(2, "long pause", 2, 10.3, 23.9))
        self.assert_holds()

    def test_whole_tasks_are_not_owed_for_open_chunks(self) -> None:
        self.history.change(self.history.find(Hook, name="job1"), whole_tasks=True)
        self.history.records.remove(self.history.post(3))
        self.assert_holds()

    def test_a_later_webhook_is_owed_what_follows_it(self) -> None:
        self.history.change(self.history.find(Hook, name="late"), since=21.5)
        self.assert_caught("webhooks", "got events [], not [6, 7, 8]")
        log = self.history.log("booked")
        self.history.records += [Delivery("late", "series", entry, True) for entry in log[3:]]
        self.assert_holds()

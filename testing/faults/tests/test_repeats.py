"""The mark on a repeat's reply, messages that were turned away, and the keys of writes."""

from dataclasses import replace

from faults.records import Call, TurnedAway, Work
from faults.tests.case import CheckerCase


class Marks(CheckerCase):
    def mark(self, call: Call, is_repeat: bool) -> None:
        call.sightings[0] = replace(call.sightings[0], is_repeat=is_repeat)

    def test_a_repeat_that_is_not_marked(self) -> None:
        self.mark(self.history.find(Call, message="job2", start=24), False)
        self.assert_caught("repeats", "answered several copies as the first")

    def test_a_first_copy_that_is_marked(self) -> None:
        self.mark(self.history.find(Call, message="job2", start=20), True)
        self.assert_caught("repeats", "was the first copy")

    def test_the_first_copy_may_be_one_that_got_no_reply_but_not_a_later_one(self) -> None:
        self.mark(self.history.find(Call, message="job2", start=20), True)
        self.history.call("send", "gRPC", 30, [], job="job2", message="job2", outcome="broken")
        self.assert_caught("repeats", "was the first copy")
        self.history.call("send", "gRPC", 19, [], job="job2", message="job2", outcome="broken")
        self.assert_holds()

    def test_a_mark_that_was_stored(self) -> None:
        self.mark(self.history.find(Call, operation="get"), True)
        self.assert_caught("repeats", "which sent no message")

    def test_a_mark_in_a_webhook(self) -> None:
        post = self.history.post(1)
        self.history.change(post, sighting=replace(post.sighting, is_repeat=True))
        self.assert_caught("repeats", "for webhook job1")


class Retries(CheckerCase):
    def test_a_task_with_no_effect_that_keeps_its_message(self) -> None:
        seen = replace(self.history.end("refused", 47.6), is_repeat=True)
        call = self.history.call("send", "gRPC", 47.2, [seen], job="job6", message="job6")
        call.caller = "cy"
        self.assert_holds()
        call.start = 47.5
        self.assert_caught("repeats", "had no effect, but kept")

    def test_a_second_task_needs_a_429_that_the_api_sent(self) -> None:
        self.history.change(self.history.find(TurnedAway), receipt="other")
        self.assert_caught("effects", "several tasks")
        self.assert_caught("failures", "task refused failed")

    def test_a_run_in_which_nothing_was_turned_away(self) -> None:
        self.history.records.remove(self.history.find(TurnedAway))
        self.assert_caught("coverage", "no message that ran after a 429")


class Keys(CheckerCase):
    def test_a_write_with_no_key(self) -> None:
        self.history.change(self.history.find(Work, job="job2"), key="")
        self.assert_caught("repeats", "with no Idempotency-Key")

    def test_a_key_that_changes_with_the_task(self) -> None:
        self.history.change(self.history.find(TurnedAway), key="other")
        self.assert_caught("repeats", "under several keys")

    def test_one_key_for_two_messages(self) -> None:
        self.history.change(self.history.find(Work, job="job4"), key="key-2")
        self.assert_caught("repeats", "job4 has the Idempotency-Key of job2")

"""What was shown against what was kept: losses, second ends, gaps and disorder."""

import tempfile
from dataclasses import replace
from pathlib import Path

from faults import history
from faults.records import Artifact, Call, Chunk, Final, Result, Sighting, Status
from faults.tests.case import CheckerCase


class Kept(CheckerCase):
    def test_a_sound_history_holds(self) -> None:
        self.assert_holds()

    def test_a_history_is_read_back_as_it_was_written(self) -> None:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "history.jsonl")
            path.write_text("".join(map(history.to_line, self.history.records)))
            self.assertEqual(history.read(path), self.history.records)

    def test_a_task_that_is_gone(self) -> None:
        self.history.records.remove(self.history.find(Final, task="lines"))
        self.assert_caught("kept", "task lines is gone")

    def test_a_task_that_is_gone_though_an_error_said_it_was_accepted(self) -> None:
        self.history.find(Call, accepted="cut").accepted = "other"
        self.assert_caught("kept", "task other is gone")

    def test_a_task_that_was_missing_for_a_moment(self) -> None:
        self.history.call("get", "gRPC", 13, [], task="lines", outcome="TASK_NOT_FOUND")
        self.assert_caught("kept", "did not find it")

    def test_a_chunk_that_was_shown_and_lost(self) -> None:
        stream = self.history.find(Call, operation="stream").sightings
        stream[2] = replace(stream[2], shown=Chunk("out", ("job1 66 1\n",), last=False))
        self.assert_caught("kept", "does not have what ada's stream")

    def test_a_message_that_was_shown_and_lost(self) -> None:
        view = replace(self.history.find(Final, task="lines").view, messages=("job1", "more"))
        self.history.call("get", "gRPC", 13, [Sighting(13, "lines", view)], task="lines")
        self.assert_caught("kept", "does not have what ada's get")

    def test_an_event_that_only_a_webhook_was_shown(self) -> None:
        ghost = Sighting(10.2, "lines", Status("working", 10.1), 2)
        self.history.change(self.history.post(2), sighting=ghost)
        self.assert_caught("kept", "what webhook job1 was shown")

    def test_a_tool_result_that_is_not_the_tasks(self) -> None:
        call = self.history.find(Call, operation="tool")
        call.sightings = [Sighting(31, "read", Result(False, "receipt-9"))]
        self.assert_caught("kept", "does not have the result")

    def test_a_read_that_goes_back_in_time(self) -> None:
        self.history.call("get", "gRPC", 13, self.history.log("lines")[:1], task="lines")
        self.assert_caught("kept", "went back before event 5")

    def test_verdicts_and_cancels_that_left_no_trace(self) -> None:
        self.history.call("grant", "admin", 13, [], task="lines")
        self.history.call("deny", "admin", 22, [], task="booked")
        self.history.call("cancel", "gRPC", 32, [], task="read")
        for words in ("never went on", "was not rejected", "but the task is completed"):
            self.assert_caught("kept", words)


class Terminal(CheckerCase):
    def test_two_ends_shown(self) -> None:
        other = Sighting(62, "cut", Status("completed", 61.5), 3)
        self.history.call("subscribe", "gRPC", 49, [other], task="cut")
        self.assert_caught("terminal", "ended more than once")

    def test_an_end_that_is_overwritten_in_the_store(self) -> None:
        final = self.history.find(Final, task="cut")
        self.history.change(final, view=replace(final.view, status=Status("completed", 62)))
        self.assert_caught("terminal", "ended more than once")
        self.assert_caught("order", "not the sum of its events")

    def test_an_event_after_the_end(self) -> None:
        final = self.history.find(Final, task="cut")
        self.history.change(final, log=(*final.log, Sighting(62, "cut", Chunk("out", ("x",)), 4)))
        self.assert_caught("terminal", "events after its end")


class Order(CheckerCase):
    def test_a_gap_in_a_stream(self) -> None:
        del self.history.find(Call, operation="stream").sightings[2]
        self.assert_caught("order", "saw events [1, 2, 4, 5]")

    def test_an_event_twice_in_a_stream(self) -> None:
        stream = self.history.find(Call, operation="stream").sightings
        stream.insert(2, stream[2])
        self.assert_caught("order", "saw events [1, 2, 3, 3, 4, 5]")

    def test_events_swapped_on_a_wire_with_no_numbers(self) -> None:
        stream = self.history.find(Call, wire="JSON-RPC 0.3").sightings
        stream[2], stream[3] = stream[3], stream[2]
        self.assert_caught("order", "no stretch")

    def test_a_stream_that_resumes_at_another_event(self) -> None:
        self.history.find(Call, after=2).after = 1
        self.assert_caught("order", "after event 1, began with")

    def test_a_stream_that_ends_early_with_no_error(self) -> None:
        stream = self.history.find(Call, after=2)
        stream.sightings.pop()
        self.assert_caught("order", "in mid-turn")
        stream.outcome = "broken"
        self.assert_holds()

    def test_numbers_that_do_not_rise(self) -> None:
        first, second, third = self.history.log("cut")
        log = (first, second, replace(third, number=2))
        self.history.change(self.history.find(Final, task="cut"), log=log)
        self.assert_caught("order", "numbered [1, 2, 2]")

    def test_output_with_a_line_lost_or_from_two_runs(self) -> None:
        for lines in [("job1 77 1\n",), ("job1 77 1\n", "job1 78 2\n")]:
            final = self.history.find(Final, task="lines")
            self.history.change(
                final, view=replace(final.view, artifacts=(Artifact("out", lines),))
            )
            self.assert_caught("order", "the lines of one run")

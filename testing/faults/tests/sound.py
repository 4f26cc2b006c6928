"""A small history with nothing wrong in it, for each test to spoil in one way."""

from dataclasses import replace
from typing import Any, TypeVar

from faults.records import (
    SHARED,
    Answered,
    Artifact,
    Audited,
    Call,
    Cancellation,
    Chunk,
    Credential,
    Delivery,
    Fault,
    Final,
    Hook,
    Job,
    Listing,
    Operation,
    Poll,
    Record,
    Result,
    Run,
    Secret,
    Sighting,
    Status,
    Trail,
    TurnedAway,
    View,
    Work,
)

_Kind = TypeVar("_Kind", bound=Record)

UNKNOWN = "The server stopped while this task was running, so its outcome is unknown."
ACCEPTED = "Accepted, not finished. This task follows the job to its end."


class Sound:
    """Ada's tasks are `lines`, `booked`, `read`, and `cut`, whose replica is killed at 50.

    Cy's jobs are `exported`, which outlives that kill, `rendered`, `broken` and `stopped`. The
    message of `exported` was first sent as `refused`, which the API turned away.

    Bo's `reserved` has the one slot of replica 0, behind which `withdrawn` is canceled. His
    `waited` is queued there at the kill, and runs on replica 1.
    """

    def __init__(self) -> None:
        self.records: list[Record] = [Run("postgres", 1, 1, 3), Fault(0, "kill", 0, 50, 51)]
        self._count_lines()
        self._book()
        self._read()
        self._be_cut_short()
        self._export()
        self._render()
        self._queue()
        self._use_secrets()
        page = self.call("list", "HTTP+JSON", 70, [self.end("cut", 70)])
        page.total = 4
        self.records.append(Listing("ada", 0, ("cut", "read", "booked", "lines"), (4,)))
        self._audit()

    def find(self, kind: type[_Kind], **fields: object) -> _Kind:
        """The first record of the kind that has those values."""
        return next(
            record
            for record in self.records
            if isinstance(record, kind)
            if all(getattr(record, name) == value for name, value in fields.items())
        )

    def change(self, record: Record, **fields: Any) -> None:
        self.records[self.records.index(record)] = replace(record, **fields)

    def end_with(self, task: str, status: Status) -> None:
        """Gives the task another end, in its log as well."""
        final = self.find(Final, task=task)
        log = (*final.log[:-1], replace(final.log[-1], shown=status))
        self.change(final, view=replace(final.view, status=status), log=log)

    def end(self, task: str, time: float) -> Sighting:
        return Sighting(time, task, self.find(Final, task=task).view)

    def log(self, task: str) -> list[Sighting]:
        return list(self.find(Final, task=task).log)

    def post(self, number: int) -> Delivery:
        return self.find(Delivery, sighting=self.log("lines")[number - 1])

    def call(
        self, operation: Operation, wire: str, time: float, seen: list[Sighting], **fields: Any
    ) -> Call:
        call = Call(operation, "ada", wire, 1, time, time + 0.5, "ok", sightings=seen)
        self.records.append(call := replace(call, **fields))
        return call

    def task(
        self, task: str, job: Job, events: dict[int, Status | Chunk], *artifacts: Artifact
    ) -> list[Sighting]:
        first = View(job.token, "red", Status("submitted", job.time), (), (job.token,))
        log = [Sighting(job.time + 0.1, task, first, 1)]
        log += [Sighting(job.time + n / 10, task, event, n) for n, event in events.items()]
        assert log[-1].status
        last = replace(first, status=log[-1].status, artifacts=artifacts)
        self.records += [job, Final(task, last, tuple(log))]
        return log

    def _count_lines(self) -> None:
        lines = ("job1 77 1\n", "job1 77 2\n")
        events: dict[int, Status | Chunk] = {
            2: Status("working", 10),
            3: Chunk("out", lines[:1], last=False),
            4: Chunk("out", lines[1:], append=True),
            5: Status("completed", 10.5),
        }
        job = Job("job1", 10, "ada", "count", 500, lines=2)
        log = self.task("lines", job, events, Artifact("out", lines))
        self.call("stream", "gRPC", 10, list(log), job="job1")
        unnumbered = [replace(entry, number=None) for entry in log]
        self.call("subscribe", "JSON-RPC 0.3", 10, unnumbered, task="lines")
        second = Sighting(11, "lines", View("job1", "red", Status("working", 10), (), ("job1",)), 2)
        self.call("subscribe", "HTTP+JSON", 11, [second, *log[2:]], task="lines", after=2)
        self.call("get", "JSON-RPC 1.0", 12, [self.end("lines", 12)], task="lines")
        self.call("get", "gRPC", 12, [], task="lines", caller="bo", outcome="TASK_NOT_FOUND")
        self.call("get", "gRPC", 12, [], task="lines", is_narrow=True, outcome="TASK_NOT_FOUND")
        self.records.append(Hook("job1", "job1", whole_tasks=False))
        self.records += [Delivery("job1", "series", entry, accepted=True) for entry in log]

    def _book(self) -> None:
        # The follow-up is event 4, which no stream shows.
        events: dict[int, Status | Chunk] = {
            2: Status("working", 20),
            3: Status("input_required", 20),
            5: Status("auth_required", 21),
            6: Status("working", 22),
            7: Chunk("out", ("receipt-2",)),
            8: Status("completed", 23),
        }
        job = Job("job2", 20, "ada", "book", gated=True)
        log = self.task("booked", job, events, Artifact("out", ("receipt-2",)))
        self.call("submit", "HTTP+JSON", 20, log[:1], job="job2", message="job2")
        self.call("subscribe", "gRPC", 20, list(log), task="booked", after=1)
        self.call("send", "gRPC", 21, [self.end("booked", 23)], job="job2", task="booked")
        self.call("grant", "admin", 22, [], task="booked")
        repeat = replace(self.end("booked", 24), is_repeat=True)
        self.call("send", "gRPC", 24, [repeat], job="job2", message="job2")
        self.call("hook", "gRPC", 25, [], task="booked")
        self.records.append(Work("job2", 22, "ada", 1, "receipt-2", "key-2"))
        self.records.append(Hook("late", "job2", False, 25))

    def _read(self) -> None:
        events: dict[int, Status | Chunk] = {
            2: Chunk("out", ("receipt-3",)),
            3: Status("completed", 31),
        }
        self.task("read", Job("job3", 30, "ada", "quote"), events, Artifact("out", ("receipt-3",)))
        self.call("tool", "MCP", 30, [Sighting(31, "read", Result(False, "receipt-3"))], job="job3")
        self.records.append(Work("job3", 30, "ada", 2, "receipt-3"))
        self.call("get", "gRPC", 32, [self.end("read", 32)], task="read", is_narrow=True)
        self.task("dropped", Job("job5", 5, "bo", "quote"), {2: Status("canceled", 6)})
        self.call("cancel", "gRPC", 6, [self.end("dropped", 6)], task="dropped", caller="bo")

    def _be_cut_short(self) -> None:
        events: dict[int, Status | Chunk] = {
            2: Status("working", 49),
            3: Status("failed", 61, UNKNOWN),
        }
        self.task("cut", Job("job4", 49, "ada", "book", 12_000), events)
        self.call("send", "gRPC", 49, [], job="job4", outcome="UNAVAILABLE", accepted="cut")
        self.records.append(Work("job4", 49, "ada", 0, "receipt-4", "key-4"))

    def _export(self) -> None:
        job = Job("job6", 47, "cy", "export", 12_000, busy=True)
        self.task("refused", job, {2: Status("failed", 47.2, "429: receipt-0 for [hidden]")})
        self.records.append(TurnedAway("job6", 47.1, "receipt-0", "key-6"))
        log = self._follow("exported", job, 48, 0, Status("completed", 60.6))
        for time, seen in [(47, self.end("refused", 47.3)), (48, replace(log[0], time=48.1))]:
            self.call("submit", "gRPC", time, [seen], job="job6", message="job6", caller="cy")
        self.records += [Poll("job6", 49.5, "cy", 0, False), Poll("job6", 60.5, "cy", 1, True)]

    def _render(self) -> None:
        self._follow("rendered", Job("job7", 32, "cy", "render"), 32, 2, Status("completed", 33))
        job = Job("job8", 34, "cy", "render", fails=True)
        self._follow("broken", job, 34, 2, Status("failed", 35, "It failed: receipt-job8"))
        self.records += [Poll("job7", 32.9, "cy", 2, True), Poll("job8", 34.9, "cy", 2, True)]
        end = Status("canceled", 37, "Its job had been accepted, and may still finish.")
        self._follow("stopped", Job("job10", 36, "cy", "render", 12_000), 36, 2, end)
        self.call("cancel", "gRPC", 37, [], task="stopped", caller="cy")
        self.records.append(Cancellation("job10", 37.1, "cy"))

    def _follow(
        self, task: str, job: Job, start: float, replica: int, end: Status
    ) -> list[Sighting]:
        receipt, key = f"receipt-{job.token}", job.token.replace("job", "key-")
        self.records.append(Work(job.token, start, job.caller, replica, receipt, key))
        accepted = Status("working", start + 0.1, ACCEPTED)
        if end.state != "completed":
            return self.task(task, job, {2: accepted, 3: end})
        events: dict[int, Status | Chunk] = {2: accepted, 3: Chunk("out", (receipt,)), 4: end}
        return self.task(task, job, events, Artifact("out", (receipt,)))

    def _queue(self) -> None:
        self._reserve("reserved", Job("job20", 40, "bo", "reserve", 700), 40, 0)
        self._reserve("waited", Job("job21", 49.8, "bo", "reserve", 700), 61, 1)
        first = self.log("waited")[:1]
        self.call("submit", "gRPC", 49.8, first, job="job21", caller="bo", replica=0)
        end = Status("canceled", 40.5, "It was canceled in its queue, and never ran.")
        self.task("withdrawn", Job("job22", 40.1, "bo", "reserve"), {2: end})
        self.call("cancel", "gRPC", 40.4, [], task="withdrawn", caller="bo")

    def _reserve(self, task: str, job: Job, start: float, replica: int) -> None:
        receipt, key = f"receipt-{job.token}", job.token.replace("job", "key-")
        events: dict[int, Status | Chunk] = {
            2: Status("working", start),
            3: Chunk("out", (receipt,)),
            4: Status("completed", start + 0.8),
        }
        self.task(task, job, events, Artifact("out", (receipt,)))
        self.records.append(Work(job.token, start, job.caller, replica, receipt, key))
        self.records.append(Answered(job.token, start + 0.7))

    def _use_secrets(self) -> None:
        self.records += [
            Secret(SHARED, "secret-shared", 0),
            Secret("ada", "secret-ada", 0),
            Secret("cy", "secret-cy1", 0),
            Secret("cy", "secret-cy2", 55),
            Credential("job2", 22, 1, "POST /book", "secret-ada"),
            Credential("job6", 48, 0, "POST /export", "secret-cy1"),
            Credential("job6", 60.5, 1, "GET /exports", "secret-cy2"),
        ]

    def _audit(self) -> None:
        changes = [
            Audited("booked", "key:ada", "GrantApproval", "working"),
            Audited("booked", "key:ada", "CreateTaskPushNotificationConfig", "created"),
        ]
        for final in (record for record in self.records if isinstance(record, Final)):
            caller, state = self.find(Job, token=final.view.job).caller, final.view.status.state
            end = "CancelTask" if state == "canceled" else "EndTurn"
            changes.append(Audited(final.task, f"key:{caller}", "SendMessage", "working"))
            changes.append(Audited(final.task, f"key:{caller}", end, state))
        self.records.append(Trail("", tuple(changes)))

"""A history, sorted for the rules to look things up in."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TypeVar

from faults.check.story import Story
from faults.records import (
    Answered,
    Call,
    Cancellation,
    Credential,
    Delivery,
    Fault,
    Final,
    Hook,
    Job,
    Listing,
    Poll,
    Record,
    Run,
    Secret,
    Sighting,
    Trail,
    Trouble,
    TurnedAway,
    Work,
)

_Kind = TypeVar("_Kind")
_Request = TypeVar("_Request", Work, Answered, TurnedAway, Poll, Cancellation, Credential)

# Seconds for which a fault's effects may outlast it, as when a replica has yet to reconnect.
AFTERMATH = 3
# Seconds by which a time of Duta's, which it rounds down, may lie before one of the harness's.
CLOCK_SLACK = 0.05


class Evidence:
    def __init__(self, records: list[Record]) -> None:
        def every(kind: type[_Kind]) -> list[_Kind]:
            return [record for record in records if isinstance(record, kind)]

        self.records = records
        [self.run] = every(Run)
        self.calls, self.faults, self.troubles = every(Call), every(Fault), every(Trouble)
        self.hooks, self.deliveries, self.listings = every(Hook), every(Delivery), every(Listing)
        self.trail = next(iter(every(Trail)), None)
        self.jobs = {job.token: job for job in every(Job)}
        self._follow_ups = Counter(call.job for call in self.calls if call.task)
        self.stories = {final.task: Story(final) for final in every(Final)}
        self.work_of_job, self.polls_of_job = _by_job(every(Work)), _by_job(every(Poll))
        self.answers_of_job = _by_job(every(Answered))
        self.turned_away_of_job = _by_job(every(TurnedAway))
        self.cancellations_of_job = _by_job(every(Cancellation))
        self.secrets, self.credentials_of_job = every(Secret), _by_job(every(Credential))
        # It leaves out the tasks that were turned away, since those have given up their message.
        self.stories_of_job: dict[str, list[Story]] = defaultdict(list)
        for story in self.stories.values():
            if not self.was_turned_away(story):
                self.stories_of_job[story.view.job].append(story)
        # So has a task that failed and never ran, if its message has made another since.
        for stories in self.stories_of_job.values():
            stories[:] = [it for it in stories if not it.failed_with("never ran")] or stories[-1:]

    def job_of(self, task: str) -> Job | None:
        story = self.stories.get(task)
        return self.jobs.get(story.view.job) if story else None

    def was_turned_away(self, story: Story) -> bool:
        """Whether it failed with a 429 that the back end did send."""
        return any(story.failed_with(it.receipt) for it in self.turned_away_of_job[story.view.job])

    def has_true_end(self, story: Story, job: Job) -> bool:
        """Whether it ended as its work did, with the receipt that the back end gave out then."""
        receipts = [work.receipt for work in self.work_of_job[job.token]]
        if job.fails:
            return any(map(story.failed_with, receipts))
        is_completed = story.view.status.state == "completed"
        return is_completed and any(receipt in story.output() for receipt in receipts)

    def followed(self) -> Iterator[tuple[Job, Story]]:
        """The tasks of the jobs that have to be followed."""
        for token, job in self.jobs.items():
            if job.is_followed:
                yield from ((job, story) for story in self.stories_of_job[token])

    def false_starts(self, job: Job) -> int:
        """Read-only work may start before its message is stored, so a follow-up that is then
        refused may have reached the back end."""
        return 0 if job.has_effects else max(self._follow_ups[job.token] - 1, 0)

    def is_trespass(self, call: Call) -> bool:
        """Whether the call is about a task that its key may not reach."""
        job = self.job_of(call.task)
        return job is not None and (job.caller != call.caller or self.is_beyond_scopes(call))

    def is_beyond_scopes(self, call: Call) -> bool:
        job = self.job_of(call.task) or self.jobs.get(call.job)
        return job is not None and job.caller == call.caller and not job.admits(call.is_narrow)

    def sightings(self) -> Iterator[tuple[str, Sighting]]:
        """All that anyone was shown, and who that was."""
        for call in self.calls:
            yield from ((describe(call), sighting) for sighting in call.sightings)
        for delivery in self.deliveries:
            yield f"webhook {delivery.hook}", delivery.sighting

    def faults_during(self, start: float, end: float, replica: int | None = None) -> list[Fault]:
        """Those that hit the store or `replica`. With no replica named, all of them."""
        return [
            fault
            for fault in self.faults
            if fault.start <= end and start <= fault.end
            if replica is None or fault.replica in (None, replica)
        ]

    def calm(self, start: float, end: float, replica: int) -> float:
        """For how many seconds of that time no fault hit the store or the replica."""
        total = 0.0
        for fault in sorted(self.faults_during(start, end, replica), key=lambda it: it.start):
            total += max(0, fault.start - start)
            start = max(start, fault.end)
        return total + max(0, end - start)


def _by_job(requests: list[_Request]) -> dict[str, list[_Request]]:
    found: dict[str, list[_Request]] = defaultdict(list)
    for request in requests:
        found[request.job].append(request)
    return found


def describe(call: Call) -> str:
    return (
        f"{call.caller}'s {call.operation} at {call.start:.3f} "
        f"({call.wire}, replica {call.replica}{', narrow key' * call.is_narrow})"
    )

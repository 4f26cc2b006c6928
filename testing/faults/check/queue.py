"""A task in a queue has not started: it has no effect, outlives every fault, and waits its turn.

A task is stored as working just before its request is sent. So a task that is told "outcome
unknown", and whose request never came, proves nothing alone. More of them than there are slots do.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from faults.check.evidence import CLOCK_SLACK, Evidence
from faults.check.story import Story
from faults.records import MAX_CALLS, QUEUED, Fault, Job

# Seconds that a replica may take to notice a signal.
_SIGNAL_TIME = 0.5
# The calls that can put a task into a queue.
_STARTS = ("send", "submit", "stream", "tool", "grant")


def check(evidence: Evidence) -> Iterator[str]:
    yield from _check_never_ran(evidence)
    yield from _check_refusals(evidence)
    for job, story in _queued(evidence):
        yield from (f"task {story.task} {flaw}" for flaw in _check_end(evidence, job, story))
        yield from _check_drains(evidence, job, story)
    yield from _check_unknown_outcomes(evidence)
    yield from _check_slots(evidence)


def _queued(evidence: Evidence) -> Iterator[tuple[Job, Story]]:
    """The tasks of the source that has few slots."""
    for token, job in evidence.jobs.items():
        if job.skill == QUEUED:
            yield from ((job, story) for story in evidence.stories_of_job[token])


def _check_never_ran(evidence: Evidence) -> Iterator[str]:
    for token, job in evidence.jobs.items():
        for story in evidence.stories_of_job[token]:
            if job.has_effects and story.never_ran and (work := evidence.work_of_job[token]):
                yield f"task {story.task} says that it never ran, and took effect: {work}"


def _check_refusals(evidence: Evidence) -> Iterator[str]:
    """Only a 429 proves anything, since a message that got a 503 may have been accepted."""
    outcomes: dict[str, set[str]] = defaultdict(set)
    for call in evidence.calls:
        if call.job and not call.task:
            outcomes[call.job].add(call.outcome)
    for token, seen in outcomes.items():
        has_happened = evidence.stories_of_job[token] or evidence.work_of_job[token]
        if seen == {"LIMIT_EXCEEDED"} and has_happened:
            yield f"{token} was only ever refused with a 429, and has a task or an effect"


def _check_end(evidence: Evidence, job: Job, story: Story) -> Iterator[str]:
    """Nothing in a run times out or is down, so only a cancel may end a task that is queued."""
    if not _ended_in_queue(story):
        return
    status = story.view.status
    if evidence.work_of_job[job.token]:
        yield "took effect, though it was never stored as working"
    elif status.state != "canceled":
        yield f"was only queued, and should have run, but ended as {status}"
    elif not story.never_ran:
        yield f"was canceled in its queue, and does not say that it never ran: {status}"


def _check_drains(evidence: Evidence, job: Job, story: Story) -> Iterator[str]:
    for work in evidence.work_of_job[job.token]:
        for fault in evidence.faults_during(work.time, work.time, work.replica):
            is_late = _started_at(story) > fault.start + _SIGNAL_TIME
            if fault.kind == "rolling restart" and is_late:
                yield f"task {story.task} was started by a replica that was draining: {fault}"


def _check_unknown_outcomes(evidence: Evidence) -> Iterator[str]:
    """Among replicas, the history does not say whose slot a task with no request had."""
    if evidence.run.replicas > 1:
        return
    kills = sorted(it.end for it in evidence.faults if it.kind in ("kill", "power cut"))
    of_kill: dict[float, list[str]] = defaultdict(list)
    for job, story in _queued(evidence):
        if story.failed_with("outcome is unknown") and not evidence.work_of_job[job.token]:
            of_kill[next((it for it in kills if it > _started_at(story)), 0)].append(story.task)
    for time, tasks in of_kill.items():
        if len(tasks) > MAX_CALLS:
            yield f"the kill at {time:.3f} left more outcomes unknown than it had slots: {tasks}"


def _check_slots(evidence: Evidence) -> Iterator[str]:
    """Duta gives a request up at a cancel or a fault, and the back end does not notice. So this
    counts only the requests whose receipts show that Duta waited for them."""
    changes: dict[int, list[tuple[float, int, str]]] = defaultdict(list)
    for job, story in _queued(evidence):
        work, answers = evidence.work_of_job[job.token], evidence.answers_of_job[job.token]
        if len(work) == len(answers) == 1 and evidence.has_true_end(story, job):
            began, ended = (work[0].time, 1, job.token), (answers[0].time, -1, job.token)
            changes[work[0].replica] += [began, ended]
    for replica, of_replica in changes.items():
        running = 0
        for time, change, token in sorted(of_replica):
            running += change
            if change > 0 and running > MAX_CALLS:
                yield f"replica {replica} had {running} calls at once, with {token} at {time:.3f}"


def faults_met(evidence: Evidence) -> dict[str, Fault]:
    """For each task that was queued when a fault hit its replica or the store, the first such."""
    senders = defaultdict(list)
    for call in evidence.calls:
        if call.operation in _STARTS:
            senders[call.task or call.job].append(call)
    met: dict[str, Fault] = {}
    for job, story in _queued(evidence):
        for start, end in _waits(story):
            replicas = {
                call.replica
                for call in senders[job.token] + senders[story.task]
                if call.start - CLOCK_SLACK <= start <= call.end
            }
            for fault in sorted(evidence.faults_during(start, end), key=lambda it: it.start):
                is_hit = fault.replica is None or fault.replica in replicas
                if is_hit and start < fault.start < end and fault.kind != "short pause":
                    met.setdefault(story.task, fault)
    return met


def canceled_in_queue(evidence: Evidence) -> list[str]:
    return [
        story.task
        for _, story in _queued(evidence)
        if story.view.status.state == "canceled" and _ended_in_queue(story)
    ]


def _waits(story: Story) -> Iterator[tuple[float, float]]:
    """When it joined its queue, and when it left."""
    for before, after in pairwise(step.status for step in story.steps):
        if before.state == "submitted":
            yield before.time, after.time


def _ended_in_queue(story: Story) -> bool:
    states = [step.status.state for step in story.steps]
    return story.has_ended and states[-2:-1] == ["submitted"]


def _started_at(story: Story) -> float:
    return max((it.time for it in story.statuses() if it.state == "working"), default=0)

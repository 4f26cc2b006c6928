"""A job that the API has accepted is followed to its true end, whatever happens to its replica."""

from collections.abc import Iterator
from dataclasses import dataclass

from faults.check.evidence import AFTERMATH, CLOCK_SLACK, Evidence
from faults.check.story import Story
from faults.records import TERMINAL, Fault, Job

_ACCEPTED = "Accepted, not finished."
# Seconds that Duta gives itself to cancel a job at the API.
_CANCEL_TIME = 5
# The faults that surely take its tasks from a replica.
_INTERRUPTIONS = ("kill", "power cut", "long pause", "long stall", "rolling restart")


@dataclass(frozen=True)
class Resumption:
    """A fault hit the replica that followed a job, and at `time` the job was polled again."""

    job: Job
    task: str
    fault: Fault
    time: float


def check(evidence: Evidence) -> Iterator[str]:
    shown = {
        sighting.task
        for _, sighting in evidence.sightings()
        if sighting.status and sighting.status.text.startswith(_ACCEPTED)
    }
    for job, story in evidence.followed():
        status, polls = story.view.status, evidence.polls_of_job[job.token]
        about = f"task {story.task}, of {job.token} ({job.skill}),"
        is_announced = any(it.text.startswith(_ACCEPTED) for it in story.statuses())
        was_over = any(it.is_over and it.time <= status.time + CLOCK_SLACK for it in polls)
        if status.state == "completed" and not was_over:
            yield f"{about} completed at {status.time:.3f}, before the API said it was done"
        if status.state != "canceled" and evidence.cancellations_of_job[job.token]:
            yield f"{about} is {status.state}, but its job was canceled at the API"
        if not (polls or is_announced or story.task in shown):
            continue
        if status.state == "canceled":
            yield from (f"{about} {flaw}" for flaw in _check_cancel(evidence, job, story))
        elif status.state in TERMINAL and not evidence.has_true_end(story, job):
            yield f"{about} was being followed, but did not end as its job did: {status}"


def _check_cancel(evidence: Evidence, job: Job, story: Story) -> Iterator[str]:
    asking = {
        call.replica
        for call in evidence.calls
        if (call.operation, call.task, call.caller) == ("cancel", story.task, job.caller)
        if not evidence.is_trespass(call)
    }
    if not asking:
        yield "was being followed, and was canceled though nobody asked for that"
    # Only `render` names an operation that cancels.
    if job.skill != "render" or evidence.cancellations_of_job[job.token]:
        return
    time = story.view.status.time
    replicas = asking | {replica for _, replica in _requests(evidence, job)}
    if not any(
        evidence.faults_during(time - AFTERMATH, time + _CANCEL_TIME, it) for it in replicas
    ):
        yield f"was canceled at {time:.3f}, with no fault near, and the API was not told"


def resumptions(evidence: Evidence) -> Iterator[Resumption]:
    """Those of the jobs whose tasks came to their true end."""
    for job, story in evidence.followed():
        if evidence.has_true_end(story, job):
            yield from _resumptions_of(evidence, job, story)


def _resumptions_of(evidence: Evidence, job: Job, story: Story) -> Iterator[Resumption]:
    requests = _requests(evidence, job)
    for index, (time, replica) in enumerate(requests[:-1]):
        faults = [
            fault
            for fault in evidence.faults_during(time, requests[index + 1][0], replica)
            if fault.kind in _INTERRUPTIONS and fault.start > time
        ]
        if not faults:
            continue
        fault = min(faults, key=lambda it: it.start)
        # Until the fault is over, a poll from its replica is still one of the interrupted turn.
        later = [at for at, by in requests[index + 1 :] if by != replica or at > fault.end]
        if later:
            yield Resumption(job, story.task, fault, later[0])


def _requests(evidence: Evidence, job: Job) -> list[tuple[float, int]]:
    """When the job was started and polled, and by which replica."""
    started = [(it.time, it.replica) for it in evidence.work_of_job[job.token]]
    return sorted(started + [(it.time, it.replica) for it in evidence.polls_of_job[job.token]])

"""No task or caller is left hanging, and nothing fails without a fault to cause it."""

from collections.abc import Iterator
from dataclasses import dataclass

from faults.check.evidence import AFTERMATH, Evidence, describe
from faults.check.jobs import resumptions
from faults.check.story import Story
from faults.records import INCONCLUSIVE, RUNNING, TERMINAL, Call, Fault, Job, Operation

# Seconds without a fault in which a replica must pass on what the store has.
_HANG = 20
# Work that a drain has ample time for.
_SHORT_MILLIS = 1500

# The faults after which a task has to be taken over.
_DEATHS = ("kill", "power cut", "long pause")

# What a call may be told because another came first.
_LOST_RACE: dict[Operation, str] = {
    "send": "UNSUPPORTED_OPERATION",
    "submit": "UNSUPPORTED_OPERATION",
    "stream": "UNSUPPORTED_OPERATION",
    "subscribe": "UNSUPPORTED_OPERATION",
    "grant": "UNSUPPORTED_OPERATION",
    "deny": "UNSUPPORTED_OPERATION",
    "cancel": "TASK_NOT_CANCELABLE",
}


@dataclass(frozen=True)
class Takeover:
    """`is_clear` says that the store, and another replica, had no fault meanwhile."""

    task: str
    fault: Fault
    seconds: float
    is_clear: bool


def check_stuck(evidence: Evidence) -> Iterator[str]:
    for task, story in evidence.stories.items():
        if story.view.status.state not in TERMINAL:
            yield f"task {task} is still {story.view.status}"
    for call in evidence.calls:
        if call.outcome != "timeout":
            continue
        due = _answer_was_due(evidence, call)
        if due is not None and evidence.calm(due, call.end, call.replica) > _HANG:
            yield f"{describe(call)} on {call.task or call.job} heard nothing from {due:.3f} on"


def _answer_was_due(evidence: Evidence, call: Call) -> float | None:
    if call.operation not in ("send", "stream", "subscribe", "tool", "cancel"):
        return call.start
    story = next(iter(evidence.stories_of_job[call.job]), evidence.stories.get(call.task))
    if not story:
        return call.start
    heard = call.sightings[-1].time if call.sightings else call.start
    ends = [it.time for it in story.statuses() if it.state not in RUNNING]
    return max(heard, ends[-1]) if ends else None


def check_failures(evidence: Evidence) -> Iterator[str]:
    for task, story in evidence.stories.items():
        job, status = evidence.job_of(task), story.view.status
        if (
            job
            and story.steps
            and status.state == "failed"
            and not _has_cause(evidence, story, job)
        ):
            yield f"task {task} failed, with no fault to cause it: {status}"
    for call in evidence.calls:
        # A missing task is for the rules on keeping and on callers.
        allowed = {"ok", "TASK_NOT_FOUND"} if call.task else {"ok"}
        if call.task and call.after is None:
            allowed.add(_LOST_RACE.get(call.operation, "ok"))
        if call.outcome not in allowed | INCONCLUSIVE and not evidence.is_beyond_scopes(call):
            yield f"{describe(call)} on {call.task or call.job} got {call.outcome}: {call.detail}"
    for trouble in evidence.troubles:
        if trouble.since is None or not any(
            map(_hits_store, evidence.faults_during(trouble.since, trouble.time, trouble.replica))
        ):
            yield f"replica {trouble.replica}, at {trouble.time:.3f}: {trouble.what}"


def _has_cause(evidence: Evidence, story: Story, job: Job) -> bool:
    if evidence.was_turned_away(story) or evidence.has_true_end(story, job):
        return True
    began = max((it.time for it in story.statuses() if it.state == "working"), default=job.time)
    work = evidence.work_of_job[job.token]
    replica = work[-1].replica if work else None
    faults = evidence.faults_during(began - AFTERMATH, story.view.status.time, replica)
    is_short = job.request_millis <= _SHORT_MILLIS
    harmless = {"short pause"} | ({"rolling restart"} if is_short else set())
    return any(fault.kind not in harmless for fault in faults)


def _hits_store(fault: Fault) -> bool:
    return fault.kind not in (*_DEATHS, "short pause", "rolling restart")


def check_takeover(evidence: Evidence, limit: float) -> Iterator[str]:
    clear = [it for it in takeovers(evidence) if it.is_clear]
    if not clear:
        yield "there was none to time"
    for it in clear:
        if it.seconds > limit:
            yield f"task {it.task} was handled {it.seconds:.1f} s after {it.fault}"


def takeovers(evidence: Evidence) -> Iterator[Takeover]:
    """For each request that the back end was still working on when its replica was killed or paused
    beyond its lease: the time until its task ran again, or ended. For each job that the replica was
    following: the time until it was polled again."""
    for it in resumptions(evidence):
        if it.fault.kind in _DEATHS:
            is_clear = _is_clear(evidence, it.fault, it.time)
            yield Takeover(it.task, it.fault, it.time - it.fault.start, is_clear)
    for token, work in evidence.work_of_job.items():
        job, stories = evidence.jobs.get(token), evidence.stories_of_job[token]
        if not job or not stories or stories[0].view.status.state not in TERMINAL:
            continue
        if evidence.false_starts(job):
            continue
        handled = [it.time for it in work[1:]] + [stories[0].view.status.time]
        for request, end in zip(work, handled, strict=False):
            busy_until = min(end, request.time + job.request_millis / 1000)
            deaths = [
                fault
                for fault in evidence.faults_during(request.time, busy_until, request.replica)
                if fault.kind in _DEATHS and request.time < fault.start < busy_until
            ]
            if deaths:
                death = min(deaths, key=lambda it: it.start)
                is_clear = _is_clear(evidence, death, end)
                yield Takeover(stories[0].task, death, end - death.start, is_clear)


def _is_clear(evidence: Evidence, death: Fault, end: float) -> bool:
    faults = [it for it in evidence.faults_during(death.start, end) if it is not death]
    hit = {fault.replica for fault in faults}
    # A lone server is its own heir.
    heirs = [it for it in range(evidence.run.replicas) if it != death.replica] or [0]
    return None not in hit and not hit.issuperset(heirs)

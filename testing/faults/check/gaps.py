"""What an asynchronous failover loses is on record as a gap, and it loses nothing else.

The other rules judge the history without the jobs that were under way during such a failover.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from faults.check.evidence import AFTERMATH, Evidence
from faults.records import (
    Answered,
    Call,
    Cancellation,
    Delivery,
    Fault,
    Final,
    Hook,
    Job,
    Listing,
    Poll,
    Record,
    Trail,
    TurnedAway,
    View,
    Work,
)

# A webhook's cursor is stored a little after its post.
_LEAD = 1


def check(evidence: Evidence) -> Iterator[str]:
    if evidence.trail is None:
        return
    failovers, lost = lossy_failovers(evidence), lost_tasks(evidence)
    if evidence.trail.gaps and not failovers:
        yield f"the trail has {evidence.trail.gaps} gaps, though no failover could lose anything"
    if lost and failovers and not evidence.trail.gaps:
        yield f"{len(lost)} tasks are gone, such as {min(lost)}, and the trail has no gap"


def lossy_failovers(evidence: Evidence) -> list[Fault]:
    is_lossy = evidence.run.replication == "async"
    return [fault for fault in evidence.faults if is_lossy and fault.kind == "failover"]


def lost_tasks(evidence: Evidence) -> set[str]:
    return {sighting.task for _, sighting in evidence.sightings()} - evidence.stories.keys()


def without_exposed_jobs(evidence: Evidence) -> Evidence:
    failovers = lossy_failovers(evidence)
    if not failovers:
        return evidence
    job_of_task = _jobs_of_tasks(evidence)
    jobs = {
        job
        for job, times in _times_of_changes(evidence, job_of_task).items()
        for fault in failovers
        if min(times) <= fault.end + AFTERMATH and fault.start - _LEAD <= max(times)
    }
    tasks = {task for task, job in job_of_task.items() if job in jobs}
    # A task may be lost before any caller has learned its id. Only the trail then knows of it.
    changes = evidence.trail.changes if evidence.trail else ()
    tasks |= {it.task for it in changes if it.outcome == "lost" and it.task not in job_of_task}
    kept = (_without(record, jobs, tasks) for record in evidence.records)
    return Evidence([record for record in kept if record])


def _jobs_of_tasks(evidence: Evidence) -> dict[str, str]:
    """It knows the lost tasks as well."""
    jobs = {task: story.view.job for task, story in evidence.stories.items()}
    for _, sighting in evidence.sightings():
        if isinstance(sighting.shown, View) and sighting.shown.job:
            jobs.setdefault(sighting.task, sighting.shown.job)
    for call in evidence.calls:
        for task in [call.accepted, *(it.task for it in call.sightings)] if call.job else ():
            jobs.setdefault(task, call.job)
    jobs.pop("", None)
    return jobs


def _times_of_changes(evidence: Evidence, job_of_task: dict[str, str]) -> dict[str, list[float]]:
    """For each job, the moments at which something of it may have been written."""
    times: dict[str, list[float]] = defaultdict(list)
    for token, job in evidence.jobs.items():
        times[token] += [job.time, *(work.time for work in evidence.work_of_job[token])]
    for task, story in evidence.stories.items():
        times[job_of_task[task]].append(story.view.status.time)
    for call in evidence.calls:
        if call.operation not in ("get", "list", "subscribe"):
            times[call.job or job_of_task.get(call.task, "")] += [call.start, call.end]
    for delivery in evidence.deliveries:
        times[job_of_task.get(delivery.sighting.task, "")].append(delivery.sighting.time)
    times.pop("", None)
    return times


def _without(record: Record, jobs: set[str], tasks: set[str]) -> Record | None:
    match record:
        case Job():
            return None if record.token in jobs else record
        case Work() | Answered() | TurnedAway() | Poll() | Cancellation() | Hook():
            return None if record.job in jobs else record
        case Delivery():
            return None if record.sighting.task in tasks else record
        case Final():
            return None if record.task in tasks else record
        case Call() if record.operation == "list":
            # Its total counts tasks that were then lost, so it has no bounds that can be known.
            seen = [sighting for sighting in record.sightings if sighting.task not in tasks]
            return replace(record, sightings=seen, total=None)
        case Call():
            return None if record.job in jobs or record.task in tasks else record
        case Listing():
            rest = tuple(task for task in record.tasks if task not in tasks)
            fewer = len(record.tasks) - len(rest)
            return replace(record, tasks=rest, totals=tuple(it - fewer for it in record.totals))
        case Trail():
            return replace(
                record, changes=tuple(it for it in record.changes if it.task not in tasks)
            )
        case _:
            return record

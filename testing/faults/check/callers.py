"""No task is seen or touched by another caller."""

from collections.abc import Iterator

from faults.check.evidence import Evidence, describe
from faults.records import INCONCLUSIVE


def check(evidence: Evidence) -> Iterator[str]:
    for call in evidence.calls:
        is_anothers = evidence.is_trespass(call) and not evidence.is_beyond_scopes(call)
        if is_anothers and call.outcome not in INCONCLUSIVE | {"TASK_NOT_FOUND"}:
            yield f"{describe(call)} on another's task {call.task} got {call.outcome}"
        for task in {sighting.task for sighting in call.sightings}:
            if (job := evidence.job_of(task)) and job.caller != call.caller:
                yield f"{describe(call)} was shown task {task}, of {job.caller}"
    for listing in evidence.listings:
        for task in listing.tasks:
            if (job := evidence.job_of(task)) and job.caller != listing.caller:
                yield f"{listing.caller}'s list has task {task}, of {job.caller}"
    for task, story in evidence.stories.items():
        if "trespass" in story.view.messages:
            yield f"task {task} took a message from a key that may not reach it"
    for delivery in evidence.deliveries:
        if delivery.hook == "trespass":
            yield f"another caller's webhook was told of task {delivery.sighting.task}"
    for token, job in evidence.jobs.items():
        names = {it.caller for it in evidence.work_of_job[token]}
        names |= {it.caller for it in evidence.polls_of_job[token]}
        names |= {it.caller for it in evidence.cancellations_of_job[token]}
        for name in names - {job.caller}:
            yield f"{token}, of {job.caller}, reached the back end as {name}'s"

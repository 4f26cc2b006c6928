"""A task is out of its own caller's reach, for a key that lacks the scope of its skill."""

from collections.abc import Iterator

from faults.check.evidence import Evidence, describe
from faults.records import INCONCLUSIVE


def check(evidence: Evidence) -> Iterator[str]:
    for call in evidence.calls:
        refusal = "TASK_NOT_FOUND" if call.task else "PERMISSION_DENIED"
        if evidence.is_beyond_scopes(call) and call.outcome not in INCONCLUSIVE | {refusal}:
            yield f"{describe(call)} on {call.task or call.job} got {call.outcome}"
        for task in {sighting.task for sighting in call.sightings} if call.is_narrow else ():
            if (job := evidence.job_of(task)) and job.needs_scope:
                yield f"{describe(call)} was shown task {task}, of the skill {job.skill}"
    for listing in evidence.listings:
        for task in listing.tasks if listing.is_narrow else ():
            if (job := evidence.job_of(task)) and job.needs_scope:
                yield f"{listing.caller}'s narrow list has task {task}, of the skill {job.skill}"

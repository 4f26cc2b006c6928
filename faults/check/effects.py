"""No effect twice, none without a stored task or its approval, and no result without its work."""

from collections.abc import Iterator

from faults.check.evidence import Evidence
from faults.check.story import Story
from faults.records import Job, Work

# The first run, and three more.
_MOST_READS = 4


def check(evidence: Evidence) -> Iterator[str]:
    grants = {call.task for call in evidence.calls if call.operation == "grant"}
    for token in evidence.work_of_job.keys() - evidence.jobs.keys():
        yield f"the back end worked on {token}, which nobody asked for"
    for token, job in evidence.jobs.items():
        stories, work = evidence.stories_of_job[token], evidence.work_of_job[token]
        tasks = [story.task for story in stories]
        if len(tasks) > 1:
            yield f"{token} made several tasks: {tasks}"
        if len(work) > (1 if job.skill == "book" else _MOST_READS) + evidence.false_starts(job):
            yield f"{token} ({job.skill}, {tasks}) ran {len(work)} times: {work}"
        if work and job.skill == "book" and not tasks:
            yield f"{token} took effect, and has no task: {work}"
        if work and job.gated and tasks and grants.isdisjoint(tasks):
            yield f"{token} ({tasks}) took effect without a grant"
        for story in stories:
            yield from _check_outcome(job, story, work)
    for call in evidence.calls:
        for task in {sighting.task for sighting in call.sightings} if call.job else ():
            if (other := evidence.job_of(task)) and other.token != call.job:
                yield f"a message of {call.job} was answered with task {task}, of {other.token}"


def _check_outcome(job: Job, story: Story, work: list[Work]) -> Iterator[str]:
    status = story.view.status
    if status.state == "completed" and job.skill != "count":
        text = "".join(part for artifact in story.view.artifacts for part in artifact.parts)
        if not any(it.receipt in text for it in work):
            yield f"task {story.task} completed with no receipt of the back end's: {text!r}"
    if not work or job.skill != "book":
        return
    warning = {"failed": "outcome is unknown", "canceled": "may have taken effect"}
    if status.state == "rejected" or warning.get(status.state, "") not in status.text:
        yield f"task {story.task} took effect, but says only: {status}"

"""No effect twice, none without a stored task or its approval, and no result without its work."""

from collections.abc import Iterator

from faults.check.evidence import Evidence
from faults.check.story import Story
from faults.records import Job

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
        if len(work) > (1 if job.has_effects else _MOST_READS) + evidence.false_starts(job):
            yield f"{token} ({job.skill}, {tasks}) ran {len(work)} times: {work}"
        if work and job.has_effects and not tasks:
            yield f"{token} took effect, and has no task: {work}"
        if work and job.gated and tasks and grants.isdisjoint(tasks):
            yield f"{token} ({tasks}) took effect without a grant"
        for story in stories:
            yield from _check_outcome(evidence, job, story)
    for call in evidence.calls:
        for task in {sighting.task for sighting in call.sightings} if call.job else ():
            if (other := evidence.job_of(task)) and other.token != call.job:
                yield f"a message of {call.job} was answered with task {task}, of {other.token}"


def _check_outcome(evidence: Evidence, job: Job, story: Story) -> Iterator[str]:
    status = story.view.status
    if evidence.has_true_end(story, job):
        return
    if status.state == "completed" and job.skill != "count":
        yield f"task {story.task} completed with no receipt for a success: {story.output()!r}"
    if not evidence.work_of_job[job.token] or not job.has_effects:
        return
    if job.is_followed and status.state == "canceled" and "may still finish" in status.text:
        return
    warning = {"failed": "outcome is unknown", "canceled": "may have taken effect"}
    if status.state == "rejected" or warning.get(status.state, "") not in status.text:
        yield f"task {story.task} took effect, but says only: {status}"

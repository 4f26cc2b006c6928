"""One terminal state, and the same order for everyone with no gaps."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from faults.check.evidence import Evidence, describe
from faults.check.story import Story
from faults.records import RUNNING, TERMINAL, Call, Job, Status, View


def check_terminal(evidence: Evidence) -> Iterator[str]:
    ends: dict[str, set[Status]] = defaultdict(set)
    for _, sighting in evidence.sightings():
        if sighting.status and sighting.is_end:
            ends[sighting.task].add(sighting.status)
    for task, story in evidence.stories.items():
        ends[task] |= {it for it in [*story.statuses(), story.view.status] if it.state in TERMINAL}
        if any(step.status.state in TERMINAL for step in story.steps[:-1]):
            yield f"task {task} has events after its end"
    for task, statuses in ends.items():
        if len(statuses) > 1:
            yield f"task {task} ended more than once: {sorted(statuses, key=lambda it: it.time)}"


def check(evidence: Evidence) -> Iterator[str]:
    for story in evidence.stories.values():
        if story.view.status.state in TERMINAL:
            yield from _check_log(story, evidence.job_of(story.task))
    for call in evidence.calls:
        if not call.sightings or call.operation not in ("send", "stream", "subscribe"):
            continue
        last = call.sightings[-1].status
        if call.outcome == "ok" and (last is None or last.state in RUNNING):
            yield f"task {call.sightings[0].task}: {describe(call)} ended well in mid-turn"
        followed = evidence.stories.get(call.sightings[0].task)
        if followed and followed.steps and call.operation != "send":
            yield from _check_stream(call, followed)


def _check_log(story: Story, job: Job | None) -> Iterator[str]:
    numbers = [step.number for step in story.steps]
    if numbers[:1] != [1] or any(earlier >= later for earlier, later in pairwise(numbers)):
        yield f"task {story.task} has its events numbered {numbers}"
        return
    view, last = story.view, story.steps[-1]
    if (last.status, last.artifacts) != (view.status, view.artifacts):
        yield f"task {story.task} is not the sum of its events: {view}"
    if job and job.skill == "count":
        yield from _check_output(story, job)


def _check_output(story: Story, job: Job) -> Iterator[str]:
    """The command's lines, which come from outside Duta, show a gap that all readers share."""
    text = story.output()
    lines = [line.split()[1:] for line in text.splitlines() if line.startswith(job.token + " ")]
    count = job.lines if story.view.status.state == "completed" else len(lines)
    process = lines[0][0] if lines else ""
    if lines != [[process, str(number + 1)] for number in range(count)]:
        yield f"task {story.task} does not have the lines of one run, in order: {text!r}"


def _check_stream(call: Call, story: Story) -> Iterator[str]:
    first, *rest = call.sightings
    about = f"task {story.task}: {describe(call)}"
    if not isinstance(first.shown, View) or call.after not in (None, first.number):
        yield f"{about}, after event {call.after}, began with {first}"
        return
    later = [story.places(sighting) for sighting in rest]
    if not any(
        all(start + offset in places for offset, places in enumerate(later, 1))
        for start in story.places(first)
    ):
        seen = [sighting.number for sighting in call.sightings]
        numbers = [step.number for step in story.steps]
        yield f"{about} saw events {seen}, which is no stretch of {numbers}"

"""Acknowledged means kept: all that anyone was shown or told is in the task at the end."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from faults.check.evidence import Evidence, describe
from faults.check.story import Story
from faults.records import Call, Result

_GRANTED = {("auth_required", "submitted"), ("auth_required", "working")}


def check(evidence: Evidence) -> Iterator[str]:
    # For each task, when somebody knew that it had come at least so far.
    reached: dict[str, list[tuple[float, int]]] = defaultdict(list)
    for who, sighting in evidence.sightings():
        story = evidence.stories.get(sighting.task)
        if story is None:
            yield f"task {sighting.task} is gone, though {who} was shown it"
        elif not story.steps:
            continue
        elif isinstance(sighting.shown, Result):
            if not _is_result_of(story, sighting.shown):
                yield f"task {story.task} does not have the result of {who}: {sighting.shown}"
        elif places := story.places(sighting):
            reached[story.task].append((sighting.time, places[0]))
        else:
            yield f"task {story.task} does not have what {who} was shown: {sighting}"
    for call in evidence.calls:
        if call.accepted and call.accepted not in evidence.stories:
            yield f"task {call.accepted} is gone, though {describe(call)} was told it was accepted"
        story = evidence.stories.get(call.task)
        if story and story.steps and not evidence.is_trespass(call):
            yield from _check_answer(call, story, reached[story.task])


def _is_result_of(story: Story, result: Result) -> bool:
    if story.view.status.state != "completed":
        return result.failed
    # A tool's error may also be that it gave up waiting. Its text leaves out a data part.
    return result.failed or (bool(result.text) and story.output().startswith(result.text))


def _check_answer(call: Call, story: Story, reached: list[tuple[float, int]]) -> Iterator[str]:
    about = f"task {story.task}: {describe(call)}"
    moves = set(pairwise(status.state for status in story.statuses()))
    match call.operation, call.outcome:
        case _, "TASK_NOT_FOUND":
            yield f"{about} did not find it"
        case "grant", "ok" if not moves & _GRANTED:
            yield f"{about} succeeded, but the task never went on"
        case "deny", "ok" if ("auth_required", "rejected") not in moves:
            yield f"{about} succeeded, but the task was not rejected"
        case "cancel", "ok" if story.view.status.state != "canceled":
            yield f"{about} succeeded, but the task is {story.view.status.state}"
        case "get" | "subscribe", _ if call.sightings and call.after is None:
            known = max((place for time, place in reached if time < call.start), default=0)
            if max(story.places(call.sightings[0]), default=known) < known:
                yield f"{about} went back before event {story.steps[known].number}, already shown"

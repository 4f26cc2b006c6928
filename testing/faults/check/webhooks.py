"""Each webhook gets every event that it is owed, in order, and a repeat only after a fault."""

from collections import defaultdict
from collections.abc import Iterator

from faults.check.evidence import Evidence
from faults.check.story import Story
from faults.records import Chunk, Delivery, Hook, Status

# Seconds by which a repeat may follow the end of the fault that caused it.
_REPEAT_LAG = 60
_LATE_LAG = 5


def check(evidence: Evidence) -> Iterator[str]:
    posts: dict[str, list[Delivery]] = defaultdict(list)
    for delivery in evidence.deliveries:
        posts[delivery.hook].append(delivery)
    for hook in evidence.hooks:
        for story in evidence.stories_of_job[hook.job][:1]:
            if story.steps:
                yield from _check_hook(evidence, hook, story, posts[hook.name])


def _check_hook(
    evidence: Evidence, hook: Hook, story: Story, posts: list[Delivery]
) -> Iterator[str]:
    about = f"task {story.task}: webhook {hook.name}"
    if len({(post.series, post.sighting.task) for post in posts}) > 1:
        yield f"{about} got posts of several series or tasks"
    accepted: dict[int, float] = {}
    for post in posts:
        number, time = post.sighting.number or 0, post.sighting.time
        if number in accepted:
            is_late = number < max(accepted)
            if not _may_repeat(evidence, accepted[number], time, is_late):
                yield f"{about} got event {number} again at {time:.3f}, after {list(accepted)}"
        elif post.accepted:
            accepted[number] = time
    owed = _owed(hook, story, min(accepted, default=None))
    if list(accepted) != owed:
        yield f"{about} got events {list(accepted)}, not {owed}"


def _may_repeat(evidence: Evidence, first: float, again: float, is_late: bool) -> bool:
    if not is_late:
        return bool(evidence.faults_during(max(first - _LATE_LAG, again - _REPEAT_LAG), again))
    # Only a sender that slept through its lease can be overtaken by the next.
    faults = evidence.faults_during(again - _LATE_LAG, again)
    return any(fault.kind == "long pause" for fault in faults)


def _owed(hook: Hook, story: Story, first_posted: int | None) -> list[int]:
    steps = [
        step
        for step in story.steps
        if not (hook.whole_tasks and isinstance(step.event, Chunk) and not step.event.last)
    ]
    if hook.since is None:
        return [step.number for step in steps]
    starts = [
        it.number for it in steps if isinstance(it.event, Status) and it.event.time > hook.since
    ]
    starts += [first_posted] if first_posted else []
    return [step.number for step in steps if starts and step.number >= min(starts)]

"""A message that comes again is known as such, by its caller and by the API."""

import math
from collections import defaultdict
from collections.abc import Iterator

from faults.check.evidence import Evidence, describe
from faults.records import Call


def check(evidence: Evidence) -> Iterator[str]:
    copies: dict[str, list[Call]] = defaultdict(list)
    for call in evidence.calls:
        if call.job and call.message:
            copies[call.message].append(call)
    for calls in copies.values():
        yield from _check_marks(calls)
    yield from _check_stray_marks(evidence)
    yield from _check_retries(evidence)
    yield from _check_keys(evidence)


def _check_marks(copies: list[Call]) -> Iterator[str]:
    """Of the replies that show one task, all are marked but that to the copy which it took."""
    replies = [(call, call.sightings[0]) for call in copies if call.sightings]
    unanswered = [call for call in copies if not call.sightings]
    for task in {reply.task for _, reply in replies}:
        firsts = [call for call, reply in replies if reply.task == task and not reply.is_repeat]
        if len(firsts) > 1:
            yield f"task {task} answered several copies as the first: {list(map(describe, firsts))}"
        earliest = min((call.start for call in firsts or unanswered), default=math.inf)
        for call, reply in replies:
            if reply.task == task and reply.is_repeat and reply.time < earliest:
                yield f"task {task}: {describe(call)} is marked as a repeat, and was the first copy"


def _check_stray_marks(evidence: Evidence) -> Iterator[str]:
    replies = {id(call.sightings[0]) for call in evidence.calls if call.message and call.sightings}
    for who, sighting in evidence.sightings():
        if sighting.is_repeat and id(sighting) not in replies:
            yield f"task {sighting.task} is marked as a repeat for {who}, which sent no message"


def _check_retries(evidence: Evidence) -> Iterator[str]:
    failed_at: dict[str, float] = {}
    for _, seen in evidence.sightings():
        story = evidence.stories.get(seen.task)
        if story and seen.is_end and evidence.was_turned_away(story):
            failed_at[seen.task] = min(seen.time, failed_at.get(seen.task, math.inf))
    for call in evidence.calls:
        task = call.sightings[0].task if call.message and call.sightings else ""
        if call.start > failed_at.get(task, math.inf):
            yield f"task {task} had no effect, but kept {describe(call)} from running"


def _check_keys(evidence: Evidence) -> Iterator[str]:
    owners: dict[str, str] = {}
    for token, job in evidence.jobs.items():
        if not job.has_effects:
            continue
        keys = {it.key for it in evidence.work_of_job[token]}
        keys |= {it.key for it in evidence.turned_away_of_job[token]}
        if "" in keys:
            yield f"{token} reached the back end with no Idempotency-Key"
        elif len(keys) > 1:
            yield f"{token} reached the back end under several keys: {sorted(keys)}"
        for key in keys - {""}:
            if owners.setdefault(key, token) != token:
                yield f"{token} has the Idempotency-Key of {owners[key]}"

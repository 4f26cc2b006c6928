"""Lists and `totalSize` agree with the tasks: exactly at the end, and within bounds under load."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator

from faults.check.evidence import Evidence, describe
from faults.records import Listing


def check(evidence: Evidence) -> Iterator[str]:
    for task in evidence.stories:
        if evidence.job_of(task) is None:
            yield f"task {task} is one that nobody asked for"
    for listing in evidence.listings:
        yield from _check_listing(evidence, listing)
    yield from _check_pages(evidence)


def _check_listing(evidence: Evidence, listing: Listing) -> Iterator[str]:
    about = f"{listing.caller}'s list of {listing.state or listing.context or 'all'} tasks"
    times = {
        task: story.view.status.time
        for task, story in evidence.stories.items()
        if (job := evidence.job_of(task)) and job.caller == listing.caller
        if job.admits(listing.is_narrow)
        if listing.state in ("", story.view.status.state)
        if listing.context in ("", story.view.context)
    }
    if wrong := times.keys() ^ set(listing.tasks):
        yield f"{about} is wrong about {sorted(wrong)}"
    elif [times[task] for task in listing.tasks] != sorted(times.values(), reverse=True):
        yield f"{about} is not each task once, newest first"
    if set(listing.totals) != {len(times)}:
        yield f"{about} has a totalSize of {set(listing.totals)}, for {len(times)} tasks"


def _check_pages(evidence: Evidence) -> Iterator[str]:
    first_seen: dict[str, float] = {}
    for _, sighting in evidence.sightings():
        first_seen[sighting.task] = min(sighting.time, first_seen.get(sighting.task, sighting.time))
    # By caller, and by whether the key is the narrow one.
    asked: dict[tuple[str, bool], list[float]] = defaultdict(list)
    shown: dict[tuple[str, bool], list[float]] = defaultdict(list)
    for task in evidence.stories:
        if job := evidence.job_of(task):
            for is_narrow in filter(job.admits, (False, True)):
                asked[job.caller, is_narrow].append(job.time)
                shown[job.caller, is_narrow] += [first_seen[task]] if task in first_seen else []
    for times in [*asked.values(), *shown.values()]:
        times.sort()
    for call in evidence.calls:
        if call.total is None:
            continue
        key = (call.caller, call.is_narrow)
        least = max(len(call.sightings), bisect_left(shown[key], call.start))
        most = bisect_left(asked[key], call.end)
        if not least <= call.total <= most:
            yield f"{describe(call)} has a totalSize of {call.total}, not {least} to {most}"
        if len({sighting.task for sighting in call.sightings}) < len(call.sightings):
            yield f"{describe(call)} has a task twice"

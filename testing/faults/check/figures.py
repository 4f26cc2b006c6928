"""What a run amounted to, in numbers."""

from collections import Counter
from collections.abc import Iterable, Iterator
from statistics import median

from faults.check import credentials, gaps, queue
from faults.check.evidence import Evidence
from faults.check.jobs import resumptions
from faults.check.progress import takeovers

_DISKS = {"tmpfs": "ENOSPC on a tmpfs", "rlimit": "EFBIG by RLIMIT_FSIZE"}


def of(evidence: Evidence) -> Iterator[tuple[str, str]]:
    run, calls, stories = evidence.run, evidence.calls, evidence.stories.values()
    seconds = max((it.end for it in calls), default=0) - min((it.start for it in calls), default=0)
    yield "Run", f"{run.store}, seed {run.seed}, {seconds:.0f} s"
    yield "Faults", _tally(kind for _, kind in {(it.number, it.kind) for it in evidence.faults})
    if run.disk:
        yield "Full disk", _DISKS[run.disk]
        yield "Kills", _tally(it.detail for it in evidence.faults if it.kind == "kill")
        dropped = [it.dropped for it in evidence.faults if it.dropped]
        yield "Power cuts", f"{len(dropped)} dropped unsynced writes, {sum(dropped)} in all"
    else:
        yield "Commits cut", _tally(fate for it in evidence.faults for fate in it.detail.split())
    if run.replication == "async":
        exposed = len(evidence.jobs) - len(gaps.without_exposed_jobs(evidence).jobs)
        yield "Lost in failovers", f"{len(gaps.lost_tasks(evidence))} tasks, of {exposed} under way"
        yield "Gaps on record", str(evidence.trail.gaps if evidence.trail else 0)
    yield "Tasks", _tally(story.view.status.state for story in stories)
    yield "Events", str(sum(len(story.steps) for story in stories))
    yield "Sightings", str(sum(1 for _ in evidence.sightings()))
    yield "Calls", _tally(call.outcome for call in calls)
    yield "  beyond their scopes", str(sum(map(evidence.is_beyond_scopes, calls)))
    yield "Wires", _tally(call.wire for call in calls)
    runs = [(job, len(evidence.work_of_job[job.token])) for job in evidence.jobs.values()]
    yield "Effects", str(sum(count for job, count in runs if job.has_effects))
    yield "Reads run again", str(sum(count > 1 for job, count in runs if job.skill == "quote"))
    refused = [it.view.job for it in stories if evidence.was_turned_away(it)]
    retried = sum(bool(evidence.work_of_job[token]) for token in refused)
    yield "Turned away", f"{len(refused)}, of which {retried} took effect when sent again"
    yield "Marked as repeats", str(sum(it.is_repeat for _, it in evidence.sightings()))
    polled = [story for job, story in evidence.followed() if evidence.polls_of_job[job.token]]
    yield "Jobs followed", _tally(story.view.status.state for story in polled)
    resumed = {it.task: it.job.skill for it in resumptions(evidence)}
    yield "  across a fault", _tally(resumed.values())
    yield "Jobs canceled", str(sum(map(bool, evidence.cancellations_of_job.values())))
    yield "Queued at a fault", _tally(fault.kind for fault in queue.faults_met(evidence).values())
    yield "  or at a cancel", str(len(queue.canceled_in_queue(evidence)))
    yield from _of_credentials(evidence)
    taken = [(it.hook, it.sighting.number) for it in evidence.deliveries if it.accepted]
    repeats = len(taken) - len(set(taken))
    yield "Webhook posts", f"{len(evidence.deliveries)}, of which {repeats} repeat an accepted one"
    yield "Changes on record", str(len(evidence.trail.changes) if evidence.trail else 0)
    timed = list(takeovers(evidence))
    yield "Takeover", _spread([it.seconds for it in timed if it.is_clear])
    yield "  amid other faults", _spread([it.seconds for it in timed if not it.is_clear])


def _of_credentials(evidence: Evidence) -> Iterator[tuple[str, str]]:
    of_job = evidence.credentials_of_job
    requests = [request for requests in of_job.values() for request in requests]
    yield "Credentials checked", _tally(it.line for it in requests)
    approved = (len(of_job[token]) for token, job in evidence.jobs.items() if job.gated)
    yield "  after an approval", str(sum(approved))
    resumed = {
        request
        for resumption in resumptions(evidence)
        for request in of_job[resumption.job.token]
        if request.time > resumption.fault.start
    }
    yield "  after a fault", str(len(resumed))
    used, rotated = {it.secret for it in requests}, credentials.rotated_jobs(evidence)
    yield "Secrets", f"{len(used)} used, and {len(rotated)} jobs went on with a newer one"
    yield "  hidden in tasks", str(len(credentials.redacted_tasks(evidence)))


def _tally(names: Iterable[str]) -> str:
    counts = Counter(names)
    each = ", ".join(f"{name} {count}" for name, count in counts.most_common())
    return f"{counts.total()}: {each}" if counts else "0"


def _spread(seconds: list[float]) -> str:
    if not seconds:
        return "none"
    return f"longest {max(seconds):.1f} s, median {median(seconds):.1f} s, of {len(seconds)} tasks"

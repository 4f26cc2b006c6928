"""A run proves nothing of what it did not exercise, so such a run fails."""

from collections.abc import Iterator
from typing import get_args

from faults.check.credentials import redacted_tasks, rotated_jobs
from faults.check.evidence import Evidence
from faults.check.gaps import lost_tasks
from faults.check.jobs import resumptions
from faults.check.queue import faults_met
from faults.records import TRY_LATER, Skill

_WIRES = ("JSON-RPC 1.0", "JSON-RPC 0.3", "HTTP+JSON", "gRPC", "MCP", "admin")
_OPERATIONS = ("send", "submit", "stream", "get", "list", "cancel", "subscribe", "hook", "grant")
# Faults that come with another, and do not count towards those that were asked for.
_BESIDES = ("full disk", "old primary")


def check(evidence: Evidence) -> Iterator[str]:
    run, faults = evidence.run, evidence.faults
    dealt = len({fault.number for fault in faults if fault.kind not in _BESIDES})
    if dealt < max(run.faults, 1):
        yield f"there were {dealt} faults, of {run.faults} asked for"
    yield from (f"the run had no {what}" for what, had in _needs(evidence).items() if not had)


def _needs(evidence: Evidence) -> dict[str, bool]:
    served = [call for call in evidence.calls if call.outcome == "ok"]
    unfound = [call for call in evidence.calls if call.outcome == "TASK_NOT_FOUND"]
    completed = {
        job.skill
        for task, story in evidence.stories.items()
        if story.view.status.state == "completed" and (job := evidence.job_of(task))
    }
    needs = {
        **{f"answer on {it}": any(call.wire == it for call in served) for it in _WIRES},
        **{f"answer to {it}": any(call.operation == it for call in served) for it in _OPERATIONS},
        **{f"completed {it}": it in completed for it in get_args(Skill)},
        "follow-up": any(call.job and call.task for call in served),
        "repeated message": _has_repeat(evidence),
        "message that ran after a 429": any(
            requests and evidence.work_of_job[token]
            for token, requests in evidence.turned_away_of_job.items()
        ),
        "job that was followed to its end across a fault": any(resumptions(evidence)),
        "queued task that met a fault": bool(faults_met(evidence)),
        "job that was canceled at the back end": any(evidence.cancellations_of_job.values()),
        "job that went on with a rotated secret": bool(rotated_jobs(evidence)),
        "secret that the API sent back and Duta hid": bool(redacted_tasks(evidence)),
        "resumed stream": any((call.after or 0) > 1 and call.sightings for call in evidence.calls),
        "try at another's task": any(
            evidence.is_trespass(call) and not evidence.is_beyond_scopes(call) for call in unfound
        ),
        "try at a task with too few scopes": any(map(evidence.is_beyond_scopes, unfound)),
        "answer to a narrow key": any(call.is_narrow and call.sightings for call in served),
        "webhook delivery": bool(evidence.deliveries),
        "final list": any(listing.tasks for listing in evidence.listings),
        "task that a fault cut short": any(
            "server stopped" in story.view.status.text for story in evidence.stories.values()
        ),
    }
    if evidence.run.disk:
        needs["refusal on a full disk"] = any(
            fault.kind == "full disk"
            for call in evidence.calls
            if call.outcome in TRY_LATER
            for fault in evidence.faults_during(call.start, call.end)
        )
    if evidence.run.store == "sqlite":
        needs["power cut that saw the store's writes"] = any(it.writes for it in evidence.faults)
    if evidence.run.replication == "async":
        needs["task that a failover lost"] = bool(lost_tasks(evidence))
    if ambushes := [fault for fault in evidence.faults if fault.kind == "cut at commit"]:
        needs["commit that was cut"] = any(fault.detail for fault in ambushes)
    return needs


def _has_repeat(evidence: Evidence) -> bool:
    tasks = [
        call.sightings[0].task
        for call in evidence.calls
        if call.job and not call.task and call.sightings
    ]
    return len(set(tasks)) < len(tasks)

"""The audit trail verifies, and has just what was committed."""

from collections import defaultdict
from collections.abc import Iterator

from faults.check.evidence import Evidence, describe
from faults.records import TERMINAL, Audited

_SENDS = {"SendMessage", "SendStreamingMessage"}
_OPERATIONS = {
    "grant": "GrantApproval",
    "deny": "DenyApproval",
    "cancel": "CancelTask",
    "hook": "CreateTaskPushNotificationConfig",
}


def check(evidence: Evidence) -> Iterator[str]:
    if evidence.trail is None or evidence.trail.flaw:
        yield f"the trail does not verify: {evidence.trail.flaw if evidence.trail else 'unread'}"
        return
    of_task: dict[str, list[Audited]] = defaultdict(list)
    for change in evidence.trail.changes:
        of_task[change.task].append(change)
    for task in of_task.keys() - evidence.stories.keys():
        yield f"task {task} is gone, though the trail has it"
    for task, story in evidence.stories.items():
        job, state = evidence.job_of(task), story.view.status.state
        senders = {change.caller for change in of_task[task] if change.operation in _SENDS}
        if job and senders != {f"key:{job.caller}"}:
            yield f"task {task} is {job.caller}'s, but its senders on record are {sorted(senders)}"
        ends = [change.outcome for change in of_task[task] if change.outcome in TERMINAL]
        if ends != ([state] if state in TERMINAL else []):
            yield f"task {task} is {state}, but its ends on record are {ends}"
    for call in evidence.calls:
        operation = _OPERATIONS.get(call.operation) if call.outcome == "ok" else None
        if operation and all(change.operation != operation for change in of_task[call.task]):
            yield f"task {call.task}: {describe(call)} succeeded, and has no record"

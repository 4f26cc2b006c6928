"""Each request to the API has the secret of its task's caller, and nobody is shown a secret."""

import re
from collections.abc import Iterator

from faults.check.evidence import Evidence, describe
from faults.records import SECRET_PREFIX, Final

_SECRET = re.compile(rf"{SECRET_PREFIX}\w+")
# What Duta puts in place of a secret that the API sends back.
_HIDDEN = "[hidden]"


def check(evidence: Evidence) -> Iterator[str]:
    owners = {secret.value: secret.owner for secret in evidence.secrets}
    for token, requests in evidence.credentials_of_job.items():
        job = evidence.jobs.get(token)
        for request in requests:
            about = f"{request.line} at {request.time:.3f}, from replica {request.replica},"
            owner = owners.get(request.secret)
            if job is None:
                yield f"{about} served no caller's task"
            elif owner != job.caller:
                had = f"the secret of {owner}" if owner else "no known secret"
                yield f"{about} was for {token}, of {job.caller}, and had {had}"
    for where, shown in _shown(evidence):
        for value in set(_SECRET.findall(repr(shown))) & owners.keys():
            yield f"{where} shows the secret of {owners[value]}"


def _shown(evidence: Evidence) -> Iterator[tuple[str, object]]:
    yield from evidence.sightings()
    yield from ((describe(call), call.detail) for call in evidence.calls if call.detail)
    yield from ((f"task {it.task}", it) for it in evidence.records if isinstance(it, Final))


def rotated_jobs(evidence: Evidence) -> list[str]:
    """The followed jobs that were started with one secret and went on with another."""
    return [
        job.token
        for job, _ in evidence.followed()
        if len({it.secret for it in evidence.credentials_of_job[job.token]}) > 1
    ]


def redacted_tasks(evidence: Evidence) -> list[str]:
    """The tasks in which Duta hid a secret that the API had sent back."""
    return [
        task
        for task, story in evidence.stories.items()
        if _HIDDEN in story.output() + story.view.status.text
    ]

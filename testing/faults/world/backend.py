"""The API behind Duta. It records a request on arrival: that is the effect.

`quote`, `book` and `reserve` answer when their work is done. `export` and `render` start a job and
answer at once: the first in HTTP's own terms, and the second in words that only its skill's rules
know. The API pays no heed to an `Idempotency-Key`, so a request sent twice takes effect twice.
It takes any credential, and sends it back in results and errors, where Duta has to hide it.
"""

import asyncio
import contextlib
import secrets
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from faults.history import History, now
from faults.records import (
    FOLLOWED,
    QUEUED,
    Answered,
    Cancellation,
    Credential,
    Poll,
    TurnedAway,
    Work,
)
from faults.web import Answer, Request


@dataclass(frozen=True)
class _Started:
    work: Work
    seconds: float
    fails: bool


class Backend:
    def __init__(self, history: History, hurry: asyncio.Event) -> None:
        self._history, self._hurry = history, hurry
        self._turned_away: set[str] = set()
        self._started: dict[str, _Started] = {}

    async def answer(self, request: Request) -> Answer:
        url = urlsplit(request.path)
        query = dict(parse_qsl(url.query))
        segments = url.path.split("/")[1:]
        started = self._started.get(query.get("id", segments[-1]))
        token = started.work.job if started else query.get("job", "")
        line = f"{request.method} /{segments[0]}"
        self._history.add(Credential(token, now(), _replica(request), line, _secret(request)))
        match request.method, segments:
            case "GET", ["quote" as skill]:
                return await self._start(request, skill, query)
            case "POST", ["book" | "reserve" | "export" | "render" as skill]:
                return await self._start(request, skill, query)
            case "GET", ["exports"] if query.get("id") in self._started:
                return self._export_status(request, query["id"])
            case "GET", ["files", name] if name in self._started:
                return self._export_result(request, name)
            case "GET", ["renders", name] if name in self._started:
                return self._render_status(request, name)
            case "DELETE", ["renders", name] if name in self._started:
                self._history.add(Cancellation(token, now(), _caller(request)))
                return Answer(200)
        return Answer(404)

    async def _start(self, request: Request, skill: str, query: dict[str, str]) -> Answer:
        token, seconds = query["job"], int(query["millis"]) / 1000
        receipt, key = secrets.token_hex(6), request.headers.get("idempotency-key", "")
        if "busy" in query and token not in self._turned_away:
            self._turned_away.add(token)
            self._history.add(TurnedAway(token, now(), receipt, key))
            return Answer(429, {"error": _with_secret(receipt, request)})
        work = Work(token, now(), _caller(request), _replica(request), receipt, key)
        self._history.add(work)
        if skill not in FOLLOWED:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._hurry.wait(), seconds)
            if skill == QUEUED:
                self._history.add(Answered(token, now()))
            return Answer(200, {"receipt": _with_secret(receipt, request)})
        name = secrets.token_hex(8)
        self._started[name] = _Started(work, seconds, "fails" in query)
        if skill == "export":
            return Answer(202, {}, {"location": f"/exports?id={name}", "retry-after": "0"})
        return Answer(200, {"id": name, "status": "running"})

    def _export_status(self, request: Request, name: str) -> Answer:
        job = self._started[name]
        if stage := self._poll(request, job):
            return Answer(202, {"stage": stage}, {"retry-after": "1" if job.seconds > 2 else "0"})
        if job.fails:
            receipt = _with_secret(job.work.receipt, request)
            return Answer(200, {"status": "failed", "error": receipt})
        return Answer(303, {}, {"location": f"/files/{name}"})

    def _export_result(self, request: Request, name: str) -> Answer:
        job = self._started[name]
        if self._poll(request, job) or job.fails:
            return Answer(404)
        return Answer(200, {"receipt": _with_secret(job.work.receipt, request)})

    def _render_status(self, request: Request, name: str) -> Answer:
        job = self._started[name]
        if stage := self._poll(request, job):
            return Answer(200, {"status": "running", "stage": stage})
        receipt = _with_secret(job.work.receipt, request)
        if job.fails:
            return Answer(200, {"status": "broken", "error": receipt})
        return Answer(200, {"status": "ready", "output": {"receipt": receipt}})

    def _poll(self, request: Request, job: _Started) -> str | None:
        """Records the request, and returns the job's stage unless it has ended."""
        age = now() - job.work.time
        is_over = self._hurry.is_set() or age >= job.seconds
        self._history.add(Poll(job.work.job, now(), _caller(request), _replica(request), is_over))
        if is_over:
            return None
        return _with_secret(f"part {1 + int(3 * age / job.seconds)} of 3", request)


def _caller(request: Request) -> str:
    return request.headers.get("duta-caller", "nobody").removeprefix("key:")


def _secret(request: Request) -> str:
    return request.headers.get("authorization", "").removeprefix("Bearer ")


def _with_secret(text: str, request: Request) -> str:
    return f"{text} for {_secret(request)}"


def _replica(request: Request) -> int:
    return int(request.headers["replica"])

"""The API behind Duta. It records a request on arrival: that is the effect.

`quote` and `book` answer when their work is done. `export` and `render` start a job and answer at
once: the first in HTTP's own terms, and the second in words that only its skill's rules know. The
API pays no heed to an `Idempotency-Key`, so a request that is sent twice takes effect twice.
"""

import asyncio
import contextlib
import secrets
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from faults.history import History, now
from faults.records import Cancellation, Poll, TurnedAway, Work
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
        match request.method, url.path.split("/")[1:]:
            case ("GET", ["quote" as skill]) | ("POST", ["book" | "export" | "render" as skill]):
                return await self._start(request, skill, query)
            case "GET", ["exports"] if query.get("id") in self._started:
                return self._export_status(request, query["id"])
            case "GET", ["files", name] if name in self._started:
                return self._export_result(request, name)
            case "GET", ["renders", name] if name in self._started:
                return self._render_status(request, name)
            case "DELETE", ["renders", name] if name in self._started:
                token = self._started[name].work.job
                self._history.add(Cancellation(token, now(), _caller(request)))
                return Answer(200)
        return Answer(404)

    async def _start(self, request: Request, skill: str, query: dict[str, str]) -> Answer:
        token, seconds = query["job"], int(query["millis"]) / 1000
        receipt, key = secrets.token_hex(6), request.headers.get("idempotency-key", "")
        if "busy" in query and token not in self._turned_away:
            self._turned_away.add(token)
            self._history.add(TurnedAway(token, now(), receipt, key))
            return Answer(429, {"error": receipt})
        work = Work(token, now(), _caller(request), _replica(request), receipt, key)
        self._history.add(work)
        if skill in ("quote", "book"):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._hurry.wait(), seconds)
            return Answer(200, {"receipt": receipt})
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
            return Answer(200, {"status": "failed", "error": job.work.receipt})
        return Answer(303, {}, {"location": f"/files/{name}"})

    def _export_result(self, request: Request, name: str) -> Answer:
        job = self._started[name]
        if self._poll(request, job) or job.fails:
            return Answer(404)
        return Answer(200, {"receipt": job.work.receipt})

    def _render_status(self, request: Request, name: str) -> Answer:
        job = self._started[name]
        if stage := self._poll(request, job):
            return Answer(200, {"status": "running", "stage": stage})
        if job.fails:
            return Answer(200, {"status": "broken", "error": job.work.receipt})
        return Answer(200, {"status": "ready", "output": {"receipt": job.work.receipt}})

    def _poll(self, request: Request, job: _Started) -> str | None:
        """Records the request, and returns the job's stage unless it has ended."""
        age = now() - job.work.time
        is_over = self._hurry.is_set() or age >= job.seconds
        self._history.add(Poll(job.work.job, now(), _caller(request), _replica(request), is_over))
        return None if is_over else f"part {1 + int(3 * age / job.seconds)} of 3"


def _caller(request: Request) -> str:
    return request.headers.get("duta-caller", "nobody").removeprefix("key:")


def _replica(request: Request) -> int:
    return int(request.headers["replica"])

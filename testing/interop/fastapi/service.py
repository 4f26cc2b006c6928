"""A FastAPI service with jobs, streams, pages and redirects. It prints its URL.

Nothing in it waits for a time. A test lets each job or stream go on through `/control`.
"""

import asyncio
import socket
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Annotated, Any

import uvicorn
from fastapi import FastAPI, Header, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse, StreamingResponse

Tenant = Annotated[str | None, Header(alias="X-Tenant")]
Key = Annotated[str | None, Header(alias="Idempotency-Key")]
Object = dict[str, Any]

ROWS = 25


@dataclass
class State:
    """What has happened, and what is to."""

    jobs: list[str] = field(default_factory=list)
    looks: int = 0
    percent: int = 0
    writes: list[Object] = field(default_factory=list)
    is_busy: bool = False


app = FastAPI(title="Reports")
state = State()
steps: asyncio.Queue[str] = asyncio.Queue()


@app.post("/control", include_in_schema=False)
async def control(change: Object) -> State:
    if "add" in change:
        state.jobs.append(change["add"])
    if "job" in change:
        state.jobs[change["job"]] = change["is"]
    if "step" in change:
        steps.put_nowait(change["step"])
    state.percent = change.get("percent", state.percent)
    state.is_busy = change.get("is_busy", state.is_busy)
    return state


def start_job() -> int:
    state.jobs.append("running")
    return len(state.jobs) - 1


def look_at(job: int) -> str:
    state.looks += 1
    if state.jobs[job] == "gone":
        raise HTTPException(410, "that job has been deleted")
    return state.jobs[job]


@app.post("/reports", operation_id="make_report", status_code=202)
async def make_report(request: Request, response: Response) -> Object:
    """Starts a job, whose address needs its query and repeats the request's own."""
    url = request.url.replace(path=f"/reports/{start_job()}").include_query_params(view="full")
    response.headers.update({"Location": str(url), "Retry-After": "0"})
    return {}


@app.get("/reports/{job}", operation_id="report_status")
async def report_status(job: int, view: str) -> Response:
    if look_at(job) == "done":
        return RedirectResponse(f"/reports/{job}/result", 303)
    return JSONResponse({"progress": state.percent}, 202, {"Retry-After": "0"})


@app.get("/reports/{job}/result", operation_id="report")
async def report(job: int, request: Request, tenant: Tenant = None) -> Object:
    # A result may have a status of its own.
    return {"id": job, "status": "pending", "tenant": tenant, "keys": list(request.query_params)}


@app.post("/scans", operation_id="scan", status_code=202)
async def scan(response: Response) -> None:
    """Starts a job in Azure's way, whose monitor answers 200 all along."""
    response.headers["Operation-Location"] = f"/exports/{start_job()}"


@app.post("/searches", operation_id="search", status_code=202)
async def search(response: Response) -> None:
    """Starts a job whose monitor has moved, and whose result is a list in pages."""
    response.headers.update({"Operation-Location": f"/moved/{start_job()}", "Location": "/rows"})


@app.get("/moved/{job}", include_in_schema=False)
async def moved(job: int) -> RedirectResponse:
    return RedirectResponse(f"/exports/{job}", 308)


@app.post("/mails", operation_id="mail", status_code=202)
async def mail() -> Object:
    return {"id": start_job()}


@app.post("/exports", operation_id="export")
async def export(waits: bool = False) -> Object:
    job = start_job()
    if waits:
        await steps.get()
    return {"id": job, "status": "running"}


@app.post("/imports", operation_id="import", status_code=202)
async def start_import() -> Object:
    """Names its job in the body, and has a word of its own for one that runs."""
    job = start_job()
    state.jobs[job] = "aktiv"
    return {"status": "aktiv", "status_url": f"/exports/{job}"}


@app.get("/exports/{job}", operation_id="export_status")
async def export_status(job: int) -> Response:
    status = look_at(job)
    output = '{"rows":123456789012345678901234567890}' if status == "done" else "null"
    body = f'{{"status":"{status}","percent":{state.percent},"output":{output}}}'
    return Response(body, media_type="application/json")


@app.delete("/exports/{job}", operation_id="cancel_export")
async def cancel_export(job: int) -> None:
    state.jobs[job] = "canceled"


async def stepped(start: str, end: str) -> AsyncIterator[str]:
    while (step := await steps.get()) != "end":
        if step == "cut":
            raise ConnectionAbortedError
        yield start + step + end


@app.get("/events", operation_id="events")
async def events() -> StreamingResponse:
    return StreamingResponse(stepped(": ping\r\n", "\r\n\r\n"), media_type="text/event-stream")


@app.get("/lines", operation_id="lines")
async def lines() -> StreamingResponse:
    return StreamingResponse(stepped("", ""), media_type="application/x-ndjson")


@app.get("/rows", operation_id="rows")
async def rows(request: Request, cursor: str | None = None, limit: int = 10) -> Object:
    """Pages by a link in the body, which repeats the request's query."""
    start = int(cursor or 0)
    if state.is_busy and start > 0:
        raise HTTPException(429, "slow down", {"Retry-After": "3600"})
    end = min(start + limit, ROWS)
    following = str(request.url.include_query_params(cursor=end)) if end < ROWS else None
    return {"results": list(range(start, end)), "next": following}


@app.get("/sheets", operation_id="sheets")
async def sheets(page: int | None = None, then: str = "") -> Object:
    """Pages from 0 without saying so, counts only the page, and may go wrong at the third."""
    if page == 2 and then == "stall":
        await steps.get()
    if page == 2 and then == "complain":
        return {"error": "quota exceeded"}
    items = list(range(ROWS))[(page or 0) * 10 :][:10]
    return {"items": items, "total": len(items)}


@app.get("/rainfall", operation_id="rainfall")
async def rainfall(offset: int = 0, limit: int = 2) -> Object:
    return {"values": [0, 0, 0, 0, 7][offset:][:limit], "total": 5}


@app.api_route("/repos/", methods=["GET", "POST"], include_in_schema=False)
async def repos(request: Request, tenant: Tenant = None) -> Object:
    return {
        "method": request.method,
        "tenant": tenant,
        "is_signed_in": request.headers.get("authorization") == "Bearer the-apis-token",
    }


@app.get("/repos", operation_id="repos")
@app.post("/repos", operation_id="add_repo")
async def repos_without_slash(tenant: Tenant = None) -> RedirectResponse:
    return RedirectResponse("/repos/")


@app.get("/account", operation_id="account")
async def account() -> RedirectResponse:
    return RedirectResponse("/login", 302)


@app.get("/login", include_in_schema=False)
async def login() -> HTMLResponse:
    return HTMLResponse("<!doctype html><title>Sign in</title>")


@app.get("/echo", operation_id="echo")
async def echo(request: Request) -> Object:
    return {"url": str(request.url), "headers": dict(request.headers)}


@app.post("/book", operation_id="book")
@app.post("/refund", operation_id="refund")
async def write(request: Request, order: int, key: Key = None) -> Object:
    state.writes.append({"path": request.url.path, "key": key, "is_done": not state.is_busy})
    if state.is_busy:
        raise HTTPException(429, "slow down", {"Retry-After": "1"})
    return {"did": request.url.path, "order": order}


listener = socket.create_server(("127.0.0.1", 0))
print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])

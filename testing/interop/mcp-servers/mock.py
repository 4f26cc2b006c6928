"""An MCP server with no SDK, for what the SDKs will not do: tasks, and misbehaving.

It takes `stdio` or `http`, then `new` or `old`. In its working directory it appends each message
that it gets to `seen`, lists the tools of `tools.json` too, and is down while `down` exists.
`pages.json` replaces its list with a page for each cursor, and `first` for none. While `busy`
exists, it answers calls over HTTP with 429, and while `busy-later` does, only their later rounds.
While `bad` exists, the methods that start with its text get 400. A session that it does not know
gets 404, or the status in `unknown-session`.
"""

import json
import os
import sys
import threading
import uuid
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Send = Callable[[Json | str], None]

IS_NEW = sys.argv[2] == "new"
TOOLS = [
    "count",
    "crowd",
    "cut",
    "die",
    "env",
    "flood",
    "forget",
    "hang",
    "huge",
    "junk",
    "leak",
    "noisy",
    "pid",
    "rows",
    "sample",
    "stall",
    "task",
    "twice",
]
TIMES = {
    "createdAt": "2026-01-01T00:00:00Z",
    "lastUpdatedAt": "2026-01-01T00:00:00Z",
    "ttlMs": None,
}
counts: dict[str, int] = {}
answers: Json = {}
lock = threading.Lock()


def note(record: Json) -> None:
    with lock, open("seen", "a") as seen:
        seen.write(json.dumps(record) + "\n")


def say(text: object) -> Json:
    return {"content": [{"type": "text", "text": str(text)}]}


def form(field: str) -> Json:
    schema = {"type": "object", "properties": {field: {"type": "string"}}, "required": [field]}
    params = {"message": f"Which {field}?", "requestedSchema": schema}
    return {"method": "elicitation/create", "params": params}


def call(params: Json, session: str, send: Send) -> Json | None:
    match params["name"]:
        case "crowd":
            return {**say("many"), "_meta": {"zeros": [0] * 1_000_001}}
        case "cut":
            return {**say("cut \ud83d"), "structuredContent": {"\ude00": "cut \ud83d"}}
        case "rows":
            return {**say("many"), "structuredContent": {"n": 10**30 + 1, "zeros": [0] * 1_000_001}}
        case "die":
            os._exit(3)
        case "env":
            return say(json.dumps(dict(os.environ)))
        case "flood":
            while True:
                progress = {"progressToken": params["_meta"]["progressToken"], "progress": 1}
                send({"method": "notifications/progress", "params": progress})
        case "hang":
            threading.Event().wait()
        case "huge":
            return say("x" * 2_000_000)
        case "junk":
            send("<html>")
            return None
        case "leak":
            raise ValueError(f"{os.environ['TOKEN']} is refused")
        case "noisy":
            send("a stray print")
        case "pid":
            return say(os.getpid())
        case "sample":
            return {
                "resultType": "input_required",
                "inputRequests": {"r": {"method": "roots/list"}},
            }
        case "stall":
            return {"resultType": "input_required", "requestState": "later"}
        case "task" | "forget":
            task = f"{params['name']}-{uuid.uuid4()}"
            return {"resultType": "task", "taskId": task, "status": "working", **TIMES}
        case "twice" if "inputResponses" in params:
            return say(json.dumps([params["requestState"], params["inputResponses"]]))
        case "twice":
            asked = {"a": form("city"), "b": form("street")}
            return {"resultType": "input_required", "inputRequests": asked, "requestState": "kept"}
    counts[session] = counts.get(session, 0) + 1
    return say(counts[session])


def poll(task_id: str) -> Json:
    if task_id.startswith("forget"):
        raise ValueError("no such task")
    counts[task_id] = polls = counts.get(task_id, 0) + 1
    task = {"taskId": task_id, "pollIntervalMs": 50, **TIMES}
    if polls == 1:
        return {**task, "status": "working", "statusMessage": "packing"}
    # An answer takes one poll to show, as it may on a server with replicas.
    if task_id not in answers or answers[task_id].pop("is_fresh", False):
        return {**task, "status": "input_required", "inputRequests": {"a": form("city")}}
    return {**task, "status": "completed", "result": say(answers[task_id]["a"]["content"]["city"])}


def result(method: str, params: Json, session: str, send: Send) -> Json | None:
    about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "Mock", "version": "1"}}
    cached = {"ttlMs": 1, "cacheScope": "public"}
    match method:
        case "server/discover" if IS_NEW:
            return {**about, **cached, "supportedVersions": ["2026-07-28"]}
        case "initialize" if not IS_NEW:
            return {**about, "protocolVersion": "2025-06-18"}
        case "tools/list" if Path("pages.json").exists():
            page = json.loads(Path("pages.json").read_text()).get(params.get("cursor", "first"))
            if page is not None:
                return {**cached, **page}
        case "tools/list" if "cursor" not in params:
            tools = [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]
            return {**cached, "tools": tools, "nextCursor": "more"}
        case "tools/list":
            more = Path("tools.json")
            return {**cached, "tools": json.loads(more.read_text()) if more.exists() else []}
        case "tools/call":
            return call(params, session, send)
        case "tasks/get":
            return poll(params["taskId"])
        case "tasks/update":
            answers[params["taskId"]] = {**params["inputResponses"], "is_fresh": True}
            return {}
        case "tasks/cancel":
            return {}
    raise ValueError("unknown method")


def answer(message: Json, session: str, write: Callable[[str], None]) -> None:
    def send(it: Json | str) -> None:
        write(it if isinstance(it, str) else json.dumps({"jsonrpc": "2.0", **it}))

    try:
        found = result(message["method"], message.get("params", {}), session, send)
        if found is not None:
            kind = {"resultType": "complete"} if IS_NEW else {}
            send({"id": message["id"], "result": kind | found})
    except ValueError as error:
        send({"id": message["id"], "error": {"code": -32602, "message": str(error)}})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        text = self.rfile.read(int(self.headers["content-length"])).decode()
        message = json.loads(text)
        note({**message, "text": text, "headers": dict(self.headers)})
        session = self.headers.get("mcp-session-id") or str(uuid.uuid4())
        if Path("down").exists():
            return self.send_error(503)
        if Path("bad").exists() and message["method"].startswith(Path("bad").read_text()):
            return self.send_error(400)
        if message["method"] == "tools/call":
            is_later = "requestState" in message["params"]
            if Path("busy").exists() or (is_later and Path("busy-later").exists()):
                return self.send_error(429)
        if not IS_NEW and message["method"] == "initialize":
            counts[session] = 0
        elif not IS_NEW and message.get("params", {}).get("name") == "forget":
            del counts[session]
        if not IS_NEW and session not in counts:
            status = Path("unknown-session")
            return self.send_error(int(status.read_text()) if status.exists() else 404)
        self.send_response(200 if "id" in message else 202)
        self.send_header("content-type", "text/event-stream")
        self.send_header("set-cookie", f"session={session}")
        if not IS_NEW:
            self.send_header("mcp-session-id", session)
        self.end_headers()
        if "id" in message:
            answer(message, "" if IS_NEW else session, self.write_event)

    def do_DELETE(self) -> None:
        note({"method": "DELETE"})
        self.send_response(204)
        self.end_headers()

    def write_event(self, data: str) -> None:
        self.wfile.write(f"data: {data}\n\n".encode())


def write_line(line: str) -> None:
    with lock:
        print(line, flush=True)


if sys.argv[1] == "http":
    listener = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{listener.server_port}/mcp", flush=True)
    listener.serve_forever()
if Path("down").exists():
    sys.exit("the disk is on fire")
note({"method": "START", "pid": os.getpid()})
for line in sys.stdin:
    received = json.loads(line)
    note({**received, "text": line})
    if "id" in received:
        threading.Thread(target=answer, args=(received, "", write_line), daemon=True).start()
os._exit(0)

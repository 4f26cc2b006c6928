"""Gives a Duta binary ordinary work, so that the compiler learns which of its code runs most.

The API and the calls are unlike the benchmark's. It takes the path of the binary.
"""

import base64
import json
import os
import random
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

KEY = "training-" * 4
CALLERS = 24
CALLS_EACH = 600

Json = dict[str, Any]


def _book(number: int) -> Json:
    return {
        "isbn": f"978-{number:010}",
        "title": f'Volume {number}: "Hujan di Bulan Juni", 雨',
        "authors": [{"name": "Anonymous", "born": 1900 + number % 99}],
        "price": number % 9000 / 100,
        "supplier": {"cost": number % 50, "url": "https://example.com/books"},
        "sequel": None,
    }


def _pages() -> list[bytes]:
    pages = []
    for rows in (3, 10, 25, 25, 60, 100, 400):
        page = {"data": [_book(row * 7919) for row in range(rows)], "has_more": rows > 20}
        pages += [json.dumps(page, separators=(",", ":")), json.dumps(page, indent=2)]
    return [page.encode() for page in pages]


class Library(BaseHTTPRequestHandler):
    """The API, which receives webhooks too."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1
    pages = _pages()

    def do_GET(self) -> None:
        is_list = "?" in self.path
        self._answer(random.choice(self.pages) if is_list else json.dumps(_book(7)).encode())

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self._answer(b'{"id":1,"ok":true}')

    def _answer(self, body: bytes) -> None:
        self.send_response_only(200)
        self.send_header("content-type", "application/json; charset=utf-8")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def _document(api: str) -> Json:
    text, number = {"type": "string"}, {"type": "integer"}
    isbn = [{"name": "isbn", "in": "path", "required": True, "schema": text}]
    paging = [{"name": name, "in": "query", "schema": number} for name in ("offset", "per_page")]

    def body(media_type: str, **fields: Json) -> Json:
        return {"content": {media_type: {"schema": {"type": "object", "properties": fields}}}}

    loan = body("application/json", isbn=text, days=number)
    cover = body("multipart/form-data", image={"type": "string", "format": "binary"})
    paths = {
        "/books": {"get": {"operationId": "books", "parameters": paging}},
        "/stock": {"get": {"operationId": "stock", "parameters": paging}},
        "/books/{isbn}": {"get": {"operationId": "book", "parameters": isbn}},
        "/loans": {"post": {"operationId": "lend", "requestBody": loan}},
        "/covers": {"post": {"operationId": "cover", "requestBody": cover}},
    }
    info = {"title": "Library", "version": "1"}
    return {"openapi": "3.1.0", "info": info, "servers": [{"url": api}], "paths": paths}


@contextmanager
def _duta(binary: Path, api: str, cores: set[int]) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "api.json").write_text(json.dumps(_document(f"http://{api}")))
        Path(directory, "duta.toml").write_text(f"""
            root = "echo"
            egress.allow = ["{api}"]
            auth.api_keys = [{{ caller = "reader", key = "{KEY}" }}]
            agents.echo.sources = [{{ echo = true }}]
            agents.library.sources = [{{ openapi = "api.json", allow_writes = true }}]
            agents.library.skills.stock.hide = ["supplier.cost"]
        """)
        # With one core Duta starts another runtime. A child takes this thread's cores.
        own = os.sched_getaffinity(0)
        os.sched_setaffinity(0, cores)
        command = [str(binary), "serve", "--listen", "127.0.0.1:0"]
        with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, text=True) as server:
            os.sched_setaffinity(0, own)
            try:
                assert server.stdout
                yield server.stdout.readline().split("http://")[1].split("/")[0].strip()
            finally:
                # It writes its counts as it exits.
                server.terminate()


class Caller:
    """One caller's connections, and the calls that it makes on them."""

    def __init__(self, address: str, api: str) -> None:
        self._address, self._api = address, api
        self._http = HTTPConnection(address)
        self._grpc = socket.create_connection((self._http.host, self._http.port))
        self._grpc.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + _frame(4, 0, 0, b""))
        self._frames, self._stream = self._grpc.makefile("rb"), -1

    def close(self) -> None:
        self._http.close()
        self._frames.close()
        self._grpc.close()

    def work(self) -> None:
        weights: dict[Callable[[], object], int] = {
            lambda: self._rpc("/library", "SendMessage", _send(_call())): 30,
            lambda: self._post("/library/message:send", _send(_call())): 8,
            lambda: self._rpc("/library", "SendStreamingMessage", _send(_call())): 8,
            lambda: self._rpc("/", "SendMessage", _send({"text": "Selamat pagi"})): 15,
            lambda: self._post("/message:send", _send({"text": "Apa kabar?"})): 5,
            self._call_by_grpc: 12,
            self._call_tool: 12,
            self._call_in_0_3: 5,
            self._read_tasks: 2,
            self._upload: 1,
            self._call_with_webhook: 1,
        }
        for call in random.choices(list(weights), list(weights.values()), k=CALLS_EACH):
            call()

    def _call_tool(self) -> None:
        call = _call()["data"]
        params = {"name": call["skill"], "arguments": call["input"]}
        self._rpc("/library/mcp", "tools/call", params, b'"isError":false')

    def _call_in_0_3(self) -> None:
        message = {"messageId": str(uuid.uuid4()), "role": "user", "parts": [_call()]}
        self._rpc("/library", "message/send", {"message": message}, b'"completed"', "0.3")

    def _read_tasks(self) -> None:
        page = self._rpc("/library", "ListTasks", {"pageSize": 10}, b'"tasks"')
        for task in json.loads(page)["result"]["tasks"][:3]:
            self._rpc("/library", "GetTask", {"id": task["id"]}, b'"status"')

    def _upload(self) -> None:
        image = {"raw": base64.b64encode(random.randbytes(40_000)).decode(), "filename": "a.jpg"}
        self._rpc("/library", "SendMessage", _send({"text": "cover"}, image))

    def _call_with_webhook(self) -> None:
        webhook = {"taskPushNotificationConfig": {"url": f"http://{self._api}/events"}}
        self._rpc("/library", "SendMessage", _send(_call()) | {"configuration": webhook})

    def _rpc(
        self, path: str, method: str, params: Json, mark: bytes = b"COMPLETED", version: str = "1.0"
    ) -> bytes:
        call = {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}
        return self._post(path, call, mark, version)

    def _post(
        self, path: str, body: Json, mark: bytes = b"COMPLETED", version: str = "1.0"
    ) -> bytes:
        headers = {"content-type": "application/json", "x-api-key": KEY, "a2a-version": version}
        if path.endswith("/mcp"):
            headers["accept"] = "application/json, text/event-stream"
            headers["mcp-protocol-version"] = "2025-06-18"
        self._http.request("POST", path, json.dumps(body).encode(), headers)
        return _checked(self._http.getresponse().read(), mark)

    def _call_by_grpc(self) -> None:
        """Python has no HTTP/2, and one call at a time takes little of it."""
        headers = {
            ":method": "POST",
            ":scheme": "http",
            ":path": "/lf.a2a.v1.A2AService/SendMessage",
            ":authority": self._address,
            "content-type": "application/grpc",
            "te": "trailers",
            "x-api-key": KEY,
        }
        block = b"".join(
            b"\0" + _sized(name.encode()) + _sized(value.encode())
            for name, value in headers.items()
        )
        text = str(uuid.uuid4()).encode()
        # A request's message, with its id, the user's role and one part of text.
        request = b"\x12" + _sized(
            b"\x0a" + _sized(text) + b"\x20\x01\x2a" + _sized(b"\x0a" + _sized(text))
        )
        self._stream += 2
        data = struct.pack(">BI", 0, len(request)) + request
        window = _frame(8, 0, 0, struct.pack(">I", 1024))
        self._grpc.sendall(
            _frame(1, 4, self._stream, block) + _frame(0, 1, self._stream, data) + window
        )
        reply, has_ended = b"", False
        while not has_ended:
            head = self._frames.read(9)
            reply += self._frames.read(int.from_bytes(head[:3]))
            has_ended = head[3:5] == b"\x01\x05"
        _checked(reply, text)


def _frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    return len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + payload


def _sized(short: bytes) -> bytes:
    return bytes([len(short)]) + short


def _checked(reply: bytes, mark: bytes) -> bytes:
    if mark not in reply:
        raise RuntimeError(f"a call failed: {reply[:500]!r}")
    return reply


def _send(*parts: Json) -> Json:
    return {"message": {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": parts}}


def _call() -> Json:
    isbn = f"978-{random.randrange(10**9)}"
    calls = {
        "book": {"isbn": isbn},
        "lend": {"isbn": isbn, "days": 14},
        "books": {"offset": 0, "per_page": 25},
        "stock": {"per_page": 25},
    }
    (skill,) = random.choices(list(calls), [5, 2, 3, 1])
    return {"data": {"skill": skill, "input": calls[skill]}}


def main(binary: Path) -> None:
    ThreadingHTTPServer.request_queue_size = 256
    library = ThreadingHTTPServer(("127.0.0.1", 0), Library)
    threading.Thread(target=library.serve_forever, daemon=True).start()
    api, cores = f"127.0.0.1:{library.server_port}", os.sched_getaffinity(0)

    def call(address: str) -> None:
        with closing(Caller(address, api)) as caller:
            caller.work()

    for own_cores in (cores, {min(cores)}):
        with _duta(binary, api, own_cores) as address, ThreadPoolExecutor(CALLERS) as threads:
            # One caller alone has commits of its own, and many share theirs.
            call(address)
            list(threads.map(call, [address] * CALLERS))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())

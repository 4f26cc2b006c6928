"""What is asked of every framework: its model sees results, and learns to call from one try."""

import json
import re
import subprocess
import sys
import tempfile
import threading
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Ask = Callable[[str, str], str]
"""Has a scripted model send a text to the agent at a URL, and returns what that model is shown."""

FIRST_TRIES = [
    "Can you quote me for sending a 2 kg parcel by air?",
    "What import duty would I pay on a laptop?",
    "Hello, what can you do?",
]
LARGE_FIRST_TRIES = ["List the open issues of a repository.", "Who follows this user?"]
DOCUMENT = Path(__file__).parents[3] / "target/interop/documents/github.json"
EXAMPLE = re.compile(r"Send a message like this one:\n(.+)")


def run(framework: str, ask: Ask) -> None:
    """Checks a framework against two agents of the binary that the command line names."""
    duta, report = str(Path(sys.argv[1]).resolve()), sys.stdout
    for agent, call, first_tries in [
        (served([duta, "demo"]), "quote weight_kg=7 mode=sea", FIRST_TRIES),
        (large_agent(duta), 'duta_search query="list issues"', LARGE_FIRST_TRIES),
    ]:
        with agent as url, redirect_stdout(sys.stderr):
            expect_result(ask, url, call)
            for first_try in first_tries:
                shown = ask(url, first_try)
                example = EXAMPLE.search(shown)
                if not example:
                    sys.exit(f"After {first_try!r}, the model sees no example in:\n{shown}")
                expect_result(ask, url, example[1])
                print(f"{framework}: {first_try!r} teaches {example[1]}, which works", file=report)


def expect_result(ask: Ask, url: str, call: str) -> None:
    result, shown = result_of(url, call), ask(url, call)
    if result not in shown:
        sys.exit(f"After {call!r}, the model should see:\n{result}\nIt sees:\n{shown}")


def result_of(url: str, call: str) -> str:
    """The text of the call's artifact, asked for with no framework in between."""
    message = {"messageId": "check", "role": "ROLE_USER", "parts": [{"text": call}]}
    request = urllib.request.Request(
        f"{url}/message:send",
        json.dumps({"message": message}).encode(),
        {"A2A-Version": "1.0", "Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request, timeout=60) as response:
        reply: dict[str, Any] = json.load(response)
    if reply.get("task", {}).get("status", {}).get("state") != "TASK_STATE_COMPLETED":
        sys.exit(f"{call!r} does not work: {reply}")
    text: str = reply["task"]["artifacts"][0]["parts"][0]["text"]
    return text


class Api(BaseHTTPRequestHandler):
    """Stands in for the large API, and answers each read with its path."""

    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"path": self.path}).encode())


@contextmanager
def large_agent(duta: str) -> Iterator[str]:
    """GitHub's document, which has so many operations that its card is compact."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Api) as api:
        threading.Thread(target=api.serve_forever, daemon=True).start()
        base = f"http://127.0.0.1:{api.server_port}"
        try:
            with served([duta, "serve", "--openapi", str(DOCUMENT), "--base-url", base]) as url:
                yield url
        finally:
            api.shutdown()


@contextmanager
def served(command: list[str]) -> Iterator[str]:
    command = [*command, "--listen", "127.0.0.1:0"]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=folder) as server,
    ):
        try:
            url = re.search(r"http://\S+", server.stdout.readline() if server.stdout else "")
            if not url:
                sys.exit(f"{command} did not start.")
            yield url[0].rstrip("/")
        finally:
            server.terminate()

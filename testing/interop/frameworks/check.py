"""What is asked of every framework: its model sees results, and learns to call from one try."""

import json
import re
import subprocess
import sys
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

Ask = Callable[[str, str], str]
"""Has a scripted model send a text to the agent at a URL, and returns what that model is shown."""

FIRST_TRIES = [
    "Can you quote me for sending a 2 kg parcel by air?",
    "What import duty would I pay on a laptop?",
    "Hello, what can you do?",
]
EXAMPLE = re.compile(r"Send a message like this one:\n(.+)")


def run(framework: str, ask: Ask) -> None:
    """Checks a framework against the demo of the binary that the command line names."""
    report = sys.stdout
    with demo(sys.argv[1]) as url, redirect_stdout(sys.stderr):
        expect_result(ask, url, "quote weight_kg=7 mode=sea")
        for first_try in FIRST_TRIES:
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


@contextmanager
def demo(duta: str) -> Iterator[str]:
    command = [duta, "demo", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://\S+", server.stdout.readline() if server.stdout else "")
            if not url:
                sys.exit("The demo did not start.")
            yield url[0].rstrip("/")
        finally:
            server.terminate()

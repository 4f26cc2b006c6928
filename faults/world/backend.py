"""The API behind `quote` and `book`. It records a request on arrival: that is the effect."""

import asyncio
import contextlib
import secrets
from urllib.parse import parse_qsl, urlsplit

from faults.history import History, now
from faults.records import Work
from faults.web import Json, Request


async def answer(history: History, hurry: asyncio.Event, request: Request) -> tuple[int, Json]:
    query = dict(parse_qsl(urlsplit(request.path).query))
    caller = request.headers["duta-caller"].removeprefix("key:")
    receipt = secrets.token_hex(6)
    history.add(Work(query["job"], now(), caller, int(request.headers["replica"]), receipt))
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(hurry.wait(), int(query["millis"]) / 1000)
    return 200, {"receipt": receipt}

"""The API behind `quote` and `book`. It records a request on arrival: that is the effect."""

import asyncio
import secrets
from urllib.parse import parse_qsl, urlsplit

from faults.history import History, now
from faults.records import Work
from faults.web import Json, Request


async def answer(history: History, request: Request) -> tuple[int, Json]:
    query = dict(parse_qsl(urlsplit(request.path).query))
    caller = request.headers["duta-caller"].removeprefix("key:")
    receipt = secrets.token_hex(6)
    history.add(Work(query["job"], now(), caller, int(request.headers["replica"]), receipt))
    await asyncio.sleep(int(query["millis"]) / 1000)
    return 200, {"receipt": receipt}

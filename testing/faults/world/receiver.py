"""The receiver of every webhook. It is slow at times, and turns a few posts away."""

import asyncio
import json
from random import Random

from faults import shapes
from faults.history import History
from faults.records import Delivery
from faults.web import Answer, Request


async def answer(history: History, random: Random, request: Request) -> Answer:
    series, _, number = request.headers["idempotency-key"].rpartition("-")
    sighting = shapes.sighting(json.loads(request.body), int(number))
    accepted = random.random() > 0.03
    history.add(Delivery(request.path.removeprefix("/"), series, sighting, accepted))
    await asyncio.sleep(random.choice([0, 0, 0, 0.1]))
    return Answer(200 if accepted else 500)

"""Starts errands at a steady rate, as far as there is room for them, and keeps a queue filled."""

import asyncio
import itertools
from collections.abc import Iterator
from dataclasses import replace
from random import Random

from faults.clients.client import Client
from faults.clients.errand import Errand, Twist
from faults.history import History
from faults.records import MAX_CALLS, QUEUED, SCOPED, Skill
from faults.world.site import CALLERS, Site

# Per replica. Keeps outages from piling up so many clients that their retries swamp each restart.
_MOST_AT_ONCE = 30

# Per replica. These errands follow one another, so the queue neither empties nor grows for ever.
_QUEUERS = MAX_CALLS + 3
_TWISTS_IN_QUEUE: list[Twist] = [
    "none",
    "none",
    "repeat",
    "question",
    "approval",
    "cancel",
    "cancel",
    "tool",
]

_MIX: list[tuple[Skill, Twist]] = [
    ("quote", "none"),
    ("quote", "none"),
    ("quote", "question"),
    ("quote", "cancel"),
    ("quote", "tool"),
    ("count", "none"),
    ("count", "none"),
    ("count", "cancel"),
    ("count", "tool"),
    ("book", "none"),
    ("book", "none"),
    ("book", "repeat"),
    ("book", "repeat"),
    ("book", "question"),
    ("book", "question"),
    ("book", "approval"),
    ("book", "approval"),
    ("book", "cancel"),
    ("book", "tool"),
    ("book", "retry"),
    ("book", "retry"),
    ("export", "none"),
    ("export", "repeat"),
    ("export", "retry"),
    ("export", "question"),
    ("export", "tool"),
    ("render", "none"),
    ("render", "repeat"),
    ("render", "approval"),
    ("render", "cancel"),
    ("render", "cancel"),
    ("render", "cancel"),
]


async def apply(site: Site, history: History, seed: int, rate: float, stop: asyncio.Event) -> None:
    """Returns once `stop` is set and the last errand is done."""
    random = Random(f"load {seed}")
    tokens = (f"job{number}" for number in itertools.count())
    room = asyncio.Semaphore(_MOST_AT_ONCE * len(site.ports))
    async with asyncio.TaskGroup() as group:
        for number in range(_QUEUERS * len(site.ports)):
            caller = CALLERS[number % len(CALLERS)]
            client = Client(caller, site, history, Random(f"queue {seed} {number}"))
            group.create_task(_keep_queueing(client, tokens, stop))
        while True:
            for skill, twist in random.sample(_MIX, len(_MIX)):
                await asyncio.sleep(random.expovariate(rate))
                await room.acquire()
                if stop.is_set():
                    return
                caller, is_narrow = random.choice(CALLERS), random.random() < 0.4
                client = Client(caller, site, history, Random(random.random()))
                client = replace(client, is_narrow=is_narrow and skill not in SCOPED)
                errand = group.create_task(Errand(client, tokens, skill, twist).run())
                errand.add_done_callback(lambda _: room.release())


async def _keep_queueing(client: Client, tokens: Iterator[str], stop: asyncio.Event) -> None:
    while not stop.is_set():
        await Errand(client, tokens, QUEUED, client.random.choice(_TWISTS_IN_QUEUE)).run()

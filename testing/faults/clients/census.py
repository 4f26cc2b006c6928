"""The end of a run: waits until all is quiet, then reads every task, its log and every list."""

import asyncio
import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import replace
from random import Random

from faults import shapes
from faults.clients import json_wires
from faults.clients.client import Client
from faults.clients.order import Order, Refusal
from faults.history import History
from faults.records import (
    INCONCLUSIVE,
    RUNNING,
    TERMINAL,
    WAITING,
    Call,
    Final,
    Listing,
    View,
)
from faults.web import Json
from faults.world.site import CALLERS, CONTEXTS, Site

_READERS = 4
_WIRES = ("JSON-RPC 1.0", "HTTP+JSON")


class Census:
    def __init__(self, site: Site, history: History) -> None:
        self._site, self._history = site, history
        self._clients = {
            caller: Client(caller, site, history, Random(caller)) for caller in CALLERS
        }

    async def settle(self) -> None:
        """Waits for running tasks, and cancels those that wait for a caller who lost their id."""
        for client in self._clients.values():
            while any([(await self._list(client, 0, state)).tasks for state in RUNNING]):
                await asyncio.sleep(0.5)
            for state in WAITING:
                for task in (await self._list(client, 0, state)).tasks:
                    await client.insist(Order("cancel", {"id": task}, task))

    async def take(self) -> None:
        # A task that is missing from its list may still be there to be read.
        owners = {
            sighting.task: record.caller
            for record in self._history.records
            if isinstance(record, Call) and record.job
            for sighting in record.sightings
        }
        filters = [("", "")]
        filters += [(state, "") for state in sorted(RUNNING | WAITING | TERMINAL)]
        filters += [("", context) for context in CONTEXTS]
        replicas = itertools.cycle(range(len(self._site.ports)))
        for (state, context), (caller, is_narrow) in itertools.product(filters, self._site.keys):
            client = replace(self._clients[caller], is_narrow=is_narrow)
            listing = await self._list(client, next(replicas), state, context)
            self._history.add(listing)
            owners = dict.fromkeys(listing.tasks, caller) | owners
        unread = iter(owners.items())
        async with asyncio.TaskGroup() as group:
            for _ in range(_READERS):
                group.create_task(self._read(unread))

    async def _read(self, unread: Iterator[tuple[str, str]]) -> None:
        for task, caller in unread:
            client = self._clients[caller]
            got = await client.insist(Order("get", {"id": task}, task), _WIRES)
            if not got.sightings or not isinstance(view := got.sightings[0].shown, View):
                continue
            log = []
            # The log of a task that has not ended never ends either.
            if view.status.state in TERMINAL:
                replay = Order("subscribe", {"id": task}, task, after=1)
                log = [
                    shapes.sighting(it, number) for number, it in await self._ask(client, replay)
                ]
            self._history.add(Final(task, view, tuple(log)))

    async def _list(self, client: Client, replica: int, state: str, context: str = "") -> Listing:
        params: Json = {"pageSize": 100, "historyLength": 0, "contextId": context}
        if state:
            params["status"] = f"TASK_STATE_{state.upper()}"
        tasks, totals = [], []
        while True:
            [(_, page)] = await self._ask(client, Order("list", params), replica)
            tasks += [task["id"] for task in page["tasks"]]
            totals.append(page["totalSize"])
            if not page["nextPageToken"]:
                found = (tuple(tasks), tuple(totals))
                return Listing(client.caller, replica, *found, state, context, client.is_narrow)
            params["pageToken"] = page["nextPageToken"]

    async def _ask(
        self, client: Client, order: Order, replica: int = 0
    ) -> list[tuple[int | None, Json]]:
        """Not recorded as a call, or the load would get the credit for what the census does."""
        while True:
            replies = json_wires.jsonrpc(self._site.ports[replica], client.key, order)
            try:
                async with contextlib.aclosing(replies):
                    return [reply async for reply in replies]
            except Refusal as refusal:
                if refusal.reason not in INCONCLUSIVE:
                    raise
            await asyncio.sleep(0.2)

"""One caller's business with one task, from the first message until it has seen the end."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from faults.clients import bystanders
from faults.clients.client import A2A, V03, V1, Client
from faults.clients.order import Order
from faults.history import now
from faults.records import (
    FOLLOWED,
    INCONCLUSIVE,
    QUEUED,
    TERMINAL,
    Hook,
    Job,
    Operation,
    Sighting,
    Skill,
    View,
)
from faults.web import Json
from faults.world.site import CONTEXTS, LONG_MILLIS

Twist = Literal["none", "repeat", "retry", "question", "approval", "cancel", "tool"]

_SENDS: tuple[Operation, ...] = ("send", "submit", "stream")


class Errand:
    def __init__(self, client: Client, tokens: Iterator[str], skill: Skill, twist: Twist) -> None:
        self._client, self._tokens, self._twist = client, tokens, twist
        self._random = random = client.random
        is_followed = skill in FOLLOWED
        millis = random.choices(
            [0, random.randrange(400), random.randrange(400, 1500), LONG_MILLIS],
            [1, 2, 5, 2] if is_followed else [4, 4, 2, 1],
        )[0]
        if skill == QUEUED:
            # Long enough for a queue to form, and short enough for it to move between two kills.
            millis = random.randrange(50, 800)
        lines = random.randint(2 + millis // 2000, 12) if skill == "count" else 0
        self._job = Job(
            "",
            0,
            client.caller,
            skill,
            millis,
            lines,
            gated=twist == "approval",
            fails=is_followed and random.random() < 0.15,
            busy=twist == "retry",
        )
        self._context = random.choice(CONTEXTS) if random.random() < 0.3 else ""
        # A message that is retried has two tasks, whose posts would mix at one webhook.
        self._hooked = twist not in ("tool", "retry") and random.random() < 0.3
        # Whichever copy of a message wins, its webhook is then of a known version.
        self._wires = random.choice([V1, V1, V03]) if self._hooked else A2A
        # Only a whole call with effects is known again. Any other try is a job of its own.
        self._is_repeatable = self._job.has_effects and twist not in ("question", "tool")
        self._task = ""
        self._opened = asyncio.Event()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            self._new_job()
            if self._twist == "retry":
                await self._be_turned_away()
            is_repeated = self._twist in ("repeat", "retry")
            for _ in range(3 if is_repeated else 1):
                group.create_task(self._open())
            await self._opened.wait()
            if not self._task:
                return
            for visit in bystanders.visits(
                self._client, self._task, self._job, self._first_order()
            ):
                group.create_task(visit)
            if self._twist == "cancel":
                # Sooner for a job, so that even a short run cancels some that are being followed.
                latest = 0.5 if self._job.is_followed else self._job.millis / 800
                group.create_task(self._cancel(self._random.uniform(0, latest)))
            await self._see_through()
            if is_repeated:
                await self._open()

    async def _be_turned_away(self) -> None:
        """A try that a fault cuts short is given up for a new job, so that every run has a 429."""
        while True:
            await self._open()
            end = await self._see_through() if self._task else None
            self._task = ""
            self._opened.clear()
            if end is None or "429" in end.status.text:
                return
            self._new_job()

    def _new_job(self) -> None:
        self._job = replace(self._job, token=next(self._tokens), time=now())
        self._client.history.add(self._job)
        if self._hooked:
            self._client.history.add(Hook(self._job.token, self._job.token, self._wires == V03))

    async def _open(self) -> None:
        wires = ["MCP"] if self._twist == "tool" else self._wires
        while True:
            call = await self._client.call(self._first_order(), wires, self._learn_task)
            if call.outcome not in INCONCLUSIVE or (self._task and not self._is_repeatable):
                break
            await self._client.back_off()
            if not self._is_repeatable:
                self._new_job()
        self._opened.set()

    def _learn_task(self, sighting: Sighting) -> bool:
        self._task = sighting.task
        self._opened.set()
        return True

    def _first_order(self) -> Order:
        job = self._job
        fields: Json = {"job": job.token, "millis": job.millis}
        if job.skill == "count":
            fields = {"text": f"{job.token} {job.lines} {job.millis / job.lines / 1000:.3f}"}
        flags = {"gated": job.gated, "fails": job.fails, "busy": job.busy}
        fields |= {name: True for name, is_set in flags.items() if is_set}
        if self._twist == "question":
            del fields["millis"]
        if self._twist == "tool":
            return Order("tool", {"name": job.skill, "arguments": fields}, job=job.token)
        part = fields if job.skill == "count" else {"data": {"skill": job.skill, "input": fields}}
        message = {"messageId": job.token, "parts": [part], "metadata": {"skill_id": job.skill}}
        order = self._send(message | ({"contextId": self._context} if self._context else {}))
        if self._hooked:
            hook = {"url": self._client.site.hook_url(job.token)}
            order.params["configuration"]["taskPushNotificationConfig"] = hook
        return order

    def _send(self, message: Json) -> Order:
        operation = self._random.choice(_SENDS)
        params = {
            "message": {"role": "ROLE_USER", **message},
            "configuration": {"returnImmediately": operation == "submit"},
        }
        return Order(operation, params, message.get("taskId", ""), self._job.token)

    async def _see_through(self) -> View | None:
        pause = 0.1
        while True:
            call = await self._client.insist(Order("get", {"id": self._task}, self._task))
            view = call.sightings[0].shown if call.sightings else None
            if not isinstance(view, View):
                return None
            if view.status.state in TERMINAL:
                return view
            if view.status.state == "input_required":
                await self._race([self._answer(self._random.choice("aab")) for _ in range(3)], A2A)
            if view.status.state == "auth_required":
                verdicts: list[Operation] = ["grant", "grant", "grant", "deny"]
                orders = [Order(it, task=self._task) for it in self._random.sample(verdicts, 3)]
                await self._race(orders, ["admin"])
            await asyncio.sleep(pause)
            pause = min(pause * 2, 2)

    def _answer(self, name: str) -> Order:
        parts = [{"data": {"millis": self._job.millis}}]
        return self._send(
            {"messageId": f"{self._job.token}{name}", "taskId": self._task, "parts": parts}
        )

    async def _race(self, orders: list[Order], wires: tuple[str, ...] | list[str]) -> None:
        """Has some of the orders, and perhaps a cancel, vie for a task that waits."""
        async with asyncio.TaskGroup() as group:
            for order in orders[: self._random.randint(1, len(orders))]:
                group.create_task(self._client.call(order, wires))
            if self._random.random() < 0.2:
                group.create_task(self._cancel(0))

    async def _cancel(self, delay: float) -> None:
        await asyncio.sleep(delay)
        await self._client.insist(Order("cancel", {"id": self._task}, self._task))

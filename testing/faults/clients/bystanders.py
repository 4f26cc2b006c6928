"""What goes on around a task: subscribers, a late webhook, a list, and tries without leave."""

import math
from collections.abc import Coroutine, Iterator
from dataclasses import replace

from faults.clients.client import A2A, V03, V1, Client
from faults.clients.order import Order
from faults.records import INCONCLUSIVE, Hook, Job, Sighting, View
from faults.world.site import CALLERS


def visits(
    client: Client, task: str, job: Job, first: Order
) -> Iterator[Coroutine[None, None, object]]:
    """`first` is the call that made the task."""
    chance, narrow = client.random.random, replace(client, is_narrow=True)
    for _ in range(client.random.choice([0, 0, 0, 1, 1, 3])):
        yield _follow(client, task)
    if chance() < 0.1:
        yield client.insist(Order("subscribe", {"id": task}, task), V03)
    if chance() < 0.1:
        yield _add_hook(client, task, job.token)
    if chance() < 0.15:
        reader = client.random.choice([client, narrow])
        yield reader.insist(Order("list", {"pageSize": 5, "includeArtifacts": True}), V1)
    if chance() < 0.2:
        other = client.random.choice([caller for caller in CALLERS if caller != client.caller])
        yield _trespass(replace(client, caller=other), task)
    if job.needs_scope and chance() < 0.3:
        yield _trespass(narrow, task)
    if job.needs_scope and first.operation != "tool" and chance() < 0.1:
        yield narrow.insist(first)


async def _follow(client: Client, task: str) -> None:
    """Subscribes until the task ends. It hangs up now and then, and resumes where it was."""
    after = client.random.choice([None, 1])
    while True:
        order = Order("subscribe", {"id": task}, task, after=after)
        call = await client.call(order, V1, lambda seen: _stays(client, seen))
        if call.outcome not in INCONCLUSIVE or any(seen.is_end for seen in call.sightings):
            return
        after = call.sightings[-1].number if call.sightings else after
        if call.outcome != "left":
            await client.back_off()


def _stays(client: Client, sighting: Sighting) -> bool:
    return isinstance(sighting.shown, View) or client.random.random() > 0.15


async def _add_hook(client: Client, task: str, job: str) -> None:
    name, since = f"{job}-late", math.inf
    try:
        call = await client.insist(_hook(client, task, name), V1)
        if call.outcome == "ok":
            since = call.end
    finally:
        client.history.add(Hook(name, job, whole_tasks=False, since=since))


def _hook(client: Client, task: str, name: str) -> Order:
    return Order("hook", {"taskId": task, "id": name, "url": client.site.hook_url(name)}, task)


async def _trespass(client: Client, task: str) -> None:
    parts = [{"data": {"millis": 0}}]
    message = {"messageId": "trespass", "role": "ROLE_USER", "taskId": task, "parts": parts}
    follow_up = {"message": message, "configuration": {"returnImmediately": False}}
    tries = [
        (Order("get", {"id": task}, task), A2A),
        (Order("cancel", {"id": task}, task), A2A),
        (Order("subscribe", {"id": task}, task), A2A),
        (Order("subscribe", {"id": task}, task, after=1), V1),
        (Order("send", follow_up, task), A2A),
        (_hook(client, task, "trespass"), V1),
    ]
    await client.insist(*client.random.choice(tries))

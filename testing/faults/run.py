"""One run: sets the world up, applies load and faults together, and takes the census."""

import asyncio
import contextlib
from collections.abc import Awaitable
from functools import partial
from pathlib import Path
from random import Random

from faults import web
from faults.clients import load
from faults.clients.census import Census
from faults.history import History
from faults.records import Call, Delivery, Hook, Record, Run, View
from faults.world import receiver, trail
from faults.world.backend import Backend
from faults.world.credentials import Credentials
from faults.world.on_postgres import OnPostgres
from faults.world.on_sqlite import OnSqlite
from faults.world.replica import NotReadyError
from faults.world.site import CALLERS, SECRETS, lay_out

# Seconds that each wait at the end may take. What is unfinished then is for the checker to judge.
_SETTLING = 90
# For webhooks that may be owed nothing, and for repeats that should not come.
_LINGER = 2


async def perform(
    run: Run, duta: Path, directory: Path, history: History, rate: float, gap: float
) -> None:
    history.add(run)
    # Once the faults are over no errand starts, and long work has no more reason to be long.
    over = asyncio.Event()
    async with contextlib.AsyncExitStack() as stack:
        api_port = await stack.enter_async_context(web.serve(Backend(history, over).answer))
        receive = partial(receiver.answer, history, Random(f"receiver {run.seed}"))
        receiver_port = await stack.enter_async_context(web.serve(receive))
        site = stack.enter_context(lay_out(directory, run.replicas, api_port, receiver_port))
        credentials = Credentials(directory / SECRETS, CALLERS, history)
        world = (
            OnSqlite(run, duta, site, history)
            if run.store == "sqlite"
            else OnPostgres(run, duta, site, history, gap)
        )
        await stack.enter_async_context(world.running())
        async with asyncio.TaskGroup() as group:
            clients = group.create_task(load.apply(site, history, run.seed, rate, over))
            rotation = group.create_task(credentials.rotate())
            survives = await _survives(world)
            rotation.cancel()
            if not survives:
                # There is no census, so the checker finds every task gone.
                clients.cancel()
                return
            over.set()
            (directory / "hurry").touch()
            await _within_reason(clients)
        census = Census(site, history)
        await _within_reason(census.settle())
        await _within_reason(_webhooks_done(history.records))
        async with asyncio.timeout(_SETTLING + len(history.records) / 100):
            await census.take()
        history.add(await trail.read(duta, *world.store_flags))


async def _survives(world: OnSqlite | OnPostgres) -> bool:
    """Whether the servers are still able to start after all the faults."""
    survives = True
    try:
        await world.inflict()
    except* NotReadyError:
        survives = False
    return survives


async def _within_reason(wait: Awaitable[None]) -> None:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(wait, _SETTLING)


async def _webhooks_done(records: list[Record]) -> None:
    """Waits for the end of its task at each webhook that is known to have a task."""
    while True:
        await asyncio.sleep(_LINGER)
        if not _unfinished_hooks(records):
            return


def _unfinished_hooks(records: list[Record]) -> set[str]:
    hooks = [record for record in records if isinstance(record, Hook)]
    posts = [record for record in records if isinstance(record, Delivery)]
    ends = {
        seen.shown.job: seen.shown.status.time
        for record in records
        if isinstance(record, Call)
        for seen in record.sightings
        if isinstance(seen.shown, View) and seen.is_end
    }
    owed = {hook.name for hook in hooks if ends.get(hook.job, 0) > (hook.since or 0)}
    done = {post.hook for post in posts if post.accepted and post.sighting.is_end}
    return (owed | {post.hook for post in posts}) - done

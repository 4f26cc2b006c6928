"""Replicas on PostgreSQL, each behind a relay of its own, under faults that overlap."""

import asyncio
import contextlib
import signal
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path

from faults.history import History, now
from faults.records import Call, Fault, Record, Run, Work
from faults.world import schedule
from faults.world.database import Database
from faults.world.relay import Relay
from faults.world.replica import Replica
from faults.world.schedule import Blow
from faults.world.site import Site

_OLD_PRIMARY_SECONDS = 3


class OnPostgres:
    def __init__(self, run: Run, duta: Path, site: Site, history: History, gap: float) -> None:
        self._duta, self._site, self._history = duta, site, history
        self._blows = schedule.draw(run.seed, run.faults, run.replicas, gap)
        self._is_synchronous = run.replication == "sync"
        self._database = Database(site.config.with_name("postgres"))
        self._databases = contextlib.AsyncExitStack()
        self._replicas: list[Replica] = []
        self._relays: list[Relay] = []
        # Each process and each relay takes one fault at a time.
        self._database_lock, self._rolling_lock = asyncio.Lock(), asyncio.Lock()
        self._process_locks = [asyncio.Lock() for _ in site.ports]
        self._relay_locks = [asyncio.Lock() for _ in site.ports]

    @property
    def store_flags(self) -> list[str]:
        return ["--database", self._database.url]

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(self._databases)
            await self._databases.enter_async_context(self._database.running())
            url, port = self._database.url, self._database.port
            for index in range(len(self._site.ports)):
                self._relays.append(relay := Relay(port))
                relay_port = await stack.enter_async_context(relay.running())
                # The relay has to read what passes.
                flags = (
                    "--database",
                    url.replace(f":{port}/", f":{relay_port}/") + "?sslmode=disable",
                )
                self._replicas.append(Replica(index, self._duta, self._site, self._history, *flags))
                await stack.enter_async_context(self._replicas[index].running())
            await self._all_ready()
            yield

    async def inflict(self) -> None:
        start = now()
        async with asyncio.TaskGroup() as group:
            for number, blow in enumerate(self._blows):
                await asyncio.sleep(start + blow.at - now())
                group.create_task(self._deal(number, blow))
        await self._all_ready()

    async def _all_ready(self) -> None:
        for replica in self._replicas:
            await replica.ready()

    async def _deal(self, number: int, blow: Blow) -> None:
        match blow.kind:
            case "kill" | "short pause" | "long pause":
                await self._hit_process(number, blow)
            case "rolling restart":
                await self._roll(number)
            case "database restart" | "database crash":
                await self._hit_database(number, blow)
            case "failover":
                async with self._database_lock:
                    old_primary = await self._fail_over(number, blow)
                    await self._bring_back(number, blow.replica, old_primary)
            case _:
                await self._hit_relay(number, blow)

    async def _hit_process(self, number: int, blow: Blow) -> None:
        replica = self._replicas[blow.replica]
        async with self._process_locks[blow.replica]:
            await self._history.wait_for(
                lambda record: isinstance(record, Work) and record.replica == blow.replica, 0.5
            )
            start = now()
            if blow.kind == "kill":
                await replica.stop(signal.SIGKILL)
                await asyncio.sleep(blow.span)
                await replica.start()
            else:
                replica.signal(signal.SIGSTOP)
                await asyncio.sleep(blow.span)
                replica.signal(signal.SIGCONT)
            self._history.add(Fault(number, blow.kind, blow.replica, start, now()))

    async def _roll(self, number: int) -> None:
        async with self._rolling_lock:
            for replica in self._replicas:
                async with self._process_locks[replica.index]:
                    start = now()
                    await replica.stop(signal.SIGTERM)
                    await replica.start()
                    self._history.add(Fault(number, "rolling restart", replica.index, start, now()))
                await replica.ready()

    async def _hit_database(self, number: int, blow: Blow) -> None:
        async with self._database_lock:
            start = now()
            await self._database.stop("immediate" if blow.kind == "database crash" else "fast")
            await asyncio.sleep(blow.span)
            await self._database.start()
            self._history.add(Fault(number, blow.kind, None, start, now()))

    async def _fail_over(self, number: int, blow: Blow) -> Database:
        """Crashes the primary, promotes a standby, and returns the old primary."""
        primary, standby = (
            self._database,
            Database(self._site.config.with_name(f"standby-{number}")),
        )
        await self._databases.enter_async_context(standby.running(primary))
        if self._is_synchronous:
            await primary.replicate_synchronously(True)
        start = now()
        await primary.until_standby_has_all()
        if self._is_synchronous:
            await asyncio.sleep(blow.span)
            start = now()
            await primary.stop("immediate")
        else:
            # A standby that is stopped lags as far as one can.
            await standby.stop("fast")
            await asyncio.sleep(blow.span)
            await self._history.wait_for(_has_made_task, 30)
            await primary.stop("immediate")
            await standby.start()
        await standby.promote()
        self._database = standby
        for relay in self._relays:
            relay.lead_to(standby.port)
        self._history.add(Fault(number, "failover", None, start, now()))
        return primary

    async def _bring_back(self, number: int, index: int, old_primary: Database) -> None:
        """Leads a replica that has used the new primary to the old one, which it must refuse."""
        promoted = now()
        await old_primary.start()
        await old_primary.replicate_synchronously(False)
        async with self._process_locks[index], self._relay_locks[index]:
            if await self._history.wait_for(partial(_was_served_since, promoted, index), 20):
                start = now()
                self._relays[index].lead_to(old_primary.port)
                await asyncio.sleep(_OLD_PRIMARY_SECONDS)
                self._relays[index].lead_to(self._database.port)
                self._history.add(Fault(number, "old primary", index, start, now()))
        await old_primary.stop("immediate")

    async def _hit_relay(self, number: int, blow: Blow) -> None:
        relay, detail = self._relays[blow.replica], ""
        async with self._relay_locks[blow.replica]:
            start = now()
            if blow.kind == "cut at commit":
                fates = {"made": 0, "lost": None, "late": blow.span}
                caught = [it for it, delay in fates.items() if await relay.cut_at_commit(delay, 8)]
                detail = " ".join(caught)
            else:
                with relay.cut() if blow.kind == "cut" else relay.stalled():
                    await asyncio.sleep(blow.span)
            self._history.add(Fault(number, blow.kind, blow.replica, start, now(), detail))


def _has_made_task(record: Record) -> bool:
    return isinstance(record, Call) and bool(record.job and record.sightings) and not record.task


def _was_served_since(time: float, replica: int, record: Record) -> bool:
    if not isinstance(record, Call):
        return False
    return (record.replica, record.outcome) == (replica, "ok") and record.start > time

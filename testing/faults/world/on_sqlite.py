"""One server on SQLite, which is killed or loses power, and whose disk fills up now and then."""

import asyncio
import contextlib
import itertools
import signal
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path
from random import Random

from faults.history import History, now
from faults.records import TRY_LATER, Call, Fault, Record, Run, Work
from faults.world import disk
from faults.world.power import Power
from faults.world.replica import Replica
from faults.world.site import Site

_KILLS_PER_FULL_DISK = 50
_KILLS_PER_POWER_CUT = 3


class OnSqlite:
    def __init__(self, run: Run, duta: Path, site: Site, history: History) -> None:
        self._run, self._site, self._history = run, site, history
        self._server = Replica(0, duta, site, history)
        self._power = Power(site.data, site.config.parent)
        self._server.environment |= self._power.environment
        self.store_flags = ["--data-dir", str(site.data)]
        self._random = Random(f"faults {run.seed}")
        self._numbers = itertools.count()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            if self._run.disk == "tmpfs":
                stack.enter_context(disk.tmpfs(self._site.data, 64 + self._run.faults // 8))
            await stack.enter_async_context(self._server.running())
            await self._server.ready()
            yield

    async def inflict(self) -> None:
        for count in range(self._run.faults):
            if count % _KILLS_PER_FULL_DISK == min(10, self._run.faults - 1):
                await self._kill_around_full_disk()
            elif count % _KILLS_PER_POWER_CUT == 0:
                await self._cut_power(await self._choose_moment())
            else:
                await self._kill(await self._choose_moment())
        await self._server.ready()

    async def _choose_moment(self) -> str:
        moment = self._random.choices(
            ["in its start", "at random", "at a reply", "at an effect"], [1, 3, 2, 2]
        )[0]
        if moment == "in its start":
            await asyncio.sleep(self._random.uniform(0, 0.15))
            return moment
        await self._server.ready()
        await asyncio.sleep(self._random.expovariate(1 / 0.2))
        if moment != "at random":
            await self._history.wait_for(_is_reply if moment == "at a reply" else _is_work, 0.5)
        return moment

    async def _kill(self, moment: str) -> None:
        start = now()
        await self._server.stop(signal.SIGKILL)
        await self._server.start()
        self._history.add(Fault(next(self._numbers), "kill", 0, start, now(), moment))

    async def _cut_power(self, moment: str) -> None:
        start = now()
        await self._server.stop(signal.SIGKILL)
        cut = self._power.cut(self._random.choice([None, Random(self._random.random())]))
        await self._server.start()
        fault = Fault(next(self._numbers), "power cut", 0, start, now(), moment)
        self._history.add(replace(fault, writes=cut.writes, dropped=cut.dropped))

    async def _kill_around_full_disk(self) -> None:
        """The server either dies with the disk full, or has to get well by itself first."""
        await self._server.ready()
        start, dies_of_it = now(), self._random.random() < 0.5
        with self._full_disk():
            # SQLite writes on for as long as it can reuse its write-ahead log.
            await self._history.wait_for(_is_refusal, 30)
            await asyncio.sleep(self._random.uniform(0.3, 1.5))
            if dies_of_it:
                await self._kill("on a full disk")
                await asyncio.sleep(0.5)
        await self._server.ready()
        self._history.add(Fault(next(self._numbers), "full disk", None, start, now()))
        if not dies_of_it:
            await asyncio.sleep(1)
            await self._kill("after a full disk")

    def _full_disk(self) -> contextlib.AbstractContextManager[None]:
        if self._run.disk == "tmpfs":
            return disk.filled(self._site.data)
        assert self._server.pid, "a server that is ready is running"
        return disk.limited(self._server.pid)


def _is_reply(record: Record) -> bool:
    return isinstance(record, Call) and bool(record.job) and record.outcome == "ok"


def _is_work(record: Record) -> bool:
    return isinstance(record, Work)


def _is_refusal(record: Record) -> bool:
    return isinstance(record, Call) and record.outcome in TRY_LATER

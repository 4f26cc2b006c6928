"""One `duta serve`, which is started again if it exits unasked, as a supervisor would."""

import asyncio
import contextlib
import os
import signal
from asyncio.subprocess import DEVNULL, PIPE, STDOUT, Process
from collections.abc import AsyncIterator
from pathlib import Path

from faults import web
from faults.history import History, now
from faults.records import Trouble
from faults.world.site import Site

# Seconds that a replica has to become ready, or to stop, whatever else is going on.
_PATIENCE = 90


class NotReadyError(Exception):
    pass


class Replica:
    def __init__(self, index: int, duta: Path, site: Site, history: History, *flags: str) -> None:
        self.index, self._site, self._history = index, site, history
        self._command = [str(duta), "serve", str(site.config), *flags]
        self._command += ["--listen", f"{web.HOST}:{site.ports[index]}"]
        self._command += ["--admin", f"{web.HOST}:{site.admin_ports[index]}"]
        self.environment = {"REPLICA": str(index)}
        self._process: Process | None = None
        self._supervisor: asyncio.Task[None] | None = None
        self._is_wanted = False
        self._starting_since: float | None = None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process and self._process.returncode is None else None

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            await self.start()
            yield
        finally:
            await self.stop(signal.SIGKILL)

    async def start(self) -> None:
        self._is_wanted = True
        self._supervisor = asyncio.create_task(self._supervise(await self._spawn()))

    async def stop(self, how: signal.Signals) -> None:
        self._is_wanted = False
        self.signal(how)
        if self._supervisor and not (await asyncio.wait([self._supervisor], timeout=_PATIENCE))[0]:
            self._report(f"it did not stop on {how.name}")
            await self.stop(signal.SIGKILL)

    def signal(self, which: signal.Signals) -> None:
        if pid := self.pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, which)

    async def ready(self) -> None:
        """Waits until `/ping` is 200."""
        request = web.Request("GET", "/ping", {})
        try:
            async with asyncio.timeout(_PATIENCE):
                while True:
                    with contextlib.suppress(*web.BROKEN):
                        async with web.fetch(self._site.ports[self.index], request) as response:
                            if response.status == 200:
                                return
                    await asyncio.sleep(0.02)
        except TimeoutError:
            raise NotReadyError(f"replica {self.index} was not ready in {_PATIENCE} s") from None

    async def _spawn(self) -> Process:
        self._starting_since = now()
        self._process = await asyncio.create_subprocess_exec(
            *self._command,
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=STDOUT,
            env={**os.environ, **self.environment},
            # Leaves SIGXFSZ ignored, so that a limit on file size is an error and not a death.
            restore_signals=False,
        )
        if not self._is_wanted:
            self.signal(signal.SIGKILL)
        return self._process

    async def _supervise(self, process: Process) -> None:
        while True:
            last_line = await self._copy_log(process)
            status = await process.wait()
            if self._is_wanted:
                self._report(f"it exited with {status}: {last_line}", self._starting_since)
                await asyncio.sleep(0.3)
            if not self._is_wanted:
                return
            process = await self._spawn()

    async def _copy_log(self, process: Process) -> str:
        assert process.stdout
        line = ""
        with self._site.config.with_name(f"replica-{self.index}.log").open("a", 1) as log:
            async for raw in process.stdout:
                line = raw.decode(errors="replace").rstrip()
                log.write(f"{now():.3f} {process.pid} {line}\n")
                if line.startswith("Duta is serving"):
                    self._starting_since = None
                if "panicked at" in line:
                    self._report(line)
        return line

    def _report(self, what: str, since: float | None = None) -> None:
        self._history.add(Trouble(self.index, now(), what, since))

"""The run's own PostgreSQL, by way of `scripts/postgres`, and the standbys that take its place."""

import asyncio
import contextlib
from asyncio.subprocess import PIPE
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

_PROJECT = Path(__file__).parents[3]
_SCRIPT = _PROJECT / "scripts" / "postgres"
_PSQL = _PROJECT / "target" / "interop" / "postgres" / "bin" / "psql"
# Seconds that a standby has to catch up.
_PATIENCE = 60


class Database:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.url = ""

    @property
    def port(self) -> int:
        return urlsplit(self.url).port or 0

    @contextlib.asynccontextmanager
    async def running(self, primary: "Database | None" = None) -> AsyncIterator["Database"]:
        """With a `primary`, it starts as an asynchronous standby of that."""
        try:
            if primary:
                self.url = await _output(_SCRIPT, "standby", self._directory, primary._directory)
            else:
                self.url = await _output(_SCRIPT, "start", self._directory)
            yield self
        finally:
            if (self._directory / "data" / "postmaster.pid").exists():
                await self.stop("immediate")

    async def start(self) -> None:
        await _output(_SCRIPT, "start", self._directory)

    async def stop(self, mode: Literal["fast", "immediate"]) -> None:
        await _output(_SCRIPT, "stop", self._directory, mode)

    async def promote(self) -> None:
        await _output(_SCRIPT, "promote", self._directory)

    async def replicate_synchronously(self, is_wanted: bool) -> None:
        """Says whether a commit waits for the standby."""
        await self._ask(f"ALTER SYSTEM SET synchronous_standby_names = '{'*' * is_wanted}'")
        await self._ask("SELECT pg_reload_conf()")
        if is_wanted:
            await self._until_standby("sync_state = 'sync'")

    async def until_standby_has_all(self) -> None:
        """Waits until the standby has all that was committed before this was called."""
        position = await self._ask("SELECT pg_current_wal_flush_lsn()")
        await self._until_standby(f"flush_lsn >= '{position}'")

    async def _until_standby(self, condition: str) -> None:
        async with asyncio.timeout(_PATIENCE):
            while not await self._ask(f"SELECT 1 FROM pg_stat_replication WHERE {condition}"):
                await asyncio.sleep(0.05)

    async def _ask(self, sql: str) -> str:
        return await _output(_PSQL, "--no-psqlrc", "-At", "--command", sql, self.url)


async def _output(program: Path, *arguments: str | Path) -> str:
    process = await asyncio.create_subprocess_exec(program, *arguments, stdout=PIPE)
    try:
        output, _ = await process.communicate()
    finally:
        # A start that is interrupted has to finish, or there would be nothing to stop yet.
        await process.wait()
    if process.returncode:
        raise RuntimeError(f"{program.name} {arguments[0]} failed with {process.returncode}")
    return output.decode().strip()

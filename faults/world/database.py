"""The run's own PostgreSQL, by way of `scripts/postgres`."""

import asyncio
import contextlib
from asyncio.subprocess import PIPE
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Literal

_SCRIPT = Path(__file__).parents[2] / "scripts" / "postgres"


class Database:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[str]:
        """Yields its URL."""
        try:
            yield await self.start()
        finally:
            if (self._directory / "data" / "postmaster.pid").exists():
                await self.stop("immediate")

    async def start(self) -> str:
        return await self._script("start")

    async def stop(self, mode: Literal["fast", "immediate"]) -> None:
        await self._script("stop", mode)

    async def _script(self, action: str, *arguments: str) -> str:
        script = await asyncio.create_subprocess_exec(
            _SCRIPT, action, self._directory, *arguments, stdout=PIPE
        )
        try:
            output, _ = await script.communicate()
        finally:
            # A start that is interrupted has to finish, or there would be nothing to stop yet.
            await script.wait()
        if script.returncode:
            raise RuntimeError(f"scripts/postgres {action} failed with {script.returncode}")
        return output.decode().strip()

"""The secrets with which Duta calls the API: a file for each caller, and one that is shared."""

import asyncio
import secrets
from collections.abc import Iterable
from pathlib import Path

from faults.history import History, now
from faults.records import SECRET_PREFIX, SHARED, Secret

# Seconds between rotations. A long job outlasts several.
_ROTATION = 3


class Credentials:
    """Writes the first secrets at once. An old secret stays its owner's."""

    def __init__(self, directory: Path, callers: Iterable[str], history: History) -> None:
        self._directory, self._history = directory, history
        self._owners = (SHARED, *callers)
        directory.mkdir()
        self._issue()

    async def rotate(self) -> None:
        """Goes on until it is canceled."""
        while True:
            await asyncio.sleep(_ROTATION)
            self._issue()

    def _issue(self) -> None:
        for owner in self._owners:
            value = SECRET_PREFIX + secrets.token_hex(16)
            self._history.add(Secret(owner, value, now()))
            # By a rename, so that no replica reads half a file.
            draft = self._directory / "draft"
            draft.write_text(f"{value}\n")
            draft.replace(self._directory / owner)

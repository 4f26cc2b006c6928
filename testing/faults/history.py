"""The history of a run, in memory and as JSON Lines."""

import asyncio
import contextlib
import json
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TextIO, get_args

from pydantic import TypeAdapter

from faults.records import Record

_EPOCH = time.time() - time.monotonic()


def now() -> float:
    """The time of day, by a clock that never steps back."""
    return _EPOCH + time.monotonic()


class History:
    def __init__(self, file: TextIO) -> None:
        self.records: list[Record] = []
        self._file = file
        self._awaited: dict[asyncio.Event, Callable[[Record], bool]] = {}

    def add(self, record: Record) -> None:
        self.records.append(record)
        self._file.write(to_line(record))
        for found, wanted in self._awaited.items():
            if wanted(record):
                found.set()

    async def wait_for(self, wanted: Callable[[Record], bool], limit: float) -> bool:
        """Returns at the next such record, or else False after `limit` seconds."""
        found = asyncio.Event()
        self._awaited[found] = wanted
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(limit):
                    await found.wait()
        finally:
            del self._awaited[found]
        return found.is_set()


def to_line(record: Record) -> str:
    return json.dumps({type(record).__name__: asdict(record)}, separators=(",", ":")) + "\n"


def read(path: Path) -> list[Record]:
    readers: dict[str, TypeAdapter[Record]] = {
        kind.__name__: TypeAdapter(kind) for kind in get_args(Record)
    }
    with path.open() as lines:
        return [
            readers[kind].validate_python(fields)
            for line in lines
            for kind, fields in json.loads(line).items()
        ]

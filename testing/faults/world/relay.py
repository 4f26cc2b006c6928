"""A TCP relay between one replica and PostgreSQL, which can stall or cut what passes through."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field

from faults.web import HOST

# How a stored status event starts. It tells a task's commit from a lease's or a reader's.
_EVENT = b'{"status":'


@dataclass(frozen=True)
class _Ambush:
    delay: float | None
    sprung: asyncio.Event = field(default_factory=asyncio.Event)


class _Commits:
    """Finds the bytes, from a client, that make a write of events final."""

    def __init__(self) -> None:
        self._has_written = False

    def is_in(self, data: bytes) -> bool:
        self._has_written |= _EVENT in data
        if b"COMMIT\0" not in data:
            return False
        commits, self._has_written = self._has_written, False
        return commits


class Relay:
    def __init__(self, database_port: int) -> None:
        self._database_port = database_port
        self._links: set[asyncio.Task[None]] = set()
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._is_cut = False
        self._ambush: _Ambush | None = None

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[int]:
        """Yields the port to connect to."""
        async with await asyncio.start_server(self._accept, HOST, 0) as server:
            try:
                yield server.sockets[0].getsockname()[1]
            finally:
                self._drop_links()

    def lead_to(self, database_port: int) -> None:
        """Ends every connection, and makes the new ones to another database."""
        self._database_port = database_port
        self._drop_links()

    @contextlib.contextmanager
    def stalled(self) -> Iterator[None]:
        """Holds all bytes back. They arrive afterwards, even if their sender has hung up."""
        self._flowing.clear()
        try:
            yield
        finally:
            self._flowing.set()

    @contextlib.contextmanager
    def cut(self) -> Iterator[None]:
        """Ends every connection, and each new one."""
        self._is_cut = True
        self._drop_links()
        try:
            yield
        finally:
            self._is_cut = False

    async def cut_at_commit(self, delay: float | None, limit: float) -> bool:
        """Hangs up on the next commit, which reaches the database after `delay`, or never.

        Says whether one came within `limit` seconds.
        """
        self._ambush = ambush = _Ambush(delay)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(ambush.sprung.wait(), limit)
        self._ambush = None
        return ambush.sprung.is_set()

    def _drop_links(self) -> None:
        for link in self._links:
            link.cancel()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._is_cut:
            writer.close()
            return
        link = asyncio.create_task(self._link(reader, writer))
        self._links.add(link)
        link.add_done_callback(self._links.discard)
        link.add_done_callback(lambda _: writer.close())

    async def _link(self, client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        with contextlib.suppress(ConnectionError):
            database, to_database = await asyncio.open_connection(HOST, self._database_port)
            replies = asyncio.create_task(self._pass_replies(database, to_client))
            try:
                await self._pass_requests(client, to_client, to_database)
                # Closing with replies unread would reset the connection, and lose its last bytes.
                if not replies.done():
                    with contextlib.suppress(OSError):
                        to_database.write_eof()
                await replies
            finally:
                replies.cancel()
                to_database.close()

    async def _pass_requests(
        self,
        client: asyncio.StreamReader,
        to_client: asyncio.StreamWriter,
        to_database: asyncio.StreamWriter,
    ) -> None:
        commits = _Commits()
        while data := await self._next(client):
            if commits.is_in(data) and (ambush := self._ambush):
                self._ambush = None
                to_client.transport.abort()
                ambush.sprung.set()
                if ambush.delay is not None:
                    await asyncio.sleep(ambush.delay)
                    _write(to_database, data)
                return
            _write(to_database, data)

    async def _pass_replies(
        self, database: asyncio.StreamReader, to_client: asyncio.StreamWriter
    ) -> None:
        while data := await self._next(database):
            _write(to_client, data)
        to_client.close()

    async def _next(self, reader: asyncio.StreamReader) -> bytes:
        data = b""
        with contextlib.suppress(ConnectionError):
            data = await reader.read(1 << 20)
        await self._flowing.wait()
        return data


def _write(writer: asyncio.StreamWriter, data: bytes) -> None:
    if not writer.is_closing():
        writer.write(data)

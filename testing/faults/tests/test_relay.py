"""The relay must do to a commit what the history says it did."""

import asyncio
import contextlib
import unittest

from faults.web import HOST
from faults.world.relay import Relay

_WRITE = b'BEGIN\0 {"status":{}} '
_COMMIT = b"COMMIT\0"


class RelayTest(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self) -> None:
        self.received: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        server = await self.enterAsyncContext(await asyncio.start_server(self.echo, HOST, 0))
        self.relay = Relay(server.sockets[0].getsockname()[1])
        port = await self.enterAsyncContext(self.relay.running())
        self.reader, self.writer = await asyncio.open_connection(HOST, port)
        self.addCleanup(self.writer.close)
        await self.exchange(b"hello ")

    async def echo(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        received = b""
        with contextlib.closing(writer), contextlib.suppress(asyncio.CancelledError):
            while data := await reader.read(1024):
                received += data
                writer.write(data)
            self.received.set_result(received.removeprefix(b"hello "))

    async def exchange(self, data: bytes) -> None:
        self.writer.write(data)
        self.assertEqual(await self.reader.readexactly(len(data)), data)

    async def commit_into_ambush(self, delay: float | None) -> None:
        ambush = asyncio.create_task(self.relay.cut_at_commit(delay, 30))
        await self.exchange(_WRITE)
        self.writer.write(_COMMIT)
        self.assertEqual(await self.reader.read(), b"")
        self.assertTrue(await ambush)

    async def test_a_commit_can_arrive_after_its_sender_is_cut_off(self) -> None:
        await self.commit_into_ambush(0.01)
        self.assertEqual(await self.received, _WRITE + _COMMIT)

    async def test_a_commit_can_be_lost(self) -> None:
        await self.commit_into_ambush(None)
        self.assertEqual(await self.received, _WRITE)

    async def test_a_commit_of_no_events_is_let_through(self) -> None:
        ambush = asyncio.create_task(self.relay.cut_at_commit(0, 0.2))
        await self.exchange(b"BEGIN\0 " + _COMMIT)
        self.assertFalse(await ambush)

    async def test_stalled_bytes_arrive_afterwards(self) -> None:
        with self.relay.stalled():
            self.writer.write(b"late")
            self.writer.write_eof()
            done, _ = await asyncio.wait([self.received], timeout=0.2)
            self.assertFalse(done)
        self.assertEqual(await self.received, b"late")

    async def test_a_cut_ends_both_sides(self) -> None:
        with self.relay.cut():
            self.assertEqual(await self.reader.read(), b"")
            self.assertEqual(await self.received, b"")

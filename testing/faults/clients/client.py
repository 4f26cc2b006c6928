"""A caller, who makes each call on a replica and a wire of its choice, and records it."""

import asyncio
import contextlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from faults import shapes
from faults.clients import json_wires
from faults.clients.grpc_wire import grpc_v1
from faults.clients.order import Order, Refusal, Wire
from faults.history import History, now
from faults.records import INCONCLUSIVE, Call, Result, Sighting
from faults.web import Json
from faults.world.site import Site

WIRES: dict[str, Wire] = {
    "JSON-RPC 1.0": json_wires.jsonrpc,
    "JSON-RPC 0.3": json_wires.jsonrpc_v03,
    "HTTP+JSON": json_wires.rest,
    "gRPC": grpc_v1,
    "MCP": json_wires.mcp,
    "admin": json_wires.admin,
}
V1 = ("JSON-RPC 1.0", "HTTP+JSON", "gRPC")
V03 = ("JSON-RPC 0.3",)
A2A = V1 + V03

# Seconds of silence after which a call is given up.
_PATIENCE = 45
_ACCEPTED = re.compile(r"Task (\w+) was accepted")

# Is shown each sighting as it comes, and says whether to stay for more.
Onlooker = Callable[[Sighting], bool]


@dataclass(frozen=True)
class Client:
    caller: str
    site: Site
    history: History
    random: Random
    is_narrow: bool = False

    @property
    def key(self) -> str:
        return self.site.keys[self.caller, self.is_narrow]

    async def insist(self, order: Order, wires: Sequence[str] = A2A) -> Call:
        """Calls until there is an answer."""
        while (call := await self.call(order, wires)).outcome in INCONCLUSIVE:
            await self.back_off()
        return call

    async def back_off(self) -> None:
        await asyncio.sleep(self.random.uniform(0.1, 0.8))

    async def call(
        self, order: Order, wires: Sequence[str] = A2A, onlooker: Onlooker = lambda _: True
    ) -> Call:
        wire, replica = self.random.choice(wires), self.random.randrange(len(self.site.ports))
        call = Call(order.operation, self.caller, wire, replica, now(), is_narrow=self.is_narrow)
        call.task, call.job, call.after = order.task, order.job, order.after
        call.message = order.params.get("message", {}).get("messageId", "")
        try:
            await self._perform(call, order, onlooker)
        except Refusal as refusal:
            call.outcome, call.detail = refusal.reason, refusal.detail
            if accepted := _ACCEPTED.search(refusal.detail):
                call.accepted = accepted[1]
        except TimeoutError:
            call.outcome = "timeout"
        except (KeyError, ValueError) as error:
            call.outcome, call.detail = "unreadable", repr(error)
        finally:
            call.end = now()
            self.history.add(call)
        return call

    async def _perform(self, call: Call, order: Order, onlooker: Onlooker) -> None:
        port, key = self.site.ports[call.replica], self.key
        if call.wire == "admin":
            port, key = self.site.admin_ports[call.replica], self.site.admin_token()
        replies = WIRES[call.wire](port, key, order)
        async with asyncio.timeout(_PATIENCE) as silence, contextlib.aclosing(replies):
            async for number, document in replies:
                silence.reschedule(asyncio.get_running_loop().time() + _PATIENCE)
                seen = _read(call, document, number)
                call.sightings += seen
                if not all(map(onlooker, seen)):
                    return
        call.outcome = "ok"


def _read(call: Call, document: Json, number: int | None) -> list[Sighting]:
    match call.operation:
        case "hook" | "grant" | "deny":
            return []
        case "list":
            call.total = document.get("totalSize", 0)
            return [shapes.sighting({"task": task}) for task in document.get("tasks", [])]
        case "get" | "cancel":
            return [shapes.sighting({"task": document})]
        case "tool":
            text = "".join(item["text"] for item in document["content"])
            result = Result(document["isError"], text)
            return [Sighting(now(), document["_meta"]["duta/taskId"], result)]
        case _:
            return [shapes.sighting(document, number)]

"""What a client asks for and what it gets back, whatever the wire."""

from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, field

from faults.records import Operation
from faults.web import Json


@dataclass(frozen=True)
class Order:
    """`params` are those of A2A 1.0, but for a tool's, and `after` is a `Last-Event-ID`."""

    operation: Operation
    params: Json = field(default_factory=dict)
    task: str = ""
    job: str = ""
    after: int | None = None


class Refusal(Exception):
    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail


# Each document of the reply, with its event's number.
Replies = AsyncGenerator[tuple[int | None, Json], None]
# Takes a port, the caller's key and the order.
Wire = Callable[[int, str, Order], Replies]

METHODS: dict[Operation, str] = {
    "send": "SendMessage",
    "submit": "SendMessage",
    "stream": "SendStreamingMessage",
    "get": "GetTask",
    "list": "ListTasks",
    "cancel": "CancelTask",
    "subscribe": "SubscribeToTask",
    "hook": "CreateTaskPushNotificationConfig",
}

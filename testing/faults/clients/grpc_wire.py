"""gRPC in 1.0, with the official SDK's messages and Duta's extension that numbers events."""

from typing import Any

import grpc
from a2a.types import a2a_pb2
from google.protobuf.json_format import MessageToDict, ParseDict
from google.protobuf.message_factory import GetMessageClass
from google.rpc import error_details_pb2, status_pb2  # type: ignore[import-untyped]

from faults.clients.order import METHODS, Order, Refusal, Replies
from faults.web import HOST, Json

_RESUME = "urn:duta:ext:resume:v1"
_SERVICE = a2a_pb2.DESCRIPTOR.services_by_name["A2AService"]
# A shared connection would go on backing off after its replica is back.
_OPTIONS = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]


async def grpc_v1(port: int, key: str, order: Order) -> Replies:
    method = _SERVICE.methods_by_name[METHODS[order.operation]]
    path, reply_type = f"/{_SERVICE.full_name}/{method.name}", GetMessageClass(method.output_type)
    request = ParseDict(order.params, GetMessageClass(method.input_type)()).SerializeToString()
    metadata = [("x-api-key", key), ("a2a-extensions", _RESUME)]
    if order.after is not None:
        metadata.append(("last-event-id", str(order.after)))
    async with grpc.aio.insecure_channel(f"{HOST}:{port}", _OPTIONS) as channel:
        # On the wire, a single reply is a stream of one.
        invoke: Any = channel.unary_stream(path)
        try:
            async for reply in invoke(request, metadata=metadata):
                document = MessageToDict(reply_type.FromString(reply))
                yield _number(document) if method.server_streaming else None, document
        except grpc.aio.AioRpcError as error:
            raise _refusal(error) from None


def _number(response: Json) -> int:
    [event] = response.values()
    return int(event["metadata"][_RESUME])


def _refusal(error: grpc.aio.AioRpcError) -> Refusal:
    trailer = (error.trailing_metadata() or grpc.aio.Metadata()).get("grpc-status-details-bin")
    if isinstance(trailer, bytes):
        info = error_details_pb2.ErrorInfo()
        if any(detail.Unpack(info) for detail in status_pb2.Status.FromString(trailer).details):
            return Refusal(info.reason, error.details() or "")
    # Each error of Duta's has a reason, so this one is the library's, about the connection.
    return Refusal("broken", error.code().name)

"""The wires that carry JSON: JSON-RPC in both versions, HTTP+JSON, MCP and the admin listener."""

import contextlib
import json
import re
from urllib.parse import urlencode

from faults import web
from faults.clients.order import METHODS, Order, Refusal, Replies
from faults.web import Json

_MCP_VERSION = "2026-07-28"
_LIMIT_EXCEEDED = -31429
_PASSING = re.compile("is stopping|is failing|try again|was accepted")
_METHODS_OF_V03 = {
    "send": "message/send",
    "submit": "message/send",
    "stream": "message/stream",
    "get": "tasks/get",
    "cancel": "tasks/cancel",
    "subscribe": "tasks/resubscribe",
}


def jsonrpc(port: int, key: str, order: Order) -> Replies:
    return _rpc(port, "/", _headers(key, order), METHODS[order.operation], order.params)


def jsonrpc_v03(port: int, key: str, order: Order) -> Replies:
    params = _send_of_v03(order.params) if "message" in order.params else order.params
    return _rpc(port, "/", {"x-api-key": key}, _METHODS_OF_V03[order.operation], params)


def rest(port: int, key: str, order: Order) -> Replies:
    method, path, body = {
        "send": ("POST", "/message:send", order.params),
        "submit": ("POST", "/message:send", order.params),
        "stream": ("POST", "/message:stream", order.params),
        "get": ("GET", f"/tasks/{order.task}", None),
        "list": ("GET", "/tasks?" + urlencode(order.params).replace("=True", "=true"), None),
        "cancel": ("POST", f"/tasks/{order.task}:cancel", None),
        "subscribe": ("GET", f"/tasks/{order.task}:subscribe", None),
        "hook": ("POST", f"/tasks/{order.task}/pushNotificationConfigs", order.params),
    }[order.operation]
    return _exchange(port, method, path, _headers(key, order), body)


def mcp(port: int, key: str, order: Order) -> Replies:
    headers = {
        "x-api-key": key,
        "accept": "application/json, text/event-stream",
        "mcp-protocol-version": _MCP_VERSION,
        "mcp-method": "tools/call",
        "mcp-name": order.params["name"],
    }
    meta = {
        "io.modelcontextprotocol/protocolVersion": _MCP_VERSION,
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    return _rpc(port, "/mcp", headers, "tools/call", {**order.params, "_meta": meta})


def admin(port: int, key: str, order: Order) -> Replies:
    path = f"/approvals/{order.task}/{order.operation}"
    return _exchange(port, "POST", path, {"authorization": f"Bearer {key}"}, None)


def _headers(key: str, order: Order) -> dict[str, str]:
    resumed = {} if order.after is None else {"last-event-id": str(order.after)}
    return {"x-api-key": key, "a2a-version": "1.0", **resumed}


def _send_of_v03(params: Json) -> Json:
    message, wanted = params["message"], params["configuration"]
    parts = [{"kind": "text" if "text" in part else "data", **part} for part in message["parts"]]
    configuration = {"blocking": not wanted["returnImmediately"]}
    if hook := wanted.get("taskPushNotificationConfig"):
        configuration["pushNotificationConfig"] = hook
    message = {**message, "kind": "message", "role": "user", "parts": parts}
    return {"message": message, "configuration": configuration}


async def _rpc(port: int, path: str, headers: dict[str, str], method: str, params: Json) -> Replies:
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    async with contextlib.aclosing(_exchange(port, "POST", path, headers, body)) as replies:
        async for number, document in replies:
            yield number, document["result"]


async def _exchange(
    port: int, method: str, path: str, headers: dict[str, str], body: Json | None
) -> Replies:
    request = web.Request(method, path, headers, json.dumps(body).encode() if body else b"")
    try:
        async with web.fetch(port, request) as response:
            async for number, document in response.documents():
                if "error" in document or response.status >= 300:
                    raise _refusal(response.status, document.get("error", {}))
                yield number, document
    except ConnectionRefusedError:
        raise Refusal("refused", "") from None
    except web.BROKEN:
        raise Refusal("broken", "") from None


def _refusal(status: int, error: Json) -> Refusal:
    details = error.get("details") or error.get("data") or []
    reasons = [detail["reason"] for detail in details if "reason" in detail]
    message = error.get("message", "")
    # MCP's errors have no reason, and in mid-stream no status either.
    is_passing = status == 503 or (error.get("code") == -32603 and _PASSING.search(message))
    if status == 429 or error.get("code") == _LIMIT_EXCEEDED:
        reasons.append("LIMIT_EXCEEDED")
    reasons.append("UNAVAILABLE" if is_passing else f"HTTP {status}, {error.get('code')}")
    return Refusal(reasons[0], message)

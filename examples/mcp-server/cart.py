"""An MCP server over stdio that keeps a shopping cart, on the standard library alone."""

import json
import sys
from typing import Any

ITEM = {"type": "object", "required": ["item"], "properties": {"item": {"type": "string"}}}
TOOLS = [
    {"name": "add", "description": "Add an item to the cart", "inputSchema": ITEM},
    {
        "name": "show",
        "description": "Show the cart",
        "inputSchema": {"type": "object"},
        "annotations": {"readOnlyHint": True},
    },
]
cart: list[str] = []


def answer(method: str, params: dict[str, Any]) -> dict[str, Any]:
    if method == "initialize":
        info = {"name": "Cart", "version": "1"}
        result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
        return {"result": {**result, "serverInfo": info}}
    if method == "tools/list":
        return {"result": {"tools": TOOLS}}
    if method == "tools/call":
        if params["name"] == "add":
            cart.append(params["arguments"]["item"])
        return {"result": {"content": [{"type": "text", "text": f"In the cart: {cart}"}]}}
    return {"error": {"code": -32601, "message": "Method not found"}}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        reply = answer(request["method"], request.get("params", {}))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)

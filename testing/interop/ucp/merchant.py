"""A UCP merchant on REST, whose requests and responses must fit ucp-sdk's models.

It also hosts the profiles of some platforms. Its argument is the version of UCP that it states.
"""

import asyncio
import socket
import sys
from typing import Annotated, Any

import uvicorn
from fastapi import Body, FastAPI, Header, HTTPException, Request
from pydantic import BaseModel, ValidationError
from ucp_sdk.models.schemas.shopping.checkout import Checkout
from ucp_sdk.models.schemas.shopping.checkout_complete_request import CheckoutCompleteRequest
from ucp_sdk.models.schemas.shopping.checkout_create_request import CheckoutCreateRequest
from ucp_sdk.models.schemas.shopping.checkout_update_request import CheckoutUpdateRequest

Object = dict[str, Any]
Required = Annotated[str, Header()]
Payload = Annotated[Object, Body()]

VERSION = sys.argv[1]
CHECKOUT = "dev.ucp.shopping.checkout"
DISCOUNT = "dev.ucp.shopping.discount"
PRICES = {"tea": 450, "wine": 2000}

listener = socket.create_server(("127.0.0.1", 0))
ORIGIN = f"http://127.0.0.1:{listener.getsockname()[1]}"
app = FastAPI()
checkouts: dict[str, Object] = {}
by_key: dict[str, tuple[Object, Object]] = {}
requests: list[Object] = []
may_answer = asyncio.Event()


def capability(name: str, extends: str | None = None) -> list[Object]:
    page = name.rsplit(".", 1)[1]
    entry = {
        "version": VERSION,
        "spec": f"https://ucp.dev/{VERSION}/specification/{page}",
        "schema": f"https://ucp.dev/{VERSION}/schemas/shopping/{page}.json",
    }
    return [entry | ({"extends": extends} if extends else {})]


@app.get("/.well-known/ucp")
async def profile() -> Object:
    rest = {"version": VERSION, "transport": "rest", "endpoint": f"{ORIGIN}/v1"}
    order = "dev.ucp.shopping.order"
    capabilities = {name: capability(name) for name in (CHECKOUT, order)}
    return {
        "ucp": {
            "version": VERSION,
            "services": {"dev.ucp.shopping": [rest]},
            "capabilities": capabilities | {DISCOUNT: capability(DISCOUNT, CHECKOUT)},
            "payment_handlers": {"com.example.cards": [{"id": "cards", "version": VERSION}]},
        }
    }


@app.get("/platforms/{kind}")
async def platform(kind: str) -> Object:
    names = {
        "plain": [CHECKOUT],
        "discounts": [CHECKOUT, DISCOUNT],
        "mandates": [CHECKOUT, "dev.ucp.common.payment.ap2_mandate"],
        "orphan": [DISCOUNT],
    }
    if kind == "old":
        return {"ucp": {"version": "2026-01-11"}}
    if kind == "huge":
        return {"ucp": {"version": VERSION}, "filler": "x" * 300_000}
    if kind not in names:
        raise HTTPException(404)
    return {"ucp": {"version": VERSION, "capabilities": {n: capability(n) for n in names[kind]}}}


@app.get("/requests")
async def seen() -> list[Object]:
    return requests


@app.post("/release")
async def release() -> None:
    may_answer.set()


def check(model: type[BaseModel], request: Request, body: Object) -> None:
    requests.append({"path": request.url.path, "headers": dict(request.headers), "body": body})
    try:
        model.model_validate(body)
    except ValidationError as error:
        raise HTTPException(400, str(error)) from error


def totals(amount: int, discount: int = 0) -> list[Object]:
    lines = [("subtotal", amount), ("discount", -discount), ("total", amount - discount)]
    return [{"type": kind, "amount": amount} for kind, amount in lines if amount]


def price(checkout_id: str, body: Object) -> Object:
    ucp = {"version": VERSION, "payment_handlers": {}}
    lines = []
    for number, line in enumerate(body["line_items"]):
        product, quantity = line["item"]["id"], line["quantity"]
        if product not in PRICES:
            return {"ucp": ucp | {"status": "error"}, "messages": [problem("out_of_stock")]}
        item = {"id": product, "title": product.title(), "price": PRICES[product]}
        sums = totals(PRICES[product] * quantity)
        lines.append({"id": f"line-{number}", "item": item, "quantity": quantity, "totals": sums})
    checkout = {
        "ucp": ucp,
        "id": checkout_id,
        "line_items": lines,
        "buyer": body.get("buyer", {}),
        "status": "ready_for_complete",
        "currency": "USD",
        "totals": totals(sum(line["totals"][0]["amount"] for line in lines), 50),
        "links": [],
    }
    if any(line["item"]["id"] == "wine" for line in lines):
        checkout["status"] = "requires_escalation"
        checkout["continue_url"] = f"https://shop.example/age/{checkout_id}"
    Checkout.model_validate(checkout)
    checkouts[checkout_id] = checkout
    return checkout


def problem(code: str) -> Object:
    return {"type": "error", "code": code, "content": code, "severity": "recoverable"}


@app.post("/v1/checkout-sessions", status_code=201)
async def create(
    request: Request,
    body: Payload,
    ucp_agent: Required,
    request_id: Required,
    idempotency_key: Required,
) -> Object:
    check(CheckoutCreateRequest, request, body)
    if idempotency_key not in by_key:
        by_key[idempotency_key] = (body, price(str(len(checkouts) + 1), body))
    first, response = by_key[idempotency_key]
    if first != body:
        raise HTTPException(409, "the key was used with another body")
    return response


@app.get("/v1/checkout-sessions/{checkout_id}")
async def read(checkout_id: str, ucp_agent: Required) -> Object:
    return checkouts[checkout_id]


@app.put("/v1/checkout-sessions/{checkout_id}")
async def update(request: Request, checkout_id: str, body: Payload) -> Object:
    check(CheckoutUpdateRequest, request, body)
    return price(checkout_id, body)


@app.post("/v1/checkout-sessions/{checkout_id}/complete")
async def complete(request: Request, checkout_id: str, body: Payload) -> Object:
    """The instrument's id says what goes wrong."""
    check(CheckoutCompleteRequest, request, body)
    checkout, instrument = checkouts[checkout_id], body["payment"]["instruments"][0]["id"]
    if instrument == "declined":
        return checkout | {"messages": [problem("payment_failed")]}
    if instrument == "busy" and sum(it["path"] == request.url.path for it in requests) == 1:
        raise HTTPException(503)
    if instrument == "slow":
        await may_answer.wait()
    checkout["status"] = "completed"
    checkout["order"] = {"id": f"order-{checkout_id}", "permalink_url": "https://shop.example/o"}
    if instrument == "lost":
        raise HTTPException(502)
    return checkout


@app.post("/v1/checkout-sessions/{checkout_id}/cancel")
async def cancel(checkout_id: str, idempotency_key: Required) -> Object:
    checkouts[checkout_id]["status"] = "canceled"
    return checkouts[checkout_id]


print(ORIGIN, flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])

"""Judges what Duta serves in front of a UCP merchant.

`judge.py models PROFILE CHECKOUT...` checks those documents against ucp-sdk's models, and each
checkout's signature with spck-conformance's own code. `judge.py conformance URL PLATFORM` runs
spck-conformance, and prints the status of each check that applies.
"""

import json
import socket
import sys
from typing import Any
from urllib.request import urlopen

from spck_conformance.cli import BUNDLE
from ucp_sdk.models.schemas.common.payment_ap2_mandate import Checkout
from ucp_sdk.models.schemas.profile import BusinessSchema

sys.path += [str(BUNDLE / "checks"), str(BUNDLE / "common")]


def check_models(profile: dict[str, Any], checkouts: list[dict[str, Any]]) -> None:
    crypto = __import__("crypto")
    BusinessSchema.model_validate(profile)
    for checkout in checkouts:
        Checkout.model_validate(checkout)
        ap2 = checkout.pop("ap2", None)
        if ap2:
            key = crypto.pub_from_jwk(profile["keys"][0])
            is_signed = crypto.jws_detached_verify(ap2["merchant_authorization"], checkout, key)
            print("signed" if is_signed else "forged")
        else:
            print("unsigned")


def run_conformance(url: str, platform: str) -> None:
    """Its MCP check names a profile on the internet. Its A2A check names none, has no items, and
    posts to the card in place of the card's interface. Those four things are changed here."""
    resolve = socket.getaddrinfo

    def only_loopback(host: str, *rest: Any, **named: Any) -> Any:
        if host != "127.0.0.1":
            raise OSError(f"{host} is not loopback")
        return resolve(host, *rest, **named)

    def send_message(card: str, message: dict[str, Any]) -> Any:
        message["parts"][0]["data"]["line_items"] = [{"item": {"id": "tea"}, "quantity": 1}]
        call = {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": {"message": message}}
        header = {"UCP-Agent": f'profile="{platform}"'}
        return checks.fetch(json.load(urlopen(card))["url"], "", "POST", call, header)

    vars(socket)["getaddrinfo"] = only_loopback
    runner, checks = __import__("merchant"), __import__("merchant_checks")
    vars(checks).update(
        a2a_call=send_message, _mcp_meta=lambda: {"ucp-agent": {"profile": platform}}
    )
    context, _, areas = runner.report(url, {"product_id": "tea"})
    statuses = {it.id: found["status"] for it, found in runner.run_conformance(context, areas)[1]}
    print(json.dumps({name: it for name, it in statuses.items() if not it.startswith("not-")}))


# This folder has a `merchant.py` too.
del sys.path[0]
if sys.argv[1] == "models":
    check_models(json.loads(sys.argv[2]), [json.loads(text) for text in sys.argv[3:]])
else:
    run_conformance(sys.argv[2], sys.argv[3])

"""Verifies signed POSTs with `http-message-signatures`.

Reads {"jwks", "tag", "posts": [{"url", "headers", "body"}]} on stdin, and prints a line for each
post: the components that its signature covers, or why it was refused.
"""

import base64
import json
import sys
from dataclasses import dataclass
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from http_message_signatures import HTTPMessageVerifier, HTTPSignatureKeyResolver, algorithms
from http_message_signatures.exceptions import HTTPMessageSignaturesException


@dataclass
class Post:
    url: str
    headers: dict[str, str]
    body: str
    method: str = "POST"


class PublishedKeys(HTTPSignatureKeyResolver):
    def __init__(self, jwks: dict[str, Any]) -> None:
        self.keys = {key["kid"]: key for key in jwks["keys"]}

    def resolve_public_key(self, key_id: str) -> Ed25519PublicKey:
        return Ed25519PublicKey.from_public_bytes(
            base64.urlsafe_b64decode(self.keys[key_id]["x"] + "=")
        )


def main() -> None:
    given = json.load(sys.stdin)
    verifier = HTTPMessageVerifier(
        signature_algorithm=algorithms.ED25519, key_resolver=PublishedKeys(given["jwks"])
    )
    for post in (Post(**fields) for fields in given["posts"]):
        try:
            [verified] = verifier.verify(post, expect_tag=given["tag"], body=post.body.encode())
            print("covers", *verified.covered_components)
        except HTTPMessageSignaturesException as error:
            print("refused:", error)


if __name__ == "__main__":
    main()

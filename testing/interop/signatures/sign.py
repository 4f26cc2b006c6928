"""Signs a POST with `http-message-signatures`, as Web Bot Auth has it.

Reads {"pem", "keyid", "url", "agent", "body", "covers", "nonce", "age"} on stdin, and prints the
request's headers as JSON. `age` is how many seconds ago the signature says that it was made.
"""

import json
import sys
from datetime import UTC, datetime, timedelta

from http_message_signatures import HTTPMessageSigner, HTTPSignatureKeyResolver, algorithms
from verify import Post


class OneKey(HTTPSignatureKeyResolver):
    def __init__(self, pem: str) -> None:
        self.pem = pem

    def resolve_private_key(self, key_id: str) -> bytes:
        return self.pem.encode()


def main() -> None:
    given = json.load(sys.stdin)
    post = Post(given["url"], {"signature-agent": f'me="{given["agent"]}"'}, given["body"])
    created = datetime.now(UTC) - timedelta(seconds=given["age"])
    signer = HTTPMessageSigner(
        signature_algorithm=algorithms.ED25519, key_resolver=OneKey(given["pem"])
    )
    signer.sign(
        post,
        key_id=given["keyid"],
        created=created,
        expires=created + timedelta(hours=1),
        nonce=given["nonce"],
        tag="web-bot-auth",
        covered_component_ids=given["covers"],
        body=post.body.encode(),
    )
    json.dump(post.headers, sys.stdout)


if __name__ == "__main__":
    main()

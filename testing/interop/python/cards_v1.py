"""Signs and verifies cards with the official Python SDK.

See testing/interop/README.md for its orders.
"""

import json
import sys
from typing import Any

import jwt
from a2a.client.card_resolver import parse_agent_card
from a2a.utils.signing import (
    SignatureVerificationError,
    create_agent_card_signer,
    create_signature_verifier,
)
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from google.protobuf.json_format import MessageToDict

CURVES = {"ES256": ec.SECP256R1(), "ES384": ec.SECP384R1(), "ES512": ec.SECP521R1()}
PrivateKey = ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey | rsa.RSAPrivateKey


def generate(algorithm: str) -> PrivateKey:
    if algorithm in CURVES:
        return ec.generate_private_key(CURVES[algorithm])
    if algorithm == "EdDSA":
        return ed25519.Ed25519PrivateKey.generate()
    return rsa.generate_private_key(65537, 2048)


def sign(card: dict[str, Any], algorithm: str) -> dict[str, Any]:
    key, codec = generate(algorithm), jwt.get_algorithm_by_name(algorithm)
    signer = create_agent_card_signer(
        jwt.PyJWK(codec.to_jwk(key, as_dict=True), algorithm),
        {"kid": "one", "alg": algorithm, "jku": None, "typ": "JOSE"},
    )
    public = codec.to_jwk(key.public_key(), as_dict=True)
    return {"card": MessageToDict(signer(parse_agent_card(card))), "key": {**public, "kid": "one"}}


def verify(card: dict[str, Any], jwks: dict[str, Any]) -> dict[str, Any]:
    keys = jwt.PyJWKSet.from_dict(jwks)
    verifier = create_signature_verifier(lambda kid, _jku: keys[kid or ""], ["EdDSA"])
    try:
        verifier(parse_agent_card(card))
    except SignatureVerificationError:
        return {"verified": False}
    return {"verified": True}


for line in sys.stdin.buffer:
    order = json.loads(line)
    print(json.dumps(verify(**order) if "jwks" in order else sign(**order)), flush=True)

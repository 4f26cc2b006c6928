// Verifies one SD-JWT with the OpenWallet Foundation's library, and prints its claims.
// Takes the token and the signer's JWK.

import { createHash, createPublicKey, verify } from "node:crypto";

import { SDJwtInstance } from "@sd-jwt/core";

const [token, jwk] = process.argv.slice(2);
const key = { key: createPublicKey({ key: JSON.parse(jwk), format: "jwk" }), dsaEncoding: "ieee-p1363" };
const reader = new SDJwtInstance({
  hasher: (data, name) => createHash(name.replace("-", "")).update(Buffer.from(data)).digest(),
  verifier: (data, signature) => verify("sha256", Buffer.from(data), key, Buffer.from(signature, "base64url")),
});
console.log(JSON.stringify((await reader.verify(token)).payload));

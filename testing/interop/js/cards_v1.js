// Signs and verifies cards with the official JavaScript SDK. See testing/interop/README.md for its orders.

import { createInterface } from "node:readline";

import { AgentCard, generateAgentCardSignature, verifyAgentCardSignature } from "@a2a-js/sdk";
import * as jose from "jose";

// The SDK logs each signature that does not fit, and stdout is for the answers.
console.debug = () => {};

async function sign({ card, algorithm }) {
  const { privateKey, publicKey } = await jose.generateKeyPair(algorithm);
  const signer = generateAgentCardSignature(privateKey, { alg: algorithm, kid: "one", typ: "JOSE" });
  const key = { ...(await jose.exportJWK(publicKey)), kid: "one" };
  const signed = AgentCard.toJSON(await signer(AgentCard.fromJSON(card)));
  return { card: signed, key, thumbprint: await jose.calculateJwkThumbprint(key) };
}

async function verify({ card, jwks }) {
  const verifier = verifyAgentCardSignature((kid) => jose.importJWK(jwks.keys.find((key) => key.kid === kid)));
  return { verified: await verifier(card).then(() => true, () => false) };
}

for await (const line of createInterface({ input: process.stdin })) {
  const order = JSON.parse(line);
  console.log(JSON.stringify(await (order.jwks ? verify : sign)(order)));
}

// The makers' x402 facilitator behind HTTP, on the anvil whose URL is the argument. It deploys a token,
// gives a buyer 1,000,000 of it, and prints its own URL.
//
// For tests: `/test/state`, `/test/sign` with the makers' client, and `/test/fault`, which has the next
// call that comes to a `point` hang or fail there, wait for `/test/resume`, or else give what it `does` as its
// reason. `/test/misuse` does to a payment what a dishonest buyer could.

import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

import { x402Client } from "@x402/core/client";
import { x402Facilitator } from "@x402/core/facilitator";
import { toFacilitatorEvmSigner } from "@x402/evm";
import { ExactEvmScheme as Buying } from "@x402/evm/exact/client";
import { ExactEvmScheme as Settling } from "@x402/evm/exact/facilitator";
import { createWalletClient, getAddress, http, parseSignature, publicActions } from "viem";
import { generatePrivateKey, privateKeyToAccount } from "viem/accounts";
import { foundry, mainnet } from "viem/chains";

import { multicall3Bytecode } from "./node_modules/viem/_esm/constants/contracts.js";

const NETWORK = `eip155:${foundry.id}`;
const token = JSON.parse(readFileSync(new URL("token.json", import.meta.url)));
const key = generatePrivateKey();
const [buyer, seller, pauper, account] = [key, ...[1, 2, 3].map(generatePrivateKey)].map((key) =>
  privateKeyToAccount(key),
);

const transport = http(process.argv[2]);
const chain = createWalletClient({ account, chain: foundry, transport, pollingInterval: 50 }).extend(publicActions);
await chain.request({ method: "anvil_setBalance", params: [account.address, "0xffffffffffffffffff"] });
// The facilitator needs Multicall3, where every public chain has it, to say why a payment would fail.
const { data: multicall } = await chain.call({ data: multicall3Bytecode });
await chain.request({ method: "anvil_setCode", params: [mainnet.contracts.multicall3.address, multicall] });
const hash = await chain.deployContract({ ...token, args: [buyer.address] });
const asset = getAddress((await chain.waitForTransactionReceipt({ hash })).contractAddress);
const balance = async ({ address }) =>
  Number(await chain.readContract({ ...token, address: asset, functionName: "balanceOf", args: [address] }));

const facilitator = new x402Facilitator();
facilitator.register(NETWORK, new Settling(toFacilitatorEvmSigner({ ...chain, address: account.address })));

let [faults, struck, settlements, queue] = [[], 0, 0, Promise.resolve()];
let resume;

async function pass(point) {
  if (faults[0]?.point !== point) return;
  struck++;
  const { does } = faults.shift();
  if (does === "hang") await new Promise(() => {});
  if (does === "wait") return new Promise((resolve) => (resume = resolve));
  if (does === "fail") throw new Error(`failed at ${point}`);
  return does;
}

const fields = (text) => text.split(", ").map((it) => ({ type: it.split(" ")[0], name: it.split(" ")[1] }));
const types = {
  CancelAuthorization: fields("address authorizer, bytes32 nonce"),
  TransferWithAuthorization: fields(
    "address from, address to, uint256 value, uint256 validAfter, uint256 validBefore, bytes32 nonce",
  ),
};

/** Has the token act on a message that `signer` signs. */
async function submit(signer, primaryType, message) {
  const domain = { name: "Test", version: "1", chainId: foundry.id, verifyingContract: asset };
  const { v, r, s } = parseSignature(await signer.signTypedData({ domain, types, primaryType, message }));
  const functionName = primaryType[0].toLowerCase() + primaryType.slice(1);
  const args = [...Object.values(message), Number(v), r, s];
  const hash = await chain.writeContract({ ...token, address: asset, functionName, args });
  await chain.waitForTransactionReceipt({ hash });
}

const transfer = (from, to, value, nonce = generatePrivateKey()) =>
  submit(from, "TransferWithAuthorization", {
    from: from.address,
    to: to.address,
    value: BigInt(value),
    validAfter: 0n,
    validBefore: 2n ** 40n,
    nonce,
  });

const misuses = {
  drain: async () => transfer(buyer, pauper, await balance(buyer)),
  refill: async () => transfer(pauper, buyer, await balance(pauper)),
  cancel: ({ nonce }) => submit(buyer, "CancelAuthorization", { authorizer: buyer.address, nonce }),
  divert: ({ nonce, value }) => transfer(buyer, pauper, value, nonce),
  outwait: async ({ validBefore }) => {
    await chain.request({ method: "evm_setNextBlockTimestamp", params: [Number(validBefore)] });
    await chain.request({ method: "evm_mine" });
  },
};

const routes = {
  "/verify": async ({ paymentPayload, paymentRequirements }) => {
    const invalidReason = await pass("verify");
    if (invalidReason) return { isValid: false, invalidReason };
    return facilitator.verify(paymentPayload, paymentRequirements);
  },
  "/settle": async ({ paymentPayload, paymentRequirements }) => {
    settlements++;
    const refusal = (errorReason) => ({ success: false, errorReason, transaction: "", network: NETWORK });
    const early = await pass("before settling");
    if (early) return refusal(early);
    // One account sends all transactions, so they take turns.
    const settling = queue.then(() => facilitator.settle(paymentPayload, paymentRequirements));
    queue = settling.catch(() => {});
    const receipt = await settling;
    const late = await pass("after broadcasting");
    if (late) return refusal(late);
    const errorReason = await pass("after settling");
    return errorReason ? { ...receipt, success: false, errorReason } : receipt;
  },
  "/test/fault": (fault) => faults.push(fault),
  "/test/resume": () => resume() ?? {},
  "/test/misuse": async ({ how, payment }) => (await misuses[how](payment?.payload.authorization)) ?? {},
  "/test/sign": ({ required, isPoor }) => {
    const client = new x402Client().register("eip155:*", new Buying(isPoor ? pauper : buyer));
    return client.setSpendControls(false).createPaymentPayload(required);
  },
  "/test/state": async () => ({
    asset,
    key,
    payTo: seller.address,
    spent: 1_000_000 - (await balance(buyer)) - (await balance(pauper)),
    earned: await balance(seller),
    settlements,
    struck,
  }),
};

const server = createServer(async (request, response) => {
  try {
    const body = await text(request);
    response.end(JSON.stringify(await routes[request.url](body && JSON.parse(body))));
  } catch (error) {
    response.writeHead(500).end(JSON.stringify({ error: error.message }));
  }
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));

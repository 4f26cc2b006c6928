// The makers' x402 facilitator behind HTTP, on the anvil whose URL is the argument. It deploys a token,
// gives a buyer 1,000,000 of it, and prints its own URL.
//
// For tests: `/test/state`, `/test/sign` with the makers' client, and `/test/fault`, which has the next
// call that comes to a `point` hang or fail there, or else give what it `does` as its reason.

import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

import { x402Client } from "@x402/core/client";
import { x402Facilitator } from "@x402/core/facilitator";
import { toFacilitatorEvmSigner } from "@x402/evm";
import { ExactEvmScheme as Buying } from "@x402/evm/exact/client";
import { ExactEvmScheme as Settling } from "@x402/evm/exact/facilitator";
import { createWalletClient, getAddress, http, publicActions } from "viem";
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

async function pass(point) {
  if (faults[0]?.point !== point) return;
  struck++;
  const { does } = faults.shift();
  if (does === "hang") await new Promise(() => {});
  if (does === "fail") throw new Error(`failed at ${point}`);
  return does;
}

const routes = {
  "/verify": async ({ paymentPayload, paymentRequirements }) => {
    const invalidReason = await pass("verify");
    if (invalidReason) return { isValid: false, invalidReason };
    return facilitator.verify(paymentPayload, paymentRequirements);
  },
  "/settle": async ({ paymentPayload, paymentRequirements }) => {
    settlements++;
    await pass("before settling");
    // One account sends all transactions, so they take turns.
    const settling = queue.then(() => facilitator.settle(paymentPayload, paymentRequirements));
    queue = settling.catch(() => {});
    const receipt = await settling;
    const errorReason = await pass("after settling");
    return errorReason ? { ...receipt, success: false, errorReason } : receipt;
  },
  "/test/fault": (fault) => faults.push(fault),
  "/test/sign": ({ required, isPoor }) => {
    const client = new x402Client().register("eip155:*", new Buying(isPoor ? pauper : buyer));
    return client.setSpendControls(false).createPaymentPayload(required);
  },
  "/test/state": async () => ({
    asset,
    key,
    payTo: seller.address,
    spent: 1_000_000 - (await balance(buyer)),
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

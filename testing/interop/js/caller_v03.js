// A caller on the official JavaScript SDK for A2A 0.3. See testing/interop/README.md for how it is driven.

import { createInterface } from "node:readline";

import { ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from "a2a-js-sdk-0.3/client";
import { GrpcTransportFactory } from "a2a-js-sdk-0.3/client/grpc";

const [url, binding] = process.argv.slice(2);
const factories = { JSONRPC: JsonRpcTransportFactory, "HTTP+JSON": RestTransportFactory, GRPC: GrpcTransportFactory };
const client = await new ClientFactory({ transports: [new factories[binding]()] }).createFromUrl(url);

async function* perform({ operation, params, headers }) {
  const call = (method) => client[method](params, { serviceParameters: headers });
  if (operation === "send") yield call("sendMessage");
  else if (operation === "stream") yield* call("sendMessageStream");
  else if (operation === "subscribe") yield* call("resubscribeTask");
  else if (operation === "get") yield call("getTask");
  else yield call("cancelTask");
}

for await (const line of createInterface({ input: process.stdin })) {
  try {
    for await (const event of perform(JSON.parse(line))) console.log(JSON.stringify({ event }));
    console.log("{}");
  } catch (error) {
    console.log(JSON.stringify({ error: `${error.constructor.name}: ${error.message}` }));
  }
}

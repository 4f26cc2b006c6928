// A caller on the official JavaScript SDK for A2A 1.0. See testing/interop/README.md for how it is driven.

import { createInterface } from "node:readline";

import * as a2a from "@a2a-js/sdk";
import { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory, RestTransportFactory } from "@a2a-js/sdk/client";
import { GrpcTransportFactory } from "@a2a-js/sdk/client/grpc";

const [url, binding, version] = process.argv.slice(2);
const factories = { JSONRPC: JsonRpcTransportFactory, "HTTP+JSON": RestTransportFactory, GRPC: GrpcTransportFactory };
const transports = [new factories[binding]({ legacyCompat: { enabled: true } })];
const card = await new DefaultAgentCardResolver().resolve(url);
card.supportedInterfaces = card.supportedInterfaces.filter((it) => it.protocolVersion === version);
const client = await new ClientFactory({ transports }).createFromAgentCard(card);

const event = (value) => ({ payload: { $case: "status" in value ? "task" : "message", value } });

async function* perform({ operation, params, headers }) {
  const call = (method, type) => client[method](type.fromJSON(params), { serviceParameters: headers });
  if (operation === "send") yield event(await call("sendMessage", a2a.SendMessageRequest));
  else if (operation === "stream") yield* call("sendMessageStream", a2a.SendMessageRequest);
  else if (operation === "subscribe") yield* call("resubscribeTask", a2a.SubscribeToTaskRequest);
  else if (operation === "list") yield* (await call("listTasks", a2a.ListTasksRequest)).tasks.map(event);
  else if (operation === "get") yield event(await call("getTask", a2a.GetTaskRequest));
  else yield event(await call("cancelTask", a2a.CancelTaskRequest));
}

for await (const line of createInterface({ input: process.stdin })) {
  try {
    for await (const each of perform(JSON.parse(line))) {
      console.log(JSON.stringify({ event: a2a.StreamResponse.toJSON(each) }));
    }
    console.log("{}");
  } catch (error) {
    console.log(JSON.stringify({ error: `${error.constructor.name}: ${error.message}` }));
  }
}

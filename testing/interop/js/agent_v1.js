// An agent on the official JavaScript SDK for A2A 1.0. See testing/interop/README.md for what it does.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { promisify } from "node:util";

import { AgentCard, Message, Part, StreamResponse } from "@a2a-js/sdk";
import { LegacyA2AService, legacyGrpcService } from "@a2a-js/sdk/compat/v0_3/server/grpc";
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk/server";
import { UserBuilder, agentCardHandler, jsonRpcHandler, restHandler } from "@a2a-js/sdk/server/express";
import { A2AService, grpcService } from "@a2a-js/sdk/server/grpc";
import grpc from "@grpc/grpc-js";
import express from "express";

const said = (text) => ({ messageId: randomUUID(), role: "ROLE_AGENT", parts: [{ text }] });

function publish(bus, json) {
  const { $case, value } = StreamResponse.fromJSON(json).payload;
  bus.publish(AgentEvent[$case](value));
}

const waiting = new Map();
const paused = [];
let cancels = 0;

const executor = {
  async execute({ taskId, contextId, task, userMessage }, bus) {
    const status = (state, text) => {
      const next = { state: `TASK_STATE_${state}`, message: text && said(text) };
      publish(bus, { statusUpdate: { taskId, contextId, status: next } });
    };
    const artifact = (parts, append) =>
      publish(bus, { artifactUpdate: { taskId, contextId, artifact: { artifactId: "a", parts }, append } });
    const parts = userMessage.parts.map((part) => Part.toJSON(part));
    const word = parts[0].text;
    if (word === "reply") return publish(bus, { message: said("No task needed.") });
    if (task) {
      bus.publish(AgentEvent.task(task));
    } else {
      const history = [Message.toJSON(userMessage)];
      publish(bus, { task: { id: taskId, contextId, status: { state: "TASK_STATE_SUBMITTED" }, history } });
    }
    status("WORKING");
    if (word === "ask") return status("INPUT_REQUIRED", "Which size?");
    if (word === "fail") return status("FAILED", "Out of stock.");
    if (word === "wait") {
      status("WORKING", "Waiting.");
      await new Promise((resolve) => waiting.set(taskId, resolve));
      return status("CANCELED");
    }
    if (word === "step") {
      paused.shift()();
    } else if (word === "context" || word === "cancels") {
      const text = String(word === "context" ? contextId : cancels);
      artifact([{ text }], false);
    } else if (word === "count" || word === "paced") {
      for (const text of ["1", "2", "3"]) {
        if (word === "paced" && text !== "1") await new Promise((resolve) => paused.push(resolve));
        artifact([{ text }], text !== "1");
      }
    } else {
      artifact(parts, false);
    }
    status("COMPLETED");
  },
  async cancelTask(taskId) {
    cancels += 1;
    waiting.get(taskId)();
  },
};

const app = express();
const server = app.listen(0, "127.0.0.1");
await once(server, "listening");
const url = `http://127.0.0.1:${server.address().port}`;
const grpcServer = new grpc.Server();
const bind = promisify(grpcServer.bindAsync).bind(grpcServer);
const address = `127.0.0.1:${await bind("127.0.0.1:0", grpc.ServerCredentials.createInsecure())}`;
const card = AgentCard.fromJSON({
  name: "Scripted",
  description: "Does what one word says.",
  version: "1",
  supportedInterfaces: ["1.0", "0.3"].flatMap((protocolVersion) => [
    { url: `${url}/rpc`, protocolBinding: "JSONRPC", protocolVersion },
    { url: `${url}/rest`, protocolBinding: "HTTP+JSON", protocolVersion },
    { url: address, protocolBinding: "GRPC", protocolVersion },
  ]),
  capabilities: { streaming: true, pushNotifications: true },
  defaultInputModes: ["text/plain"],
  defaultOutputModes: ["text/plain"],
  skills: [{ id: "echo", name: "Echo", description: "Repeats.", tags: ["test"] }],
});
const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor);
const options = { requestHandler, userBuilder: UserBuilder.noAuthentication, legacyCompat: { enabled: true } };
app.use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler }));
app.use("/rpc", jsonRpcHandler(options));
app.use("/rest", restHandler(options));
grpcServer.addService(A2AService, grpcService(options));
grpcServer.addService(LegacyA2AService, legacyGrpcService(options));
console.log(url);

// An agent on the official JavaScript SDK for A2A 0.3. See testing/interop/README.md for what it does.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { promisify } from "node:util";

import { DefaultRequestHandler, InMemoryTaskStore } from "a2a-js-sdk-0.3/server";
import { UserBuilder, agentCardHandler, jsonRpcHandler, restHandler } from "a2a-js-sdk-0.3/server/express";
import { A2AService, grpcService } from "a2a-js-sdk-0.3/server/grpc";
import grpc from "@grpc/grpc-js";
import express from "express";

const textParts = (text) => [{ kind: "text", text }];
const said = (text) => ({ kind: "message", messageId: randomUUID(), role: "agent", parts: textParts(text) });

const waiting = new Map();
const paused = [];
let cancels = 0;

const executor = {
  async execute({ taskId, contextId, task, userMessage }, bus) {
    const status = (state, text) => {
      const next = { state, message: text && said(text) };
      bus.publish({ kind: "status-update", taskId, contextId, status: next, final: state !== "working" });
    };
    const artifact = (parts, append) =>
      bus.publish({ kind: "artifact-update", taskId, contextId, artifact: { artifactId: "a", parts }, append });
    const word = userMessage.parts[0].text;
    if (word === "reply") return bus.publish(said("No task needed."));
    if (!task) {
      bus.publish({ kind: "task", id: taskId, contextId, status: { state: "submitted" }, history: [userMessage] });
    }
    status("working");
    if (word === "ask") return status("input-required", "Which size?");
    if (word === "fail") return status("failed", "Out of stock.");
    if (word === "wait") {
      status("working", "Waiting.");
      await new Promise((resolve) => waiting.set(taskId, resolve));
      return status("canceled");
    }
    if (word === "step") {
      paused.shift()();
    } else if (word === "context" || word === "cancels") {
      const text = String(word === "context" ? contextId : cancels);
      artifact(textParts(text), false);
    } else if (word === "count" || word === "paced") {
      for (const text of ["1", "2", "3"]) {
        if (word === "paced" && text !== "1") await new Promise((resolve) => paused.push(resolve));
        artifact(textParts(text), text !== "1");
      }
    } else {
      artifact(userMessage.parts, false);
    }
    status("completed");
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
const card = {
  name: "Scripted",
  description: "Does what one word says.",
  version: "1",
  protocolVersion: "0.3.0",
  url: `${url}/rpc`,
  additionalInterfaces: [
    { url: `${url}/rest`, transport: "HTTP+JSON" },
    { url: address, transport: "GRPC" },
  ],
  capabilities: { streaming: true, pushNotifications: true },
  defaultInputModes: ["text/plain"],
  defaultOutputModes: ["text/plain"],
  skills: [{ id: "echo", name: "Echo", description: "Repeats.", tags: ["test"] }],
};
const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor);
const options = { requestHandler, userBuilder: UserBuilder.noAuthentication };
app.use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler }));
app.use("/rpc", jsonRpcHandler(options));
app.use("/rest", restHandler(options));
grpcServer.addService(A2AService, grpcService(options));
console.log(url);

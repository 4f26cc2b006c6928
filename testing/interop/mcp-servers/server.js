// A server on the official TypeScript MCP SDK 2.x, which speaks 2026-07-28. README.md has its tools.

import { writeFileSync } from "node:fs";
import { createServer } from "node:http";

import { toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer, createMcpHandler, inputRequired } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const annotations = { readOnlyHint: true };
const say = (text) => ({ content: [{ type: "text", text }] });
let hasGrown = false;
let handler;

// Over HTTP, each request gets a server of its own.
function desk() {
  const server = new McpServer({ name: "Desk", version: "1.0.0" });
  const adding = {
    description: "Adds two numbers.",
    inputSchema: z.object({ a: z.int(), b: z.int() }),
    outputSchema: z.object({ sum: z.int() }),
    annotations,
  };
  const add = ({ a, b }) => ({ content: [], structuredContent: { sum: a + b } });
  server.registerTool("add", adding, add);
  if (hasGrown) server.registerTool("grown", adding, add);
  server.registerTool("picture", { annotations }, () => ({
    content: [{ type: "image", data: "iVBORw==", mimeType: "image/png" }],
  }));
  server.registerTool("fail", { annotations }, () => ({ ...say("out of stock"), isError: true }));
  server.registerTool("wait", { inputSchema: z.object({ mark: z.string() }) }, ({ mark }, ctx) => {
    const { signal, notify, _meta } = ctx.mcpReq;
    signal.addEventListener("abort", () => writeFileSync(mark, ""));
    const params = { progressToken: _meta.progressToken, progress: 1, total: 2, message: "waiting" };
    return notify({ method: "notifications/progress", params }).then(() => new Promise(() => {}));
  });
  server.registerTool("book", {}, (ctx) => {
    const answer = ctx.mcpReq.inputResponses?.party;
    if (answer) return say(answer.content ? `booked ${answer.content.seats}` : answer.action);
    const requestedSchema = z.object({ seats: z.int() });
    const party = inputRequired.elicit({ message: "How many seats?", requestedSchema });
    return inputRequired({ inputRequests: { party } });
  });
  server.registerTool("grow", {}, () => {
    hasGrown = true;
    if (handler) handler.notify.toolsChanged();
    else server.registerTool("grown", adding, add);
    return say("grown");
  });
  return server;
}

if (process.argv[2] === "stdio") {
  serveStdio(desk);
} else {
  handler = createMcpHandler(desk);
  const listener = createServer(toNodeHandler(handler)).listen(0, "127.0.0.1", () => {
    console.log(`http://127.0.0.1:${listener.address().port}/mcp`);
  });
}

// A server on the official TypeScript MCP SDK 2.x that keeps a count in its process's memory.

import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

const annotations = { readOnlyHint: true };
const say = (number) => ({ content: [{ type: "text", text: String(number) }] });
let count = 0;

serveStdio(() => {
  const server = new McpServer({ name: "Counter", version: "1.0.0" });
  server.registerTool("count", { annotations }, () => say(++count));
  server.registerTool("pid", { annotations }, () => say(process.pid));
  return server;
});

// Starts the published reference server, which is on the TypeScript SDK 1.x and speaks 2025-11-25.

import { Server } from "node:net";

if (process.argv[2] !== "stdio") {
  const isOld = process.argv[2] === "sse";
  // It would listen on every interface, and cannot say which free port it got.
  const { listen } = Server.prototype;
  const print = console.log;
  console.log = () => {};
  Server.prototype.listen = function () {
    return listen.call(this, 0, "127.0.0.1", () => {
      print(`http://127.0.0.1:${this.address().port}/${isOld ? "sse" : "mcp"}`);
    });
  };
  process.argv[2] = isOld ? "sse" : "streamableHttp";
}
await import("@modelcontextprotocol/server-everything/dist/index.js");

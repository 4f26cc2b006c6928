// Drives an MCP server with an official TypeScript client. README.md has the orders that it takes.

import { createInterface } from "node:readline";

const [era, target, ...args] = process.argv.slice(2);
const isNew = era === "new";
const say = (line) => console.log(JSON.stringify(line));
const load = (current, old) =>
  import(isNew ? `@modelcontextprotocol/client${current}` : `@modelcontextprotocol/sdk/${old}.js`);

async function open() {
  if (/^https?:\/\//.test(target)) {
    const { StreamableHTTPClientTransport } = await load("", "client/streamableHttp");
    const headers = JSON.parse(process.env.MCP_HEADERS ?? "{}");
    return new StreamableHTTPClientTransport(new URL(target), { requestInit: { headers } });
  }
  const { StdioClientTransport } = await load("/stdio", "client/stdio");
  return new StdioClientTransport({ command: target, args, env: process.env });
}

const { Client } = await load("", "client/index");
const capabilities = process.env.MCP_ELICITATION ? { elicitation: { form: {}, url: {} } } : {};
const options = { capabilities, versionNegotiation: { mode: "auto" } };
const client = new Client({ name: "driver", version: "1.0.0" }, options);

let answers = [];
if (capabilities.elicitation) {
  const method = isNew ? "elicitation/create" : (await load("", "types")).ElicitRequestSchema;
  client.setRequestHandler(method, ({ params }) => {
    say({ question: params });
    return answers.length ? { action: "accept", content: answers.shift() ?? undefined } : { action: "decline" };
  });
}

async function obey(order) {
  if (order.operation === "list") return client.listTools();
  const abort = new AbortController();
  const onprogress = (progress) => {
    say({ progress });
    if (order.cancel) abort.abort();
  };
  const call = { name: order.name, arguments: order.arguments };
  const options = { onprogress, signal: abort.signal };
  try {
    return await (isNew ? client.callTool(call, options) : client.callTool(call, undefined, options));
  } catch (error) {
    if (abort.signal.aborted) return { cancelled: true };
    throw error;
  }
}

const transport = await open();
// The old client tells the version to its transport alone.
let version;
const setVersion = transport.setProtocolVersion?.bind(transport);
transport.setProtocolVersion = (agreed) => {
  version = agreed;
  setVersion?.(agreed);
};
await client.connect(transport);
say({ version: isNew ? client.getNegotiatedProtocolVersion() : version });

for await (const line of createInterface({ input: process.stdin })) {
  const order = JSON.parse(line);
  answers = order.answers ?? [];
  await obey(order).then(
    (result) => say({ result }),
    (error) => say({ error: String(error) }),
  );
}
await client.close();

// Calls to the admin listener. Only a header carries the token.

import { session } from "./session.js";

/** A tag for templates, which keeps each value within its segment. */
export const path = (texts, ...values) => String.raw(texts, ...values.map(encodeURIComponent));

/** `?name=value`, of the parameters that have one. */
export function query(parameters) {
  const text = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  return text.size ? `?${text}` : "";
}

/** The reply's JSON, or null if it has none. */
export async function get(address, parameters = {}) {
  const reply = await request(address + query(parameters));
  return reply.status === 204 ? null : reply.json();
}

/** The body is JSON as text, so that its numbers stay as they were typed. */
export async function post(address, body = "{}") {
  return (await request(address, { method: "POST", body })).json();
}

export async function download(address, filename) {
  const bytes = await (await request(address)).arrayBuffer();
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  link.download = filename;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export async function request(address, options, token = session.token()) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const signal = AbortSignal.timeout(60_000);
  const reply = await fetch(address, { headers, signal, redirect: "error", ...options }).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (reply.ok) return reply;
  if (reply.status === 401 && token === session.token()) session.close();
  const said = (await reply.json().catch(() => null))?.error?.message;
  const message = said ?? `the server answered ${reply.status}`;
  const sentence = message[0].toUpperCase() + message.slice(1).replace(/\.?$/, ".");
  throw Object.assign(new Error(sentence), { status: reply.status });
}

// A named operator's work. Takes the console's address, their token, the callers' address, and the
// URL of a webhook that fails.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";

import { watching } from "./browser.js";

const [address, token, callers, failing] = process.argv.slice(2);
const BY_OPERATOR = "by the operator night-shift";

async function post(route, body) {
  const headers = { "x-api-key": "acme", "content-type": "application/json", "a2a-version": "1.0" };
  const reply = await fetch(new URL(route, callers), { method: "POST", headers, body: JSON.stringify(body) });
  assert.equal(reply.status, 200);
  return reply.json();
}

async function call(skill, input, more = {}) {
  const message = { messageId: randomUUID(), role: "ROLE_USER", parts: [{ data: { skill, input } }] };
  return (await post("/message:send", { message, configuration: { returnImmediately: true, ...more } })).task.id;
}

const visit = (page, name) => page.getByRole("navigation", { name: "Pages" }).getByRole("link", { name }).click();

async function confirm(page, name) {
  await page.getByRole("button", { name }).click();
  await page.getByRole("dialog").getByRole("button", { name }).click();
}

/** The ratio of an element's text to its background, as WCAG defines it. It runs in the page. */
function contrast(element) {
  const linear = (value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
  const luminance = (colour) => {
    const [red, green, blue] = colour.match(/[\d.]+/g).map((value) => linear(value / 255));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const { color, backgroundColor } = getComputedStyle(element);
  const both = [color, backgroundColor].map(luminance);
  return Math.max(...both) / Math.min(...both);
}

async function retriesAWebhook(page) {
  const id = await call("say", "hooked", { taskPushNotificationConfig: { url: failing } });
  await visit(page, "Webhooks");
  const row = page.getByRole("row", { name: /Given up/ });
  const [key, since] = [await row.getAttribute("data-key"), await row.locator("time").getAttribute("datetime")];
  // The retry comes well after the task's last change.
  await page.waitForTimeout(2500);
  await row.getByRole("button", { name: "Retry" }).click();
  await page.mouse.move(0, 0);
  const retried = row.and(page.locator(`:not([data-key="${key}"])`));
  assert.equal(await retried.locator("time").getAttribute("datetime"), since);
  await retried.getByRole("link").click();
  await page.getByText(`Audit: RetryWebhook, retried, ${BY_OPERATOR}`).waitFor();

  await visit(page, "Audit");
  await page.getByLabel("Task").fill(`…${id.slice(-8)}`);
  await page.getByLabel("Task").press("Enter");
  await page.waitForURL(/task=/);
  await page.getByRole("row", { name: `RetryWebhook ${BY_OPERATOR}` }).waitFor();
}

async function decidesAmongMany(page) {
  const ids = [];
  for (let number = 1; number <= 62; number++) ids.push(await call("book", `table ${number}`));
  await visit(page, "Approvals");
  await page.getByRole("link", { name: "Newer" }).click();
  const card = (number) => page.getByRole("article").filter({ hasText: `"table ${number}"` });
  await card(61).waitFor();
  await post(`/tasks/${ids[60]}:cancel`, {});
  await card(61).getByText("Canceled by key:acme").waitFor();

  const other = await page.context().newPage();
  await other.goto(`${address}#/tasks/${ids[61]}`);
  await other.getByRole("link", { name: "Decide" }).click();
  await other.getByRole("article").getByText('"table 62"').waitFor();
  const grant = other.getByRole("button", { name: "Grant" });
  for (const colorScheme of ["dark", "light"]) {
    await other.emulateMedia({ colorScheme });
    assert.ok((await grant.evaluate(contrast)) >= 4.5, colorScheme);
  }
  await grant.click();
  await other.close();
  await card(62).getByText(`Granted ${BY_OPERATOR}`).waitFor();
}

async function findsAndCancels(page) {
  await call("wait", "first");
  await call("wait", "second");
  await visit(page, "Tasks");
  await page.getByLabel("Skill").fill("wait");
  await page.getByLabel("Skill").press("Enter");
  await page.getByRole("button", { name: "Cancel all unfinished" }).waitFor();
  const top = page.locator("tbody tr").first();
  await top.hover();
  await call("wait", "third");
  await page.getByText("Paused while you point at the list").waitFor();
  await page.mouse.down();
  await page.mouse.up();
  await page.locator(".timeline").getByText("second").waitFor();

  await confirm(page, "Cancel the task");
  await page.getByText(`Audit: CancelTask, canceled, ${BY_OPERATOR}`).waitFor();
  await page.getByRole("link", { name: "← Tasks" }).click();
  assert.equal(await page.getByLabel("Skill").inputValue(), "wait");
  await confirm(page, "Cancel all unfinished");
  await page.getByText("Canceled 2 tasks.").waitFor();
  await page.mouse.move(0, 0);
  await page.getByRole("row", { name: /^Canceled wait "third" .* [\d.]+ m?s$/ }).waitFor();

  const opened = page.context().waitForEvent("page");
  await top.getByRole("link").click({ modifiers: ["ControlOrMeta"] });
  await (await opened).getByRole("heading", { name: "Timeline" }).waitFor();
  await page.getByLabel("Before").fill("2001-01-01T00:00");
  await page.getByRole("button", { name: "Search" }).click();
  await page.getByText("No task matches").waitFor();
}

async function fitsATablet(page) {
  await page.setViewportSize({ width: 768, height: 900 });
  await visit(page, "Payments");
  await page.getByText("No payments yet").waitFor();
  await visit(page, "Audit");
  await page.locator("td time").first().waitFor();
  const tops = await page.locator("#bar nav a").evaluateAll((all) => all.map((one) => one.offsetTop));
  assert.equal(new Set(tops).size, 1);
  assert.equal(await page.locator("td time").first().evaluate((time) => time.getClientRects().length), 1);
}

await watching(address, async (context) => {
  const page = await context.newPage();
  await page.goto(`${address}#token=${token}`);
  await page.getByText("Signed in as night-shift").waitFor();
  for (const step of [retriesAWebhook, decidesAmongMany, findsAndCancels, fitsATablet]) await step(page);

  await page.getByRole("button", { name: "Sign out" }).click();
  for (const tab of context.pages()) await tab.getByLabel("Admin token").waitFor();
});

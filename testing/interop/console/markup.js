// A caller's markup, on each page that shows it. Takes the console's address, its token and the markup.
// One task has echoed that, and another waits for approval.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";

import { watching } from "./browser.js";

const [address, token, markup] = process.argv.slice(2);

await watching(address, async (context) => {
  const page = await context.newPage();
  const assertInert = async () =>
    assert.equal(await page.locator('main :is(img, script, iframe, a:not([href^="#/"]))').count(), 0);
  const signIn = async (token) => {
    await page.getByLabel("Admin token").fill(token);
    await page.getByRole("button", { name: "Sign in" }).click();
  };
  await page.goto(`${address}/#/tasks?agent=open`);
  await signIn("a-guess");
  await page.getByText("That is not this server's admin token.").waitFor();
  await signIn(token);

  await page.getByRole("link", { name: markup }).waitFor();
  await assertInert();
  await page.getByRole("link", { name: markup }).click();
  await page.locator(".timeline").getByText(markup, { exact: true }).first().waitFor();
  await page.locator(".artifact").getByText("javascript:alert(1)", { exact: true }).waitFor();
  await assertInert();

  const saving = page.waitForEvent("download");
  await page.getByRole("button", { name: "Download file" }).click();
  const saved = await saving;
  assert.equal(saved.suggestedFilename(), "page.html");
  assert.equal(await readFile(await saved.path(), "utf8"), markup);

  await page.getByRole("link", { name: "Approvals" }).click();
  const input = await page.locator("article pre").first().textContent();
  for (const exact of [
    '"amount": 9007199254740993',
    '"rate": 1.10',
    String.raw`"to": "a\u202eb"`,
    JSON.stringify(markup),
  ]) {
    assert.ok(input.includes(exact), `${exact} is not in ${input}`);
  }
  await assertInert();
  await page.getByLabel("Reason for denying").fill("Too much.");
  await page.getByRole("button", { name: "Deny" }).click();
  await page.getByText("Denied").waitFor();

  await page.getByRole("button", { name: "Sign out" }).click();
  await page.reload();
  await page.getByLabel("Admin token").waitFor();
});

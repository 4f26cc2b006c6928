// A person opens a caller's link, and signs in at Gitea: connect.js LINK CALLER USER PASSWORD

import assert from "node:assert/strict";

import { PATIENCE, launch } from "./browser.js";

const [link, caller, user, password] = process.argv.slice(2);
const browser = await launch();
try {
  const context = await browser.newContext();
  context.setDefaultTimeout(PATIENCE);
  await context.route(
    (url) => !["127.0.0.1", "localhost"].includes(url.hostname),
    (route) => route.abort(),
  );
  const page = await context.newPage();
  await page.goto(link);
  assert.equal(await page.getByRole("heading").innerText(), `Let ${caller} use your account?`);
  await page.getByRole("button", { name: "Continue to sign in" }).click();
  await page.locator("#user_name").fill(user);
  await page.locator("#password").fill(password);
  await page.locator("#password").press("Enter");
  await page.locator("#authorize-app").click();
  await page.getByRole("heading", { name: "Your account is connected" }).waitFor();

  assert.equal((await page.goto(link)).status(), 410);
} finally {
  await browser.close();
}

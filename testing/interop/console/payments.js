// The page of payments, with one that is paid and one that is not. Takes the console's address.

import assert from "node:assert/strict";

import { watching } from "./browser.js";

const [address] = process.argv.slice(2);

await watching(address, async (context) => {
  const page = await context.newPage();
  await page.goto(address);
  await page.getByRole("navigation").getByRole("link", { name: "Payments 1" }).click();
  const paid = page.getByRole("row", { name: /^Paid run x402-.* 0x\w{64} .* 10,000 units/ });
  await paid.waitFor();
  await page.getByLabel("Show").selectOption("yes");
  await paid.waitFor({ state: "detached" });
  await page.getByRole("row", { name: /^Unpaid run/ }).getByRole("link").click();
  await page.getByText("Audit: Payment").first().waitFor();
  assert.match(page.url(), /#\/tasks\//);
});

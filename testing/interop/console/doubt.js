// A payment whose outcome is in doubt. Takes the console's address, and "open" or "resolved".

import assert from "node:assert/strict";

import { watching } from "./browser.js";

const [address, stage] = process.argv.slice(2);

await watching(address, async (context) => {
  const page = await context.newPage();
  await page.goto(address);
  const isOpen = stage === "open";
  await page.getByRole("link", { name: isOpen ? "Payments 1" : "Payments", exact: true }).click();
  const row = page.getByRole("row", { name: isOpen ? /^Unconfirmed run x402-/ : /^Paid run x402-.* by an operator's decision/ });
  await row.getByRole("link").click();
  if (isOpen) {
    await page.getByText("None so far.").waitFor();
    assert.equal(await page.getByRole("link", { name: "Decide" }).count(), 0);
    await page.getByRole("button", { name: "Cancel the task" }).click();
    await page.getByRole("dialog").getByRole("button", { name: "Cancel the task" }).click();
    await page.getByRole("alert").getByText(/can no longer be canceled/).waitFor();
  } else {
    await page.locator(".artifact").getByText("goods").waitFor();
    await page.getByText("Audit: ResolvePayment").waitFor();
  }
});

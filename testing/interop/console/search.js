// The search of an agent's skills. Takes the console's address and its token.

import assert from "node:assert/strict";

import { watching } from "./browser.js";

const [address, token] = process.argv.slice(2);

await watching(address, async (context) => {
  const page = await context.newPage();
  await page.goto(`${address}#token=${token}`);
  await page.getByRole("navigation").getByRole("link", { name: "Agents" }).click();
  const [box, ids] = [page.getByRole("searchbox"), page.locator("summary b")];
  await box.fill("penguins");
  await page.getByText("No skill matches.").waitFor();
  assert.equal(await ids.count(), 0);
  await box.fill("wages");
  await ids.waitFor();
  assert.deepEqual(await ids.allTextContents(), ["job7"]);
  await box.fill("");
  await ids.nth(9).waitFor();
});

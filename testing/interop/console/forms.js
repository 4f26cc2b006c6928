// A large API's skills, and one skill's form. Takes the console's address and its token.

import assert from "node:assert/strict";

import { watching } from "./browser.js";

const [address, token] = process.argv.slice(2);

await watching(address, async (context) => {
  const page = await context.newPage();
  await page.route("**/api/agents", (route) => route.abort());
  await page.goto(`${address}#token=${token}`);
  await page.getByRole("navigation").getByRole("link", { name: "Agents" }).click();
  await page.getByText("The server does not answer.").waitFor();
  await page.unroute("**/api/agents");
  await page.getByRole("button", { name: "Show more (182 left)" }).click();
  assert.equal(await page.locator("summary b").count(), 30);

  await page.getByRole("searchbox").fill("book parcel");
  await page.locator("summary", { hasText: "book" }).click();
  await page.getByRole("link", { name: "Link to this skill" }).click();
  await page.getByRole("link", { name: "All agents and skills" }).waitFor();
  await page.reload();
  assert.equal(await page.locator(".prose b").textContent(), "parcel");
  assert.equal(await page.locator(".prose code").textContent(), "weight");

  const [asJson, whole] = [page.getByLabel("Edit as JSON"), page.getByLabel("Whole input")];
  const [weight, city, run] = [page.getByLabel("weight"), page.getByLabel("city"), page.getByRole("button", { name: "Run" })];
  await asJson.check();
  for (const unfit of ['{"colour": "red"}', '{"note": "two\\nlines"}', '{"address": {}}', "[]"]) {
    await whole.fill(unfit);
    await asJson.click();
    await page.getByText("so it stays JSON").waitFor();
    assert.deepEqual([await asJson.isChecked(), await whole.inputValue()], [true, unfit]);
  }
  await whole.fill('{ "weight": 9007199254740993, "note": "a, \\"b\\"", "address": { "street": "Main" } }');
  await asJson.uncheck();
  assert.equal(await weight.inputValue(), "9007199254740993");
  await page.locator(".field", { has: city }).getByText("needed with any of these").waitFor();
  await run.click();
  assert.equal(await city.evaluate((field) => field.validity.valueMissing), true);

  await page.getByLabel("street").fill("");
  assert.equal(await city.evaluate((field) => field.validity.valid), true);
  await city.fill("Oslo");
  await weight.fill(".5");
  await page.setViewportSize({ width: 1000, height: 500 });
  await run.dblclick({ delay: 100 });
  await page.locator(".result").getByText("Completed").waitFor();
  await page.waitForFunction(() => document.querySelector(".result").getBoundingClientRect().top < 300);
});

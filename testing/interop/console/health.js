// The health page of a server whose upstream has gone. Takes the console's address and its token.

import assert from "node:assert/strict";

import { watching } from "./browser.js";

const [address, token] = process.argv.slice(2);

await watching(address, async (context) => {
  const page = await context.newPage();
  await page.goto(`${address}#token=${token}`);
  await page.getByRole("link", { name: "Health" }).click();
  await page.getByRole("heading", { name: "Configuration In force" }).waitFor();
  const row = (section, name) => page.getByRole("region", { name: section, exact: true }).getByRole("row", { name });
  await row("Sources", /^shop \/ openapi Healthy .*204 × 2, 503 × 1 3 /).waitFor();
  await row("Skills", /^book shop 2 [\d.]+ 0 [\d.]+ m?s/).waitFor();
  await row("Callers", /^key:zeta 2 [\d.]+ 2 /).waitFor();
  await row("Commonest wrong tries", /weight.* book shop 2 by 2 callers/).waitFor();
  await row("Latest wrong tries", /<b>light<\/b>/).waitFor();

  await page.setViewportSize({ width: 360, height: 740 });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  await row("Sources", /^front \/ upstream (Failing|Down)/).getByRole("link").click();
  await page.getByRole("region", { name: "Cause" }).getByText(/http:\/\/127\.0\.0\.1:\d+.*refused/s).waitFor();
});

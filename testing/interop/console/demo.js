// A newcomer's first minutes with `duta demo`. Takes the console's address, as the demo prints it.

import assert from "node:assert/strict";

import { watching } from "./browser.js";

const [address] = process.argv.slice(2);

async function open(context, name) {
  const page = await context.newPage();
  await page.goto(address);
  await page.getByRole("navigation").getByRole("link", { name }).click();
  return page;
}

async function run(page, name, weight, mode) {
  const skill = page.locator("details", { has: page.locator("summary", { hasText: name }) });
  await skill.locator("summary").press("Enter");
  await skill.getByLabel("mode").selectOption({ label: mode });
  await skill.getByLabel("weight_kg").fill(weight);
  await skill.getByLabel("weight_kg").press("Enter");
  return skill;
}

await watching(address, async (context) => {
  const list = await open(context, "Tasks");
  await list.getByText("No tasks yet").waitFor();
  assert.doesNotMatch(list.url(), /token/);

  const forms = await open(context, "Agents");
  await (await run(forms, "Quote freight", "2.1", "air")).getByText('"total_usd": 33.25').first().waitFor();
  const quoted = list.getByRole("row", { name: /Completed quote .*2\.1.* console freight/ });
  await quoted.getByRole("link").focus();

  const booking = await run(forms, "Book a parcel", "150", "sea");
  await booking.getByText("Needs approval", { exact: true }).waitFor();
  await list.getByRole("row", { name: /Needs approval book/ }).waitFor();
  assert.equal(await quoted.locator(":focus").count(), 1, "a new row took the focus");

  await booking.getByRole("link", { name: "Decide" }).click();
  const approval = forms.getByRole("article");
  await approval.getByText('"weight_kg": 150').waitFor();
  await approval.getByRole("button", { name: "Grant" }).click();
  await approval.getByText("Granted").waitFor();

  await list
    .getByRole("row", { name: /Completed book/ })
    .getByRole("link")
    .click();
  await list.getByText("Audit: GrantApproval").waitFor();
  await list.getByText('"status": "booked"').first().waitFor();

  await list.getByRole("link", { name: "Audit records" }).click();
  await list.getByRole("row", { name: /SendMessage by the operator admin.json book Needs approval console/ }).waitFor();
  await list.getByRole("link", { name: "Overview" }).click();
  await list.getByText("2 tasks kept").waitFor();
  await list.getByText("2 calls", { exact: true }).waitFor();

  const quote = await run(await open(context, "Agents"), "Quote freight", "2.1", "air");
  await quote.getByText('"total_usd": 33.25').first().waitFor();
  await quote.getByLabel("Edit as JSON").check();
  assert.equal(await quote.getByLabel("Whole input").inputValue(), '{"weight_kg":2.1,"mode":"air"}');
  await quote.getByLabel("Whole input").fill('{"weight_kg": 7, "mode": "sea"}');
  await quote.getByRole("button", { name: "Run" }).click();
  await quote.getByText('"mode": "sea"').first().waitFor();
});

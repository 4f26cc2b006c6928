// The console of a replica that has had no call itself. Takes its address and its token.

import { watching } from "./browser.js";

const [address, token] = process.argv.slice(2);

await watching(address, async (context) => {
  const page = await context.newPage();
  await page.goto(`${address}#token=${token}`);
  await page.getByText("2 tasks kept").waitFor();
  await page.getByRole("link", { name: "Running tasks 0" }).waitFor();

  await page.getByRole("link", { name: "Approvals 1" }).click();
  await page.getByRole("button", { name: "Grant" }).click();
  await page.getByRole("article").getByText("Granted").waitFor();

  await page.getByRole("link", { name: "Tasks", exact: true }).click();
  await page.getByRole("row", { name: /^Completed .*"book"/ }).waitFor();
  await page.getByRole("row", { name: /^Working .*"wait"/ }).getByRole("link").click();
  await page.getByRole("button", { name: "Cancel the task" }).click();
  await page.getByRole("dialog").getByRole("button", { name: "Cancel the task" }).click();
  await page.getByText("Audit: CancelTask, canceled, by the operator admin_token").waitFor();
});

// The notice of a failed reload, which comes and goes with the fault.
// Takes the console's address, its token, and the server's configuration file.

import { readFile, writeFile } from "node:fs/promises";

import { watching } from "./browser.js";

const [address, token, file] = process.argv.slice(2);

await watching(address, async (context) => {
  const [page, good] = [await context.newPage(), await readFile(file, "utf8")];
  await page.goto(`${address}#token=${token}`);
  await page.getByRole("heading", { name: "Overview" }).waitFor();
  const notice = page.getByRole("alert").getByText(/The last reload failed.*NOT_SET is unset/s);
  await writeFile(file, `${good}\nagents.a.name = "\${NOT_SET}"`);
  await notice.waitFor();
  await page.getByRole("navigation").getByRole("link", { name: "Tasks" }).click();
  await notice.waitFor();
  await writeFile(file, `${good}\naudit = false`);
  await notice.waitFor({ state: "detached" });
  await page.getByText("need a restart: audit").waitFor();
});

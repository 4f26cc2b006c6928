// Headless Chromium on the console, noting whatever the page must never do.

import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";

import { chromium } from "playwright-core";

/** Turns a hang into a failure. It is no target for speed. */
export const PATIENCE = 90_000;

export function launch() {
  return chromium.launch({
    executablePath: fileURLToPath(new URL("chromium", import.meta.url)),
    // Chromium does not start as root with its sandbox.
    chromiumSandbox: process.getuid() !== 0,
    args: ["--disable-gpu", "--disable-background-networking", "--disable-component-update"],
    timeout: PATIENCE,
  });
}

/** Runs `visit`, and fails if any page broke the security policy, threw, or asked another origin. */
export async function watching(address, visit) {
  const browser = await launch();
  try {
    const context = await browser.newContext();
    context.setDefaultTimeout(PATIENCE);
    const [faults, { origin }] = [[], new URL(address)];
    await context.route(
      (url) => url.origin !== origin,
      (route) => {
        faults.push(`asked for ${route.request().url()}`);
        return route.abort();
      },
    );
    await context.exposeFunction("noteFault", (fault) => faults.push(fault));
    await context.addInitScript(() =>
      addEventListener("securitypolicyviolation", (event) => noteFault(`broke ${event.violatedDirective}`)),
    );
    context.on("weberror", (error) => faults.push(`threw ${error.error().stack}`));
    context.on("dialog", (dialog) => {
      faults.push(`opened a dialog: ${dialog.message()}`);
      return dialog.dismiss();
    });
    await visit(context).catch(async (error) => {
      const shown = await Promise.all(context.pages().map((page) => page.locator("body").ariaSnapshot()));
      throw new Error([error.message, ...faults, ...shown].join("\n"), { cause: error });
    });
    assert.deepEqual(faults, []);
  } finally {
    await browser.close();
  }
}

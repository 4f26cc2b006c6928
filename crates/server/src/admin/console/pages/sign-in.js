// Asks for the admin token.

import { request } from "../api.js";
import { h, patch } from "../dom.js";
import { session } from "../session.js";

export function signIn(onSignedIn) {
  const input = h("input", {
    id: "token",
    type: "password",
    required: true,
    pattern: String.raw`\s*[!-~]+\s*`,
    autocomplete: "off",
  });
  const trouble = h("div", { role: "alert" });
  const onsubmit = async (event) => {
    event.preventDefault();
    try {
      await request("api/history", {}, input.value.trim());
      session.open(input.value.trim());
      onSignedIn();
    } catch (error) {
      const words = error.status === 401 ? "That is not this server's admin token." : error.message;
      patch(trouble, h("p", { class: "notice bad" }, words));
    }
  };
  return h(
    "form",
    { class: "card sign-in", onsubmit },
    h("img", { src: "console/icon.svg", alt: "", width: 36, height: 36 }),
    h("h1", {}, "Sign in to Duta"),
    h(
      "p",
      { class: "muted" },
      "Use your own token if you are a named operator. Another is in ",
      h("code", {}, "admin.json"),
      " in the server's data directory. A caller's key does not work here.",
    ),
    h("div", { class: "field" }, h("label", { for: "token" }, "Admin token"), input),
    trouble,
    h("button", { class: "primary" }, "Sign in"),
  );
}

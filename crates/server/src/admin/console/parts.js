// The parts of messages and artifacts. Whatever they hold is shown as text, a URL too.

import { h } from "./dom.js";
import { counted } from "./widgets.js";

/** `action` may add a button to the part at each place. */
export function parts({ shown, omitted }, action = () => null) {
  const one = (part, place) =>
    (part.kind !== "text" || part.text !== "") &&
    h("div", { class: "part" }, body(part), footer(part, action(part, place)));
  return [
    shown.map(one),
    omitted > 0 && h("p", { class: "muted" }, `And ${counted(omitted, "more part")}.`),
  ];
}

/** It can be scrolled, so the keyboard must be able to reach it. */
export const code = (text) => h("pre", { tabindex: 0 }, text);

function body({ kind, text, filename }) {
  if (kind === "text") return h("p", { class: "text" }, text);
  if (kind === "file") return h("p", { class: "text" }, filename || "A file");
  return code(text);
}

function footer({ kind, isCut, bytes, mediaType }, button) {
  const notes = [
    kind === "url" && "A file's address, which is not opened here",
    kind === "file" && mediaType,
    (kind === "file" || isCut) && counted(bytes, "byte"),
    isCut && "only the start is shown",
  ].filter(Boolean);
  return (notes.length > 0 || button) && h("footer", {}, h("span", {}, notes.join(" · ")), button);
}

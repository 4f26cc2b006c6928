// Keeping a part of a page current, without getting in its reader's way.

import { h, patch } from "./dom.js";

const PERIOD = 1500;

/**
 * Does `work` over and over while the tab is in view, until `signal` aborts. Returns a function
 * that has it done again at once. The pauses start at `period`, and double up to the usual one.
 */
export function poll(signal, work, period = PERIOD) {
  let wake = () => {};
  let isAsked = false;
  document.addEventListener("visibilitychange", () => wake(), { signal });
  (async () => {
    for (let isFirst = true; !signal.aborted; isFirst = false) {
      const [began, wasAsked] = [performance.now(), isAsked];
      isAsked = false;
      if (isFirst || wasAsked || !document.hidden) await work(wasAsked);
      // A slow answer is asked for less often, so that an open page never keeps the store busy.
      const pause = Math.min(Math.max(period, (performance.now() - began) * 10), 30_000);
      period = Math.min(period * 2, PERIOD);
      if (!isAsked) await new Promise((resolve) => setTimeout((wake = resolve), pause));
    }
  })();
  return () => {
    isAsked = true;
    wake();
  };
}

/**
 * An element that shows what `render` resolves to. After an error it keeps what it had, and says so.
 */
export function live(signal, render, period) {
  const trouble = h("div", { role: "alert" });
  const content = h("div", { class: "stack" }, h("p", { class: "loading" }, "Loading…"));
  const paused = h("p", { class: "paused notice plain", hidden: true }, "Paused while you point at the list");
  let hasContent = false;
  const update = async (wasAsked) => {
    try {
      const nodes = h("div", {}, await render());
      paused.hidden = wasAsked || keepsPointedRow(content, nodes);
      if (paused.hidden && (wasAsked || keepsHeldRows(content, nodes))) {
        patch(content, [...nodes.childNodes]);
        hasContent = true;
      }
      patch(trouble);
    } catch (error) {
      const note = hasContent ? " What is shown may be out of date." : "";
      patch(trouble, h("p", { class: "notice bad" }, error.message + note));
      if (!hasContent) patch(content);
    }
  };
  const refresh = poll(signal, update, period);
  content.onpointerleave = () => paused.hidden || refresh();
  return { node: h("div", { class: "live" }, trouble, content, paused), refresh };
}

/** A list waits rather than put another row under the mouse, which may be about to click. */
function keepsPointedRow(content, next) {
  const pointed = matchMedia("(hover: hover)").matches && content.querySelector("tr[data-key]:hover");
  if (!pointed) return true;
  const list = next.querySelectorAll("tbody")[[...content.querySelectorAll("tbody")].indexOf(pointed.parentElement)];
  return list?.rows[pointed.sectionRowIndex]?.dataset.key === pointed.dataset.key;
}

/** A list waits rather than drop a row in which its reader has the keyboard or a selection. */
function keepsHeldRows(content, next) {
  const selection = getSelection();
  const selected = selection.isCollapsed ? null : selection.anchorNode?.parentElement;
  return [content.querySelector(":focus-visible"), selected].every((held) => {
    const key = content.contains(held) && held.closest("tr[data-key]")?.dataset.key;
    return !key || next.querySelector(`[data-key="${CSS.escape(key)}"]`);
  });
}

/** Resolves to what `load` gives, trying it again until it succeeds. `onError` is told of each failure. */
export function once(signal, load, onError) {
  const loaded = new AbortController();
  return new Promise((resolve) => {
    const succeed = (value) => {
      loaded.abort();
      resolve(value);
    };
    poll(AbortSignal.any([signal, loaded.signal]), () => load().then(succeed, onError));
  });
}

// The small things that several pages show.

import { path } from "./api.js";
import { h } from "./dom.js";

/** Each state or outcome's words, and its colour. */
const STATES = {
  submitted: ["Submitted", "busy"],
  working: ["Working", "busy"],
  input_required: ["Needs input", "wait"],
  auth_required: ["Needs sign-in", "wait"],
  awaiting_approval: ["Needs approval", "wait"],
  completed: ["Completed", "good"],
  failed: ["Failed", "bad"],
  rejected: ["Rejected", "bad"],
  refused: ["Refused", "bad"],
  canceled: ["Canceled", "plain"],
};

/** The states that a task is counted and searched by. Two kinds of waiting share one. */
export const TASK_STATES = [
  "submitted",
  "working",
  "input_required",
  "auth_required",
  "completed",
  "failed",
  "rejected",
  "canceled",
].map((state) => [
  state,
  state === "auth_required" ? "Needs sign-in or approval" : STATES[state][0],
  STATES[state][1],
]);

export const badge = (words, tone = "plain") => h("span", { class: `badge ${tone}` }, words);

export const stateBadge = (state) =>
  badge(...(Object.hasOwn(STATES, state) ? STATES[state] : [sentenceCase(state)]));

export const taskBadge = (task) => stateBadge(task.awaitsApproval ? "awaiting_approval" : task.state);

export function sentenceCase(name) {
  const words = name.replace(/(?<=[a-z])(?=[A-Z])|_/g, " ").toLowerCase();
  return words.charAt(0).toUpperCase() + words.slice(1);
}

/** Escapes, as JSON would, whatever could hide or reorder the text around it. */
export function visible(text) {
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const hidden = /(?![\n\t ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]/gu;
  return text.replace(hidden, (character) => character.split("").map(escape).join(""));
}

export const callerName = (name, actors) =>
  h(
    "span",
    { class: "caller" },
    visible(name),
    actors?.length > 0 && h("small", {}, ` through ${visible(actors.join(", "))}`),
  );

/** A name as the store has it. A bare one is that of an API key, as it is for `duta audit`. */
export function storedCaller(name) {
  return !name || /^(local|front|console|anonymous)$|^key:|#/.test(name) ? name : `key:${name}`;
}

export const taskAddress = (id) => path`#/tasks/${id}`;

/** Ids begin with the time, so their ends are what tell them apart. */
export const taskLink = (id) => h("a", { class: "id", href: taskAddress(id), title: id }, `…${id.slice(-8)}`);

/** How long a task took. */
export const took = (began, ended) => duration(Math.max(Date.parse(ended) - Date.parse(began), 0) / 1000);

/** Shows a description, which the server has read as Markdown into texts and `[tag, children]`. */
export function prose(tree) {
  const node = (one) => (typeof one === "string" ? one : h(one[0], {}, one[1].map(node)));
  return h("div", { class: "prose" }, tree.map(node));
}

/** Shows as code what a plain text has between backticks. */
export const withCode = (text) => text.split(/`([^`]+)`/).map((piece, at) => (at % 2 ? h("code", {}, piece) : piece));

export const trouble = (words) => h("p", { class: "notice bad text", role: "alert" }, words);

export const count = (number) => number.toLocaleString("en");

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function duration(seconds) {
  const [size, unit] = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
    [1, "s"],
  ].find(([size]) => seconds >= size) ?? [0.001, "ms"];
  return `${Number((seconds / size).toPrecision(seconds / size < 100 ? 2 : 3))} ${unit}`;
}

/** The time of day, after the date unless that is today's. */
export function moment(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  const day = isToday ? "" : `${date.toLocaleDateString(undefined, { dateStyle: "medium" })}, `;
  const text = day + date.toLocaleTimeString(undefined, { hourCycle: "h23" });
  return h("time", { datetime: date.toISOString(), title: date.toISOString() }, text);
}

export const heading = (title, about) =>
  h("header", { class: "heading" }, h("h1", {}, title), h("p", {}, about));

export const empty = (title, ...advice) =>
  h("div", { class: "card empty", "data-key": "empty" }, h("h2", {}, title), h("p", {}, advice));

export const facts = (pairs) =>
  h(
    "dl",
    { class: "facts" },
    pairs.map(([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );

/** A button that waits for `action`, and shows why it failed. */
export function actionButton(words, action, attributes = {}) {
  const onclick = async ({ currentTarget: button }) => {
    if (button.isBusy) return;
    button.isBusy = true;
    await action().catch((error) => announce(error.message, "bad"));
    button.isBusy = false;
  };
  return h("button", { type: "button", ...attributes, onclick }, words);
}

/** A button for an `action` that cannot be undone, which first asks whether that is meant. */
export function confirmedButton(words, question, consequence, action) {
  const confirm = () =>
    new Promise((resolve) => {
      const choice = (words, value, attributes) =>
        h("button", { ...attributes, onclick: () => dialog.close(value) }, words);
      const onclose = () => {
        dialog.remove();
        resolve(dialog.returnValue === "yes");
      };
      const dialog = h(
        "dialog",
        { class: "card stack", "aria-label": question, onclose },
        h("h2", {}, question),
        h("p", { class: "muted" }, consequence),
        h("footer", {}, choice("Go back", "no", { autofocus: true }), choice(words, "yes", { class: "danger" })),
      );
      document.body.append(dialog);
      dialog.showModal();
    });
  return actionButton(words, async () => (await confirm()) && action(), { class: "danger" });
}

/** Says something for a few seconds, at the edge of the window. */
export function announce(words, tone) {
  document.querySelector(".toast")?.remove();
  const toast = h("p", { class: `toast notice ${tone}`, role: "alert" }, words);
  document.body.append(toast);
  setTimeout(() => toast.remove(), 6000);
}

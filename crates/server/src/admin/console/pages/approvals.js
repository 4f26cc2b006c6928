// The calls that wait for a person.

import { get, path, post } from "../api.js";
import { h } from "../dom.js";
import { live } from "../live.js";
import { code } from "../parts.js";
import {
  actionButton,
  badge,
  callerName,
  empty,
  facts,
  heading,
  moment,
  taskLink,
  visible,
} from "../widgets.js";

export function approvals({ signal, refreshBar }) {
  // A call keeps its place once it is decided, or the next one's Grant would slide under the pointer.
  const shown = new Map();
  const decide = async (approval, verb, body) => {
    try {
      await post(path`approvals/${approval.taskId}/${verb}`, body);
      approval.outcome = verb === "grant" ? ["Granted", "good"] : ["Denied", "bad"];
      document.getElementById(approval.key)?.focus();
    } finally {
      list.refresh();
      refreshBar();
    }
  };
  const list = live(signal, async () => {
    const { approvals, hasMore } = await get("api/approvals");
    shown.forEach((approval) => (approval.isWaiting = false));
    for (const approval of approvals) {
      const key = `${approval.taskId}-${approval.time}`;
      if (!shown.has(key)) shown.set(key, { ...approval, key });
      shown.get(key).isWaiting = true;
    }
    if (shown.size === 0)
      return empty(
        "Nothing is waiting",
        "A call waits here when its skill's ",
        h("code", {}, "approval"),
        " rule is true of it.",
      );
    return [
      [...shown.values()].map((approval) => card(approval, decide)),
      hasMore &&
        h("p", { class: "muted", "data-key": "more" }, "More are waiting, and appear as these are decided."),
    ];
  });
  return [heading("Approvals", "Oldest first. A grant lets exactly this input run, once."), list.node];
}

function card(approval, decide) {
  const { key, taskId, agent, skill, caller, actors, time, input, sentWith, isWaiting } = approval;
  const outcome = approval.outcome ?? (isWaiting ? null : ["No longer waiting"]);
  const deny = () =>
    decide(approval, "deny", JSON.stringify({ reason: document.getElementById(`${key}-reason`).value }));
  const actions = [
    h("input", {
      id: `${key}-reason`,
      "aria-label": "Reason for denying",
      placeholder: "If you deny it: a reason for the caller",
      autocomplete: "off",
    }),
    actionButton("Deny", deny, { class: "danger" }),
    actionButton("Grant", () => decide(approval, "grant", JSON.stringify({ time: approval.time })), { class: "primary" }),
  ];
  return h(
    "article",
    { class: "card stack approval", id: key, "data-key": key, tabindex: -1 },
    h(
      "header",
      {},
      h("h2", {}, visible(skill ?? agent)),
      h("span", { role: "status" }, badge(...(outcome ?? ["Needs approval", "wait"]))),
    ),
    facts([
      ["Caller", callerName(caller, actors)],
      ["Agent", agent],
      ["Since", moment(time)],
      ["Task", taskLink(taskId)],
    ]),
    h("div", {}, h("h3", {}, "Input"), code(visible(input))),
    sentWith && h("div", {}, h("h3", {}, "Sent with"), code(visible(sentWith))),
    h("footer", { inert: outcome !== null }, actions),
  );
}

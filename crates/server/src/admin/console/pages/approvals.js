// The calls that wait for a person.

import { get, path, post } from "../api.js";
import { h } from "../dom.js";
import { pager } from "../lists.js";
import { live } from "../live.js";
import { code } from "../parts.js";
import { actor, trailOf } from "../trail.js";
import {
  actionButton,
  badge,
  callerName,
  empty,
  facts,
  heading,
  moment,
  taskAddress,
  taskLink,
  visible,
} from "../widgets.js";

const PAGE = "#/approvals";
/** The operations that end a wait, each with its words and its colour. */
const ENDINGS = {
  GrantApproval: ["Granted", "good"],
  DenyApproval: ["Denied", "bad"],
  CancelTask: ["Canceled", "plain"],
  ExpireTask: ["Expired", "plain"],
};

/** With an `id`, the page has only the call of that task. */
export function approvals({ id, parameters, signal, refreshBar }) {
  // A call keeps its place once it is decided, or the next one's Grant would slide under the pointer.
  const shown = new Map();
  const decide = async (approval, verb, body) => {
    try {
      await post(path`approvals/${approval.taskId}/${verb}`, body);
      approval.outcome = verb === "grant" ? ENDINGS.GrantApproval : ENDINGS.DenyApproval;
      document.getElementById(approval.key)?.focus();
    } finally {
      list.refresh();
      refreshBar();
    }
  };
  const list = live(signal, async () => {
    const { approvals, next } = await get("api/approvals", { task: id, next: parameters.next });
    shown.forEach((approval) => (approval.isWaiting = false));
    for (const approval of approvals) {
      const key = `${approval.taskId}-${approval.time}`;
      if (!shown.has(key)) shown.set(key, { ...approval, key });
      shown.get(key).isWaiting = true;
    }
    const ended = [...shown.values()].filter(({ isWaiting, outcome }) => !isWaiting && !outcome);
    for (const approval of ended) approval.outcome = await ending(approval);
    if (shown.size === 0 && id)
      return empty("This call is not waiting", h("a", { href: taskAddress(id) }, "See what became of its task"));
    if (shown.size === 0 && !parameters.next)
      return empty(
        "Nothing is waiting",
        "A call waits here when its skill's ",
        h("code", {}, "approval"),
        " rule is true of it.",
      );
    return [
      [...shown.values()].map((approval) => card(approval, decide)),
      pager(PAGE, parameters, next, null, ["Oldest", "Newer"]),
    ];
  });
  const about = [
    id ? [h("a", { href: PAGE }, "All waiting calls"), ". "] : "Oldest first. ",
    "A grant lets exactly this input run, once.",
  ];
  return [heading("Approvals", about), list.node];
}

/** How a wait has ended and who ended it, as far as the audit trail knows. */
async function ending({ taskId, time }) {
  const { records } = await trailOf(taskId)(time);
  const isLater = (record) => Date.parse(record.time) >= Date.parse(time);
  const record = records.find((one) => isLater(one) && Object.hasOwn(ENDINGS, one.operation) && !one.reason);
  if (!record) return ["No longer waiting"];
  const [words, tone] = ENDINGS[record.operation];
  return [record.operation === "ExpireTask" ? words : [words, " by ", actor(record)], tone];
}

function card(approval, decide) {
  const { key, taskId, agent, skill, caller, actors, time, input, sentWith, outcome } = approval;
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
    h("footer", { inert: Boolean(outcome) }, actions),
  );
}

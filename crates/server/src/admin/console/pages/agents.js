// Each agent's card, with a form for each skill.

import { get, path, post } from "../api.js";
import { h } from "../dom.js";
import { inputFields } from "../form.js";
import { code, parts } from "../parts.js";
import { badge, facts, heading, taskAddress, taskBadge } from "../widgets.js";
import { follow, outputs } from "./task.js";

export function agents({ signal }) {
  // Read once, since nothing may change under someone who is filling in a form.
  const list = h("div", { class: "stack" }, h("p", { class: "loading" }, "Loading…"));
  get("api/agents").then(
    (all) => list.replaceChildren(...all.map((one) => agent(one, signal))),
    (error) => list.replaceChildren(trouble(error.message)),
  );
  const about = [
    "A skill that you try here really runs, as the caller ",
    h("code", {}, "console"),
    ". Rules and approvals apply.",
  ];
  return [heading("Agents", about), list];
}

const trouble = (words) => h("p", { class: "notice bad text", role: "alert" }, words);

function agent({ name, card, document, skills, withheldAsNew }, signal) {
  const interfaces = card.supportedInterfaces ?? [];
  const distinct = (field) => [...new Set(interfaces.map((one) => one[field]))].join(", ");
  const known = new Map(skills.map((one) => [one.id, one]));
  return h(
    "section",
    { class: "card flush agent" },
    h(
      "div",
      { class: "stack" },
      h("header", {}, h("h2", {}, card.name), h("p", {}, `/${name} · version ${card.version}`)),
      h("p", { class: "text muted" }, card.description),
      facts([
        ["Address", h("span", { class: "id" }, interfaces[0]?.url)],
        ["Bindings", distinct("protocolBinding")],
        ["A2A", distinct("protocolVersion")],
      ]),
      withheldAsNew.length > 0 && newSkills(name, withheldAsNew),
    ),
    (card.skills ?? []).map((entry) => skill(name, { ...entry, ...known.get(entry.id) }, signal)),
    h(
      "details",
      {},
      h("summary", {}, h("span", { class: "muted" }, "The card as JSON")),
      h("div", {}, code(document)),
    ),
  );
}

function newSkills(agent, ids) {
  return h(
    "p",
    { class: "notice wait text" },
    h("b", {}, "Withheld as new: "),
    ids.join(", "),
    ". Their source restricts skills one by one, and no setting covers these. To publish one, give it a table, ",
    h("code", {}, `[agents.${agent}.skills.ID]`),
    ", or match it in ",
    h("code", {}, "include"),
    ".",
  );
}

function skill(agent, about, signal) {
  const { id, name, description, isReadOnly, mayNeedApproval, scopes = [] } = about;
  const body = h("div", { class: "stack" }, h("p", { class: "text muted" }, description));
  // An API can have thousands of skills, so a form is made when it is first opened.
  const ontoggle = () => body.querySelector("form") ?? body.append(...trial(agent, about, signal));
  return h(
    "details",
    { ontoggle },
    h(
      "summary",
      {},
      h("span", {}, h("b", {}, name), " ", name !== id && h("code", {}, id)),
      h(
        "span",
        { class: "badges" },
        scopes.map((scope) => badge(`Scope: ${scope}`)),
        mayNeedApproval && badge("May need approval", "wait"),
        isReadOnly !== undefined && (isReadOnly ? badge("Read-only", "good") : badge("Has effects", "busy")),
      ),
    ),
    body,
  );
}

function trial(agent, { id, schema }, signal) {
  const [fields, result] = [inputFields(schema), h("div", { class: "result", "aria-live": "polite" })];
  let [watching, isSending] = [new AbortController(), false];
  const onsubmit = async (event) => {
    event.preventDefault();
    if (isSending) return;
    isSending = true;
    watching.abort();
    watching = new AbortController();
    result.replaceChildren(h("p", { class: "muted" }, "Sending…"));
    try {
      const { taskId, reply } = await post(
        path`api/agents/${agent}/try`,
        `{"skill":${JSON.stringify(id)},"input":${fields.read()}}`,
      );
      const said = h("p", { class: "notice wait text" }, reply);
      result.replaceChildren(
        taskId ? follow(taskId, AbortSignal.any([signal, watching.signal]), outcome) : said,
      );
    } catch (error) {
      result.replaceChildren(trouble(error.message));
    }
    isSending = false;
  };
  return [
    h(
      "form",
      { class: "stack", onsubmit },
      fields.node,
      h("div", {}, h("button", { class: "primary" }, "Run")),
    ),
    result,
  ];
}

function outcome(task) {
  return [
    h(
      "header",
      {},
      taskBadge(task),
      task.awaitsApproval && h("a", { href: "#/approvals", "data-key": "decide" }, "Decide"),
      h("a", { href: taskAddress(task.id), "data-key": "open" }, "Open the task"),
    ),
    task.artifacts.length > 0
      ? outputs(task)
      : parts(task.moments.findLast(({ state }) => state)?.parts ?? { shown: [] }),
  ];
}

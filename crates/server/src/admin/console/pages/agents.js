// Each agent's card, with a form for each skill.

import { get, path, post } from "../api.js";
import { h } from "../dom.js";
import { inputFields } from "../form.js";
import { code, parts } from "../parts.js";
import { badge, facts, heading, taskAddress, taskBadge } from "../widgets.js";
import { follow, outputs } from "./task.js";

const FEW_SKILLS = 8;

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

function agent({ name, card, document, skills, isSearchable, withheldAsNew }, signal) {
  const interfaces = card.supportedInterfaces ?? [];
  const distinct = (field) => [...new Set(interfaces.map((one) => one[field]))].join(", ");
  // An agent with no skills has a stand-in on its card.
  const shown = skills.length > 0 ? skills : (card.skills ?? []);
  const rows = new Map(shown.map((one) => [one.id, skill(name, one, signal)]));
  const last = h(
    "details",
    {},
    h("summary", {}, h("span", { class: "muted" }, "The card as JSON")),
    h("div", {}, code(document)),
  );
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
      isSearchable && rows.size > FEW_SKILLS && search(name, rows, last),
    ),
    [...rows.values()],
    last,
  );
}

/** A box that puts the `rows` which fit its words before `last`, as `duta_search` ranks them. */
function search(agent, rows, last) {
  const status = h("p", { class: "muted", role: "status" });
  const oninput = async ({ target }) => {
    const query = target.value.trim();
    try {
      const ids = query ? await get(path`api/agents/${agent}/search`, { query }) : [...rows.keys()];
      // The answer to an earlier query may come after that to a later one.
      if (query !== target.value.trim()) return;
      rows.forEach((row) => row.remove());
      ids.filter((id) => rows.has(id)).forEach((id) => last.before(rows.get(id)));
      status.textContent = ids.length > 0 ? "" : "No skill matches.";
    } catch (error) {
      status.textContent = error.message;
    }
  };
  const label = `Search the ${rows.size} skills`;
  return [h("input", { type: "search", placeholder: label, "aria-label": label, oninput }), status];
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

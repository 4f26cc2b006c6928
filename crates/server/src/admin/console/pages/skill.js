// One skill's row on the page of agents, which opens to a form that runs the skill.

import { get, path, post, query } from "../api.js";
import { h } from "../dom.js";
import { inputFields } from "../form.js";
import { once } from "../live.js";
import { parts } from "../parts.js";
import { badge, prose, taskAddress, taskBadge, trouble } from "../widgets.js";
import { decideLink, follow, outputs } from "./task.js";

/** The same input within this time is a double click, or a key that was held down. */
const REPEAT_TIME = 1000;

export function skill(agent, about, signal) {
  const { id, name, isReadOnly, mayNeedApproval, scopes = [] } = about;
  const body = h("div", { class: "stack" });
  const ontoggle = () => body.hasChildNodes() || fill(body, agent, about, signal);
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

async function fill(body, agent, { id, description: ofStandIn }, signal) {
  body.append(h("p", { class: "muted" }, "Loading…"));
  const { description, schema } = await once(
    signal,
    async () =>
      ofStandIn === undefined ? get(path`api/agents/${agent}/skill`, { id }) : { description: [ofStandIn] },
    (error) => body.replaceChildren(trouble(error.message)),
  );
  body.replaceChildren(prose(description), ...trial(agent, id, schema, signal));
}

function trial(agent, skill, schema, signal) {
  const [fields, result] = [inputFields(schema), h("div", { class: "result", "aria-live": "polite" })];
  let [watching, last] = [new AbortController(), {}];
  const onsubmit = async (event) => {
    event.preventDefault();
    const [input, time] = [fields.read(), event.timeStamp];
    const isRepeat = input === last.input && time - last.time < REPEAT_TIME;
    last.time = time;
    if (last.isSending || isRepeat) return;
    last = { input, time, isSending: true };
    watching.abort();
    watching = new AbortController();
    result.replaceChildren(h("p", { class: "muted" }, "Sending…"));
    const call = `{"skill":${JSON.stringify(skill)},"input":${input}}`;
    result.replaceChildren(await run(agent, call, AbortSignal.any([signal, watching.signal])));
    // The page stays where it is until a second click would have come.
    setTimeout(() => result.scrollIntoView({ block: "nearest", behavior: "smooth" }), REPEAT_TIME / 2);
    last.isSending = false;
  };
  const footer = h(
    "footer",
    {},
    h("button", { class: "primary" }, "Run"),
    h("a", { href: `#/agents${query({ agent, skill })}` }, "Link to this skill"),
    h("a", { href: `#/tasks${query({ agent, skill })}` }, "Its tasks"),
  );
  return [h("form", { class: "stack", onsubmit }, fields.node, footer), result];
}

async function run(agent, call, signal) {
  try {
    const { taskId, reply } = await post(path`api/agents/${agent}/try`, call);
    return taskId ? follow(taskId, signal, outcome).node : h("p", { class: "notice wait text" }, reply);
  } catch (error) {
    return trouble(error.message);
  }
}

function outcome(task) {
  return [
    h(
      "header",
      {},
      taskBadge(task),
      task.awaitsApproval && decideLink(task),
      h("a", { href: taskAddress(task.id), "data-key": "open" }, "Open the task"),
    ),
    task.artifacts.length > 0
      ? outputs(task)
      : parts(task.moments.findLast(({ state }) => state)?.parts ?? { shown: [] }),
  ];
}

// All callers' tasks, as they arrive.

import { get } from "../api.js";
import { h } from "../dom.js";
import { filters, gather, pager, table } from "../lists.js";
import { live } from "../live.js";
import {
  TASK_STATES,
  callerName,
  empty,
  heading,
  moment,
  storedCaller,
  taskAddress,
  taskBadge,
  visible,
} from "../widgets.js";

const PAGE = "#/tasks";

export function tasks({ parameters, signal }) {
  const { text, caller, state, agent, next } = parameters;
  const list = live(signal, async () => {
    const found = await gather(
      "api/tasks",
      { text, caller: storedCaller(caller), state, agent, next },
      "tasks",
    );
    const rows =
      found.tasks.length > 0
        ? table("tasks", ["State", "First message", "Caller", "Agent", "Began"], found.tasks.map(row))
        : nothing(found.next, text || caller || state || agent || next);
    const note = found.reached && ["Searched back to ", moment(found.reached), "."];
    return [rows, pager(PAGE, parameters, found.next, note)];
  });
  return [heading("Tasks", "Every caller's, newest first, as they happen."), search(parameters), list.node];
}

function search(parameters) {
  const option = (value, words = value) => h("option", { value }, words);
  const agents = h("select", {}, option("", "Any"), parameters.agent ? option(parameters.agent) : null);
  // The list below says so if the server does not answer.
  get("api/status").then(
    (status) => {
      const [chosen, names] = [agents.value, new Set([...status.agents, parameters.agent].filter(Boolean))];
      agents.replaceChildren(option("", "Any"), ...[...names].map((name) => option(name)));
      agents.value = chosen;
    },
    () => {},
  );
  return filters(PAGE, parameters, [
    [
      "text",
      "Find",
      h("input", { type: "search", placeholder: "Words, or the id of a task, context or trace" }),
    ],
    ["caller", "Caller", h("input", { type: "search", placeholder: "Any", autocapitalize: "off" })],
    [
      "state",
      "State",
      h(
        "select",
        {},
        option("", "Any"),
        TASK_STATES.map(([state, words]) => option(state, words)),
      ),
    ],
    ["agent", "Agent", agents],
  ]);
}

function row(task) {
  const summary = visible(task.summary?.replace(/\s+/g, " ").trim() || "(not shown here)");
  const link = h("a", { href: taskAddress(task.id) }, summary);
  return [task.id, [taskBadge(task), link, callerName(task.caller), task.agent, moment(task.created)]];
}

function nothing(hasOlder, isFiltered) {
  if (hasOlder) return empty("No match so far", "There are older tasks to look through.");
  if (isFiltered)
    return empty(
      "No task matches",
      "Words must be exact, capitals too. ",
      h("a", { href: PAGE }, "Show all tasks"),
    );
  return empty(
    "No tasks yet",
    "They appear here as callers send them. ",
    h("a", { href: "#/agents" }, "Try a skill"),
  );
}

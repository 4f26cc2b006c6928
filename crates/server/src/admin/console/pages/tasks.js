// All callers' tasks, as they arrive.

import { get, post, query } from "../api.js";
import { h } from "../dom.js";
import { filters, gather, instant, pager, table, timeFields } from "../lists.js";
import { live } from "../live.js";
import {
  TASK_STATES,
  announce,
  callerName,
  confirmedButton,
  counted,
  empty,
  heading,
  moment,
  storedCaller,
  taskAddress,
  taskBadge,
  took,
  visible,
} from "../widgets.js";

const PAGE = "#/tasks";
const COLUMNS = ["State", "First message", "Caller", "Agent", "Began", "Took"];

let lastParameters = {};

/** The address of the list as it was last seen, with its filters. */
export const lastList = () => PAGE + query(lastParameters);

export function tasks({ parameters, signal }) {
  lastParameters = parameters;
  const { text, state, agent, skill, next } = parameters;
  const [since, until] = [parameters.since, parameters.until].map(instant);
  const caller = storedCaller(parameters.caller);
  const wanted = { text, caller, state, agent, skill, since, until, next };
  const list = live(signal, async () => {
    const found = await gather("api/tasks", wanted, "tasks");
    const rows =
      found.tasks.length > 0
        ? table("tasks", COLUMNS, found.tasks.map(row))
        : nothing(found.next, Object.values(wanted).some(Boolean));
    const note = found.reached && ["Searched back to ", moment(found.reached), "."];
    return [rows, pager(PAGE, parameters, found.next, note)];
  });
  // It is offered only where it would cancel no task that the list leaves out.
  const canCancel = (caller || skill) && !(text || state || since || until);
  return [
    heading("Tasks", "Every caller's, newest first, as they happen."),
    search(parameters),
    canCancel ? h("div", {}, cancelButton({ caller, agent, skill }, list.refresh)) : null,
    list.node,
  ];
}

function cancelButton(filter, refresh) {
  const whose = Object.entries(filter)
    .filter(([, value]) => value)
    .map(([name, value]) => `the ${name} ${visible(value)}`);
  const cancel = async () => {
    const { canceled, notCanceled } = await post("tasks/cancel", JSON.stringify(filter)).finally(refresh);
    const done = `Canceled ${counted(canceled, "task")}.`;
    if (notCanceled.length === 0) return announce(done, canceled > 0 ? "good" : "wait");
    announce(`${done} ${counted(notCanceled.length, "task")} could not be: ${notCanceled[0].reason}.`, "bad");
  };
  return confirmedButton(
    "Cancel all unfinished",
    `Cancel every unfinished task of ${whose.join(" and ")}?`,
    "Their work is stopped, and their callers are told. New calls are still accepted.",
    cancel,
  );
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
      h("input", { type: "search", placeholder: "Words, or a task, context or trace id" }),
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
    ["skill", "Skill", h("input", { type: "search", placeholder: "Any", autocapitalize: "off" })],
    ...timeFields(),
  ]);
}

function row(task) {
  const summary = visible(task.summary?.replace(/\s+/g, " ").trim() || "(not shown here)");
  const link = h("a", { href: taskAddress(task.id) }, summary);
  const times = [moment(task.created), task.ended && took(task.created, task.ended)];
  return [task.id, [taskBadge(task), link, callerName(task.caller), task.agent, ...times]];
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

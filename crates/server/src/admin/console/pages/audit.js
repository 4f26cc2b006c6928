// The audit trail, from its end.

import { h } from "../dom.js";
import { filters, gather, instant, pager, table, timeFields } from "../lists.js";
import { live } from "../live.js";
import { actor } from "../trail.js";
import {
  callerName,
  count,
  empty,
  heading,
  moment,
  sentenceCase,
  stateBadge,
  storedCaller,
  taskLink,
  visible,
  withCode,
} from "../widgets.js";

const PAGE = "#/audit";

export function audit({ parameters, signal }) {
  const { caller, task, since, until, next } = parameters;
  const list = live(signal, async () => {
    const wanted = { caller: storedCaller(caller), task, since: instant(since), until: instant(until), next };
    const found = await gather("api/audit", wanted, "records");
    const rows =
      found.records.length > 0
        ? table(
            "audit",
            ["Time", "Operation", "Outcome", "Caller", "Agent", "Task"],
            keyed(found.records).map(row),
          )
        : nothing(found.next, caller || task || since || until || next);
    return [rows, pager(PAGE, parameters, found.next)];
  });
  return [
    heading("Audit trail", [
      "Who asked for what, newest first. To prove that it is whole, run ",
      h("code", {}, "duta audit verify"),
      ".",
    ]),
    filters(PAGE, parameters, [
      ["task", "Task", h("input", { type: "search", placeholder: "Its id, or a peer's" })],
      ["caller", "Caller", h("input", { type: "search", placeholder: "Any", autocapitalize: "off" })],
      ...timeFields(),
    ]),
    list.node,
  ];
}

/** A record has no id, and two can be alike. */
function keyed(records) {
  const seen = new Map();
  return records.map((record) => {
    const text = JSON.stringify(record);
    seen.set(text, (seen.get(text) ?? 0) + 1);
    return [`${seen.get(text)}${text}`, record];
  });
}

function row([key, record]) {
  const { time, operation, skill, peer, outcome, reason, deniedBy, count: times } = record;
  const { operator, caller, actors, address, agent, taskId } = record;
  const note = (words) => (words ? h("small", {}, visible(words)) : null);
  return [
    key,
    [
      moment(time),
      [
        h("b", {}, operation ?? "A call"),
        operator && [" by ", actor(record)],
        note([skill, peer].filter(Boolean).join(" at ")),
      ],
      [
        stateBadge(outcome),
        times > 1 && ` × ${count(times)}`,
        deniedBy ? h("small", {}, "By ", withCode(visible(deniedBy))) : note(reason && sentenceCase(reason)),
      ],
      [caller && callerName(caller, actors), caller ? note(address) : address],
      agent,
      taskId && taskLink(taskId),
    ],
  ];
}

function nothing(hasOlder, isFiltered) {
  if (hasOlder)
    return empty(
      "No match so far",
      "There are older records to look through. A time in Before leads straight to them.",
    );
  if (isFiltered) return empty("No record matches", h("a", { href: PAGE }, "Show all records"));
  return empty(
    "No records yet",
    "Each call that starts or changes a task leaves one, and so does each refusal, unless ",
    h("code", {}, "audit = false"),
    ".",
  );
}

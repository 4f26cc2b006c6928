// What the audit trail says of one task.

import { gather } from "./lists.js";
import { callerName, visible } from "./widgets.js";

/** A record is stored a moment after it is made. */
const MARGIN = 2000;

const shifted = (time, millis) => new Date(Date.parse(time) + millis).toISOString();

/**
 * A function that gives a task's records, oldest first, and whether some may be missing. The search
 * is bounded and runs backwards. So it starts once from the task's last change, and then each time
 * from the trail's end, for what has come since, such as the retry of a webhook.
 */
export function trailOf(id) {
  const known = new Map();
  let [since, mayLackSome] = [null, false];
  const add = async (range) => {
    const { records, next, now } = await gather("api/audit", { task: id, ...range }, "records");
    records.toReversed().forEach((record) => known.set(JSON.stringify(record), record));
    mayLackSome ||= Boolean(next);
    return now;
  };
  return async (updated) => {
    if (!since) await add({ until: shifted(updated, MARGIN) });
    since = shifted(await add({ since: since ?? updated }), -MARGIN);
    return { records: [...known.values()], mayLackSome };
  };
}

/** Who did what a record says: an operator, or else its caller. */
export const actor = ({ operator, caller, actors }) =>
  operator ? `the operator ${visible(operator)}` : callerName(caller, actors);

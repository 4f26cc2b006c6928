// One task: what happened to it, and what it made.

import { download, get, path, post, query } from "../api.js";
import { h } from "../dom.js";
import { live } from "../live.js";
import { code, parts } from "../parts.js";
import { actor, trailOf } from "../trail.js";
import {
  actionButton,
  badge,
  callerName,
  confirmedButton,
  counted,
  duration,
  empty,
  facts,
  moment,
  sentenceCase,
  stateBadge,
  taskBadge,
  took,
  visible,
  withCode,
} from "../widgets.js";
import { lastList } from "./tasks.js";

/** Most tasks end soon after they start. */
const FIRST_PAUSE = 100;
const EXTENSIONS = { text: "txt", data: "json", file: "bin" };

export function task({ id, signal }) {
  const trail = trailOf(id);
  const cancel = () => post(path`tasks/${id}/cancel`).finally(page.refresh);
  const page = follow(id, signal, async (task) => [
    summary(task, cancel),
    task.cause && cause(task.cause),
    h("div", { class: "story" }, timeline(task, await trail(task.updated)), artifacts(task)),
  ]);
  return [
    h(
      "header",
      { class: "heading" },
      h("a", { href: lastList() }, "← Tasks"),
      h("h1", {}, "Task ", h("span", { class: "muted" }, `…${id.slice(-8)}`)),
    ),
    page.node,
  ];
}

/** Shows a task by `render`. The task is read again only when it has changed. */
export function follow(id, signal, render) {
  let task;
  const load = async () => {
    try {
      task = (await get(path`api/tasks/${id}`, { seen: task?.last })) ?? task;
      return await render(task);
    } catch (error) {
      if (error.status !== 404) throw error;
      return empty(
        "There is no such task",
        "It may have been purged or erased. ",
        h("a", { href: `#/audit${query({ task: id })}` }, "Look for it in the audit trail"),
      );
    }
  };
  return live(signal, load, FIRST_PAUSE);
}

export const decideLink = ({ id }) =>
  h("a", { href: path`#/approvals/${id}`, "data-key": "decide" }, "Decide");

function summary(task, cancel) {
  const id = (text) => text && h("span", { class: "id" }, visible(text));
  const ofSkill = `#/tasks${query({ agent: task.agent, skill: task.skill })}`;
  const consequence = "Its work is stopped, and its caller is told. What it has already done is not undone.";
  return h(
    "section",
    { class: "card stack" },
    facts([
      ["State", [taskBadge(task), task.awaitsApproval && decideLink(task)]],
      ["Caller", h("a", { href: `#/tasks${query({ caller: task.caller })}` }, callerName(task.caller))],
      ["Agent", task.agent],
      ["Skill", task.skill && h("a", { href: ofSkill }, visible(task.skill))],
      ["Began", moment(task.created)],
      ["Took", task.hasEnded && took(task.created, task.updated)],
    ]),
    facts([
      ["Task", id(task.id)],
      ["Context", h("a", { href: `#/tasks${query({ text: task.contextId })}` }, id(task.contextId))],
      ["Trace", id(task.traceId)],
    ]),
    !task.hasEnded && h("div", {}, confirmedButton("Cancel the task", "Cancel this task?", consequence, cancel)),
  );
}

const cause = (text) =>
  h(
    "section",
    { class: "card stack", "aria-label": "Cause", "data-key": "cause" },
    h("header", {}, h("h2", {}, "Cause"), h("p", {}, "Only operators see this.")),
    code(text),
  );

function timeline(task, { records, mayLackSome }) {
  const offset = (time) => {
    const seconds = (Date.parse(time) - Date.parse(task.moments[0].time)) / 1000;
    return h("time", { datetime: time, title: time }, `+${duration(Math.max(seconds, 0))}`);
  };
  const entry = (key, kind, time, title, ...rest) => ({
    time: Date.parse(time),
    node: h(
      "li",
      { class: kind, "data-key": key },
      h("header", {}, h("span", {}, title), offset(time)),
      rest,
    ),
  });
  const told = task.moments.map(({ number, time, state, parts: said }, place) => {
    const isOpen = task.awaitsApproval && place === task.moments.length - 1;
    const gap =
      place === 0 &&
      task.omittedMoments > 0 &&
      h("p", { class: "muted" }, `${counted(task.omittedMoments, "later step")} not shown.`);
    return entry(
      number,
      state ? "status" : "message",
      time,
      state ? status(state, isOpen) : h("b", {}, "Caller's message"),
      parts(said),
      gap,
    );
  });
  const recorded = records.map((record, place) => {
    const { time, operation, outcome, reason, deniedBy, operator, caller, actors, peer } = record;
    const words = [
      `Audit: ${operation ?? "call"}`,
      peer && ` to ${peer}`,
      `, ${sentenceCase(reason ?? outcome).toLowerCase()}`,
      deniedBy && [", by ", withCode(visible(deniedBy))],
    ];
    const who = (operator || (caller && (caller !== task.caller || actors))) && [", by ", actor(record)];
    return entry(`record-${place}`, "record", time, [words, who]);
  });
  return h(
    "section",
    { class: "card" },
    h(
      "header",
      {},
      h("h2", {}, "Timeline"),
      h("a", { href: `#/audit${query({ task: task.id })}` }, mayLackSome ? "More audit records" : "Audit records"),
    ),
    h(
      "ol",
      { class: "timeline" },
      [...told, ...recorded].sort((a, b) => a.time - b.time).map(({ node }) => node),
    ),
  );
}

/** The log does not say whether an earlier wait was for a sign-in or for an approval. */
function status(state, awaitsApproval) {
  if (awaitsApproval) return stateBadge("awaiting_approval");
  return state === "auth_required" ? badge("Needs sign-in or approval", "wait") : stateBadge(state);
}

function artifacts(task) {
  const none = h("p", { class: "muted" }, task.hasEnded ? "It made none." : "None so far.");
  return h(
    "section",
    { class: "card stack" },
    h("h2", {}, "Artifacts"),
    task.artifacts.length > 0 ? outputs(task) : none,
  );
}

export function outputs({ id, artifacts, omittedArtifacts }) {
  const output = (artifact, place) => {
    const button = ({ kind, filename }, part) => {
      const save = () =>
        download(
          path`api/tasks/${id}/artifacts/${place}/${part}`,
          filename || `artifact-${place + 1}-${part + 1}.${EXTENSIONS[kind]}`,
        );
      return (
        kind !== "url" &&
        actionButton(`Download ${kind === "data" ? "JSON" : kind}`, save, { class: "quiet" })
      );
    };
    return h(
      "div",
      { class: "artifact" },
      h("h3", {}, artifact.name || `Artifact ${place + 1}`),
      parts(artifact.parts, button),
    );
  };
  return [
    artifacts.map(output),
    omittedArtifacts > 0 && h("p", { class: "muted" }, `And ${counted(omittedArtifacts, "more artifact")}.`),
  ];
}

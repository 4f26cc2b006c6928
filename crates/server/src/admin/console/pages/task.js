// One task: what happened to it, and what it made.

import { download, get, path, query } from "../api.js";
import { h } from "../dom.js";
import { gather } from "../lists.js";
import { live } from "../live.js";
import { parts } from "../parts.js";
import {
  actionButton,
  badge,
  callerName,
  counted,
  duration,
  empty,
  facts,
  moment,
  sentenceCase,
  stateBadge,
  taskBadge,
  visible,
} from "../widgets.js";

const EXTENSIONS = { text: "txt", data: "json", file: "bin" };

export function task({ id, signal }) {
  const page = follow(id, signal, async (task) => [
    summary(task),
    h("div", { class: "story" }, timeline(task, await trail(task)), artifacts(task)),
  ]);
  return [
    h(
      "header",
      { class: "heading" },
      h("a", { href: "#/tasks" }, "← Tasks"),
      h("h1", {}, "Task ", h("span", { class: "muted" }, `…${id.slice(-8)}`)),
    ),
    page,
  ];
}

/** Shows a task by `render`, anew whenever it has changed. */
export function follow(id, signal, render) {
  let seen;
  return live(signal, async () => {
    try {
      const task = await get(path`api/tasks/${id}`, { seen });
      const nodes = task && (await render(task));
      seen = task?.last ?? seen;
      return nodes;
    } catch (error) {
      if (error.status !== 404) throw error;
      return empty(
        "There is no such task",
        "It may have been purged or erased. ",
        h("a", { href: `#/audit${query({ task: id })}` }, "Look for it in the audit trail"),
      );
    }
  }).node;
}

/** The trail is searched from its end, so for a task at rest the search starts just after that. */
function trail({ id, state, updated }) {
  const until = state === "working" ? null : new Date(Date.parse(updated) + 1000).toISOString();
  return gather("api/audit", { task: id, until }, "records");
}

function summary(task) {
  const id = (text) => text && h("span", { class: "id" }, visible(text));
  const took =
    task.hasEnded && duration(Math.max(Date.parse(task.updated) - Date.parse(task.created), 0) / 1000);
  return h(
    "section",
    { class: "card stack" },
    facts([
      ["State", [taskBadge(task), task.awaitsApproval && h("a", { href: "#/approvals" }, "Decide")]],
      ["Caller", h("a", { href: `#/tasks${query({ caller: task.caller })}` }, callerName(task.caller))],
      ["Agent", task.agent],
      ["Began", moment(task.created)],
      ["Took", took],
    ]),
    facts([
      ["Task", id(task.id)],
      ["Context", h("a", { href: `#/tasks${query({ text: task.contextId })}` }, id(task.contextId))],
      ["Trace", id(task.traceId)],
    ]),
  );
}

function timeline(task, { records, next }) {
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
  const recorded = records
    .toReversed()
    .map(({ time, operation, outcome, reason, caller, actors, peer }, place) => {
      const words = [
        `Audit: ${operation ?? "call"}`,
        peer && ` to ${peer}`,
        `, ${sentenceCase(reason ?? outcome).toLowerCase()}`,
      ];
      const who = caller && (caller !== task.caller || actors) && [", by ", callerName(caller, actors)];
      return entry(`record-${place}`, "record", time, [words, who]);
    });
  return h(
    "section",
    { class: "card" },
    h(
      "header",
      {},
      h("h2", {}, "Timeline"),
      h("a", { href: `#/audit${query({ task: task.id })}` }, next ? "More audit records" : "Audit records"),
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

// How the server is doing, at a glance.

import { get } from "../api.js";
import { chart } from "../chart.js";
import { h, svg } from "../dom.js";
import { live, poll } from "../live.js";
import { TASK_STATES, count, counted, duration, heading } from "../widgets.js";

const sum = (points, name) => points.reduce((total, point) => total + point[name], 0);
const figure = (value) => count(Number(value.toPrecision(3)));

const CHARTS = [
  {
    title: "Calls a second",
    isBars: true,
    least: 1,
    series: [{ name: "All calls", tone: "accent", value: (point, step) => (point.calls * 1000) / step }],
    format: figure,
    summary: (points) => counted(sum(points, "calls"), "call"),
  },
  {
    title: "Latency",
    least: 0.002,
    series: [
      { name: "Median", tone: "accent", value: (point) => point.p50 },
      { name: "95th percentile", tone: "wait", value: (point) => point.p95 },
    ],
    format: duration,
    summary(points) {
      const latest = points.findLast((point) => point.p50 !== null);
      return latest ? `last median ${duration(latest.p50)}` : "no calls yet";
    },
  },
  {
    title: "Failures",
    isBars: true,
    least: 4,
    series: [
      { name: "Failed tasks", tone: "bad", value: (point) => point.failed },
      { name: "Refused calls", tone: "wait", value: (point) => point.refused },
    ],
    format: figure,
    summary: (points) => `${count(sum(points, "failed"))} failed, ${count(sum(points, "refused"))} refused`,
  },
];

export function overview({ signal }) {
  const charts = CHARTS.map(chart);
  const draw = (history) => charts.forEach(({ show }) => show(history));
  draw({ now: Date.now(), step: 5000, points: [] });
  // The figures above them say so if the server does not answer.
  poll(signal, () => get("api/history").then(draw, () => {}));
  const figures = live(signal, async () => {
    const status = await get("api/status");
    return [tiles(status), states(status.tasks)];
  });
  return [
    heading("Overview", "What the server holds, and what it has done in the last minutes."),
    figures.node,
    h(
      "div",
      { class: "charts" },
      charts.map(({ node }) => node),
    ),
    h(
      "p",
      { class: "muted" },
      "The charts, running tasks and streams are of this process alone: each replica keeps its own.",
    ),
  ];
}

function tiles({ running, streams, approvals, failingWebhooks }) {
  const tile = (words, number, href, tone) =>
    h(
      href ? "a" : "div",
      { class: `card tile ${number > 0 ? tone : ""}`, href },
      h("span", {}, words),
      h("b", {}, count(number)),
    );
  return h(
    "div",
    { class: "tiles" },
    tile("Running tasks", running, "#/tasks?state=working", ""),
    tile("Open streams", streams, null, ""),
    tile("Waiting for approval", approvals, "#/approvals", "wait"),
    tile("Failing webhooks", failingWebhooks, "#/webhooks", "bad"),
  );
}

function states(tallies) {
  const used = TASK_STATES.filter(([state]) => tallies[state] > 0);
  const total = used.reduce((total, [state]) => total + tallies[state], 0);
  let reached = 0;
  const share = ([state, , tone]) => {
    const [x, width] = [reached, (100 * tallies[state]) / total];
    reached += width;
    return svg("rect", { class: tone, x, width, height: 1 });
  };
  const entry = ([state, words, tone]) =>
    h(
      "li",
      { class: tone, "data-key": state },
      h("a", { href: `#/tasks?state=${state}` }, words, " ", h("b", {}, count(tallies[state]))),
    );
  return h(
    "section",
    { class: "card states" },
    h("header", {}, h("h2", {}, "Tasks by state"), h("p", {}, `${counted(total, "task")} kept`)),
    svg("svg", { viewBox: "0 0 100 1", preserveAspectRatio: "none", "aria-hidden": "true" }, used.map(share)),
    total > 0
      ? h("ul", { class: "legend" }, used.map(entry))
      : h(
          "p",
          { class: "muted" },
          "Nobody has called yet. ",
          h("a", { href: "#/agents" }, "Try a skill"),
          " to make the first task.",
        ),
  );
}

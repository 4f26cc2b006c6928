// Whether the configuration is in force, and how each source, skill and caller has fared lately.

import { get, query } from "../api.js";
import { h } from "../dom.js";
import { table } from "../lists.js";
import { live } from "../live.js";
import {
  badge,
  callerName,
  count,
  counted,
  duration,
  heading,
  moment,
  taskAddress,
  visible,
  withCode,
} from "../widgets.js";

const SOURCE_STATES = {
  not_loaded: ["Not loaded", "bad"],
  down: ["Down", "bad"],
  failing: ["Failing", "bad"],
  stale: ["Stale", "wait"],
  idle: ["Idle", "plain"],
  healthy: ["Healthy", "good"],
};
const FIGURES = ["Calls", "A minute", "Failed", "Median", "95th percentile"];
/** The name of the row that counts all for which there was no room. */
const OTHERS = "(others)";

export function health({ signal }) {
  const page = live(signal, async () => {
    const [status, { skills, callers, wrongTries }] = await Promise.all([get("status"), get("api/traffic")]);
    const seconds = Math.max(status.recentSeconds, 1);
    const period = `In the last ${duration(seconds)}`;
    const busiest = `${period}, the busiest first`;
    return [
      configuration(status),
      section("Sources", period, "figures", ["Source", ...FIGURES, "Queued"], status.sources.map(sourceRow(seconds))),
      section("Skills", busiest, "figures", ["Skill", ...FIGURES, "Refused"], skills.map(skillRow(seconds))),
      section("Callers", busiest, "figures", ["Caller", ...FIGURES, "Refused"], callers.map(callerRow(seconds))),
      section(
        "Commonest wrong tries",
        "In the last day. They show which descriptions to mend.",
        "mistakes",
        ["Problem", "Skill", "Tries"],
        wrongTries.commonest.map(mistakeRow),
      ),
      wrongTries.latest.length > 0 &&
        section(
          "Latest wrong tries",
          "What was sent is shown for an hour.",
          "mistakes",
          ["Problem", "Skill", "When, and by"],
          wrongTries.latest.map(tryRow),
        ),
    ];
  });
  return [heading("Health", "The figures are of this process alone: each replica keeps its own. Times are estimated from a histogram."), page.node];
}

/** Why it is not in force is in the notice that every page has. */
function configuration({ reloaded, isReloading, reloadFailure, awaitingRestart }) {
  const state =
    (isReloading && badge("Being reloaded", "wait")) ||
    (reloadFailure && badge("Not wholly in force", "bad")) ||
    (awaitingRestart.length > 0 && badge("Needs a restart", "wait")) ||
    badge("In force", "good");
  const read = ["Last read at ", reloaded ? moment(reloaded) : "start"];
  return h("section", { class: "card" }, h("header", {}, h("h2", {}, "Configuration ", state), h("p", {}, read)));
}

function section(title, about, kind, columns, rows) {
  return h(
    "section",
    { class: "titled", "aria-label": title, "data-key": title },
    h("header", {}, h("h2", {}, title), h("p", {}, about)),
    rows.length > 0 ? table(kind, columns, rows) : h("p", { class: "card muted" }, "There are none."),
  );
}

function figures({ turns, failed, p50, p95, lastFailed }, seconds) {
  const link = { href: taskAddress(lastFailed), title: "Open the task that failed last" };
  return [
    count(turns),
    count(Number(((turns * 60) / seconds).toPrecision(2))),
    failed > 0 ? h("a", link, count(failed)) : "0",
    ...[p50, p95].map((time) => (time === null ? "–" : duration(time))),
  ];
}

const sourceRow = (seconds) => (source) => {
  const { agent, name, address, state, problem, running, queued, recent, responses } = source;
  const statuses = Object.entries(responses).map(([status, times]) => `${status} × ${count(times)}`);
  const about = [
    [h("b", {}, `${agent} / ${name} `), badge(...SOURCE_STATES[state])],
    h("small", {}, visible(address)),
    statuses.length > 0 && h("small", {}, `Replies so far: ${statuses.join(", ")}`),
    problem && h("small", { class: "text" }, problem),
  ];
  const load = [count(queued), running > 0 && h("small", {}, `${count(running)} running`)];
  return [`${agent}/${name}`, [about, ...figures(recent, seconds), load]];
};

function tasksLink(filter, words) {
  const isFilter = Object.values(filter).every((value) => value !== OTHERS);
  return isFilter ? h("a", { href: `#/tasks${query(filter)}` }, words) : words;
}

const skillRow = (seconds) => (row) => {
  const { agent, name, recent } = row;
  const about = [tasksLink({ agent, skill: name }, visible(name) || "No skill named"), h("small", {}, agent)];
  return [`${agent}/${name}`, [about, ...figures(recent, seconds), count(recent.refused)]];
};

const callerRow = (seconds) => (row) => {
  const { name, recent } = row;
  return [name, [tasksLink({ caller: name }, callerName(name)), ...figures(recent, seconds), count(recent.refused)]];
};

const skillCell = ({ agent, skill }) => [
  skill ? h("a", { href: `#/agents${query({ agent, skill })}` }, visible(skill)) : "None",
  h("small", {}, agent),
];

function mistakeRow(mistake) {
  const { agent, skill, problem, count: times, callers } = mistake;
  const tries = [count(times), h("small", {}, `by ${counted(callers, "caller")}`)];
  return [JSON.stringify([agent, skill, problem]), [withCode(visible(problem)), skillCell(mistake), tries]];
}

function tryRow(one, place, all) {
  const { time, caller, problems, sent } = one;
  const what = [withCode(visible(problems.join("; "))), sent && h("small", {}, h("code", {}, visible(sent)))];
  const placeAmongAlike = all.slice(place).filter((other) => other.time === time).length;
  return [`${time} ${placeAmongAlike}`, [what, skillCell(one), [moment(time), h("small", {}, callerName(caller))]]];
}

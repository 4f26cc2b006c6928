// Each agent's card and its skills. An address that names an agent and a skill shows only that skill.

import { get, path } from "../api.js";
import { h } from "../dom.js";
import { once } from "../live.js";
import { code } from "../parts.js";
import { count, empty, facts, heading, prose, trouble } from "../widgets.js";
import { skill } from "./skill.js";

const FEW_SKILLS = 8;
const PAGE_SKILLS = 15;

export function agents({ parameters, signal }) {
  const list = h("div", { class: "stack" }, h("p", { class: "loading" }, "Loading…"));
  const show = (all) => (parameters.skill ? [oneSkill(all, parameters, signal)] : all.map((one) => agent(one, signal)));
  // Read once, since nothing may change under someone who is filling in a form.
  once(
    signal,
    () => get("api/agents"),
    (error) => list.replaceChildren(trouble(error.message)),
  ).then((all) => list.replaceChildren(...show(all)));
  const about = [
    "A skill that you try here really runs, as the caller ",
    h("code", {}, "console"),
    ". Rules and approvals apply.",
  ];
  return [heading("Agents", about), list];
}

/** An agent with no skills has a stand-in on its card. */
const skillsOf = ({ skills, card }) => (skills.length > 0 ? skills : (card.skills ?? []));

function oneSkill(all, wanted, signal) {
  const back = h("a", { href: "#/agents" }, "All agents and skills");
  const found = all.find(({ name }) => name === wanted.agent);
  const about = found && skillsOf(found).find(({ id }) => id === wanted.skill);
  if (!about) return empty("There is no such skill", back);
  const row = Object.assign(skill(found.name, about, signal), { open: true });
  const header = h("header", {}, h("h2", {}, found.card.name), back);
  return h("section", { class: "card flush agent" }, h("div", {}, header), row);
}

function agent(about, signal) {
  const { name, card, description, document, isSearchable, withheldAsNew } = about;
  const interfaces = card.supportedInterfaces ?? [];
  const distinct = (field) => [...new Set(interfaces.map((one) => one[field]))].join(", ");
  const skills = skillList(name, skillsOf(about), signal);
  return h(
    "section",
    { class: "card flush agent" },
    h(
      "div",
      { class: "stack" },
      h("header", {}, h("h2", {}, card.name), h("p", {}, `/${name} · version ${card.version}`)),
      prose(description),
      facts([
        ["Address", h("span", { class: "id" }, interfaces[0]?.url)],
        ["Bindings", distinct("protocolBinding")],
        ["A2A", distinct("protocolVersion")],
      ]),
      withheldAsNew.length > 0 && newSkills(name, withheldAsNew),
      isSearchable && skills.ids.length > FEW_SKILLS && search(name, skills),
    ),
    skills.nodes,
    h(
      "details",
      {},
      h("summary", {}, h("span", { class: "muted" }, "The card as JSON")),
      h("div", {}, code(document)),
    ),
  );
}

/** The rows of the skills, a few at a time. A row is kept while it is hidden, with what was typed in it. */
function skillList(agent, skills, signal) {
  const [byId, rows] = [new Map(skills.map((one) => [one.id, one])), new Map()];
  const row = (id) => rows.get(id) ?? rows.set(id, skill(agent, byId.get(id), signal)).get(id);
  let unshown = [...byId.keys()];
  const button = h("button", { type: "button", onclick: () => more.before(...nextRows()) });
  const more = h("p", { class: "more" }, button);
  const nextRows = () => {
    const next = unshown.splice(0, PAGE_SKILLS).map(row);
    more.hidden = unshown.length === 0;
    button.textContent = `Show more (${count(unshown.length)} left)`;
    return next;
  };
  const show = (ids) => {
    rows.forEach((row) => row.remove());
    unshown = ids.filter((id) => byId.has(id));
    more.before(...nextRows());
  };
  return { ids: [...byId.keys()], nodes: [nextRows(), more], show };
}

/** A box that shows the `skills` which fit its words, as `duta_search` ranks them. */
function search(agent, skills) {
  const status = h("p", { class: "muted", role: "status" });
  const oninput = async ({ target }) => {
    const query = target.value.trim();
    try {
      const ids = query ? await get(path`api/agents/${agent}/search`, { query }) : skills.ids;
      // The answer to an earlier query may come after that to a later one.
      if (query !== target.value.trim()) return;
      skills.show(ids);
      status.textContent = ids.length > 0 ? "" : "No skill matches.";
    } catch (error) {
      status.textContent = error.message;
    }
  };
  const label = `Search the ${count(skills.ids.length)} skills`;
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

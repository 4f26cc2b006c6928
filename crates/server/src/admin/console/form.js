// A form's fields, made from a JSON Schema. Values are read as JSON text, so that no number passes
// through a double. The server checks them against the whole schema.
//
// A field has a `node`, `read`, and `write`, which puts JSON in it or with undefined empties it.
// `write` says whether the field could hold that JSON.

import { control } from "./controls.js";
import { h } from "./dom.js";
import { jsonFault, members } from "./json.js";
import { withCode } from "./widgets.js";

const MAX_DEPTH = 3;
/** When a field must be filled in, in the words that follow its name. */
const [REQUIRED, WITH_OTHERS, OPTIONAL] = ["", " needed with any of these", " optional"];
let serial = 0;

/** `read` gives the input. Without a schema, a skill takes text. */
export function inputFields(schema) {
  if (!schema)
    return labelled("Message", REQUIRED, {}, { control: h("textarea", { rows: 3 }), encode: JSON.stringify });
  const flat = flatten(schema, schema);
  const hasFields = Object.keys(flat.properties ?? {}).length > 0;
  const isClosed = flat.properties ? !flat.additionalProperties : flat.additionalProperties === false;
  const { node, read } = hasFields
    ? withJson(object(flat, schema, true, 0))
    : isClosed
      ? object(flat, schema, true, 0)
      : labelled("input", flat.type === "object" ? OPTIONAL : REQUIRED, flat, control(flat));
  return { node, read: () => read() ?? "{}" };
}

/** Fields cannot say everything: an empty string, several lines, a key that is not listed. */
function withJson(fields) {
  const json = labelled("Whole input", REQUIRED, {}, control({ type: "object" }));
  const unfit = "The fields cannot hold all of this input, so it stays JSON.";
  let current = fields;
  const onchange = ({ target }) => {
    const text = current.read();
    if (target.checked) json.write(text);
    else refusal.textContent = jsonFault(text) || (fields.write(text) ? "" : unfit);
    target.checked ||= refusal.textContent !== "";
    current = target.checked ? json : fields;
    shown.replaceChildren(current.node);
  };
  const [shown, refusal] = [h("div", {}, fields.node), h("small", { role: "status" })];
  const choice = h("label", { class: "choice" }, h("input", { type: "checkbox", onchange }), "Edit as JSON");
  return { node: h("div", { class: "stack" }, shown, h("div", {}, choice, refusal)), read: () => current.read() };
}

/** Follows references and `allOf`, and sees through "this or null". */
function flatten(schema, root, hops = 0) {
  if (typeof schema !== "object" || schema === null || hops > 8) return {};
  const { $ref, allOf = [], ...own } = schema;
  const choices = (own.anyOf ?? own.oneOf ?? []).filter((choice) => choice?.type !== "null");
  const parts = [$ref && pointed(root, $ref), ...allOf, choices.length === 1 && choices[0]];
  const flat = [...parts.map((part) => flatten(part, root, hops + 1)), own].reduce((all, part) => ({
    ...all,
    ...part,
    properties: (all.properties || part.properties) && { ...all.properties, ...part.properties },
    required: [all.required, part.required].flat().filter(Boolean),
  }));
  const types = [flat.type].flat().filter((type) => type && type !== "null");
  return { ...flat, type: types.length === 1 ? types[0] : undefined };
}

function pointed(root, reference) {
  const names = String(reference)
    .split("/")
    .slice(1)
    .map((name) => name.replaceAll("~1", "/").replaceAll("~0", "~"));
  return names.reduce((place, name) => place?.[name], root);
}

function object(schema, root, isNeeded, depth) {
  const rank = ([name]) =>
    schema.required.includes(name) ? schema.required.indexOf(name) : schema.required.length;
  const fields = Object.entries(schema.properties ?? {})
    .sort((a, b) => rank(a) - rank(b))
    .map(([name, raw]) => {
      const [flat, isListed] = [flatten(raw, root), schema.required.includes(name)];
      const need = !isListed ? OPTIONAL : isNeeded ? REQUIRED : WITH_OTHERS;
      if (!flat.properties || depth >= MAX_DEPTH) return { name, ...labelled(name, need, flat, control(flat)) };
      const inner = () => object(flat, root, need === REQUIRED, depth + 1);
      if (!isListed) return { name, ...folded(name, inner) };
      const group = inner();
      return { name, ...group, node: h("fieldset", {}, h("legend", {}, name), group.node) };
    });
  const write = (text = "{}") => {
    const given = members(text);
    const fitting = fields.filter(({ name, write }) => write(given?.get(name)) && given?.has(name));
    return fitting.length === given?.size;
  };
  const read = () => {
    const given = fields.map(({ name, read }) => [name, read()]).filter(([, value]) => value !== undefined);
    const members = given.map(([name, value]) => `${JSON.stringify(name)}:${value}`);
    return members.length > 0 || isNeeded ? `{${members.join(",")}}` : undefined;
  };
  const nodes =
    fields.length > 0 ? fields.map(({ node }) => node) : h("p", { class: "muted" }, "It takes no input.");
  return { node: h("div", { class: "fields" }, nodes), read, write };
}

/** An optional object gets its fields when it is opened, since a schema may nest without end. */
function folded(name, makeFields) {
  let fields;
  const made = () => {
    if (!fields) node.append((fields = makeFields()).node);
    return fields;
  };
  // The object's required fields are needed only once any of its fields has a value.
  const oninput = () => {
    const own = [...node.querySelectorAll("[data-with-others]")].filter((one) => one.closest("details") === node);
    own.forEach((control) => (control.required = fields.read() !== undefined));
  };
  const node = h("details", { ontoggle: made, oninput }, h("summary", {}, name, h("small", {}, OPTIONAL)));
  node.addEventListener("invalid", () => (node.open = true), { capture: true });
  const write = (text) => {
    if (text === undefined && !fields) return true;
    // An object with no members would be read as no object.
    const fits = made().write(text) && (text === undefined || fields.read() !== undefined);
    node.open ||= text !== undefined;
    oninput();
    return fits;
  };
  return { node, read: () => fields?.read(), write };
}

function labelled(name, need, schema, { control, encode, decode, kind }) {
  const id = `field-${serial++}`;
  const bounds = [
    ["minimum", "at least"],
    ["exclusiveMinimum", "above"],
    ["maximum", "at most"],
    ["exclusiveMaximum", "below"],
  ]
    .filter(([keyword]) => typeof schema[keyword] === "number")
    .map(([keyword, words]) => `${words} ${schema[keyword]}`);
  const hint = [schema.description, [kind, ...bounds].filter(Boolean).join(", ")].filter(Boolean).join(" · ");
  Object.assign(control, { id, required: need === REQUIRED }).setAttribute("aria-describedby", `${id}-hint`);
  control.toggleAttribute("data-with-others", need === WITH_OTHERS);
  const node = h(
    "div",
    { class: control.matches("textarea") ? "field wide" : "field" },
    h("div", {}, h("label", { for: id }, name), h("small", {}, need)),
    control,
    h("small", { id: `${id}-hint` }, withCode(hint)),
  );
  const write = (text) => {
    const value = text === undefined ? "" : decode(text);
    control.value = value ?? "";
    control.oninput?.({ target: control });
    return value !== undefined;
  };
  return { node, read: () => (control.value === "" ? undefined : encode(control.value)), write };
}

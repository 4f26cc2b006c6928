// A form's fields, made from a JSON Schema. Values are read as JSON text, so that no number passes
// through a double. The server checks them against the whole schema.

import { h } from "./dom.js";

const NUMBER = String.raw`-?(0|[1-9]\d*)(\.\d+)?([eE][+\-]?\d+)?`;
const MAX_DEPTH = 3;
let serial = 0;

/** `read` gives the input. Without a schema, a skill takes text. */
export function inputFields(schema) {
  if (!schema)
    return labelled("Message", true, {}, { control: h("textarea", { rows: 3 }), encode: JSON.stringify });
  const flat = flatten(schema, schema);
  const hasFields = Object.keys(flat.properties ?? {}).length > 0;
  const isClosed = flat.properties ? !flat.additionalProperties : flat.additionalProperties === false;
  const { node, read } = hasFields
    ? withJson(object(flat, schema, true, 0))
    : isClosed
      ? object(flat, schema, true, 0)
      : labelled("input", flat.type !== "object", flat, control(flat));
  return { node, read: () => read() ?? "{}" };
}

/** Fields cannot say everything: an empty string, several lines, a key that is not listed. */
function withJson(fields) {
  let json;
  const onchange = ({ target }) => {
    json = target.checked ? labelled("Whole input", true, {}, control({ type: "object" })) : undefined;
    if (json) json.node.querySelector("textarea").value = fields.read();
    shown.replaceChildren((json ?? fields).node);
  };
  const shown = h("div", {}, fields.node);
  const choice = h("label", { class: "choice" }, h("input", { type: "checkbox", onchange }), "Edit as JSON");
  return { node: h("div", { class: "stack" }, shown, choice), read: () => (json ?? fields).read() };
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
      const [flat, isRequired] = [flatten(raw, root), isNeeded && schema.required.includes(name)];
      if (!flat.properties || depth >= MAX_DEPTH)
        return { name, ...labelled(name, isRequired, flat, control(flat)) };
      if (!isRequired) return { name, ...folded(name, () => object(flat, root, false, depth + 1)) };
      const { node, read } = object(flat, root, true, depth + 1);
      return { name, node: h("fieldset", {}, h("legend", {}, name), node), read };
    });
  const read = () => {
    const given = fields.map(({ name, read }) => [name, read()]).filter(([, value]) => value !== undefined);
    const members = given.map(([name, value]) => `${JSON.stringify(name)}:${value}`);
    return members.length > 0 || isNeeded ? `{${members.join(",")}}` : undefined;
  };
  const nodes =
    fields.length > 0 ? fields.map(({ node }) => node) : h("p", { class: "muted" }, "It takes no input.");
  return { node: h("div", { class: "fields" }, nodes), read };
}

/** An optional object gets its fields when it is opened, since a schema may nest without end. */
function folded(name, makeFields) {
  let fields;
  const ontoggle = () => fields ?? node.append((fields = makeFields()).node);
  const node = h("details", { ontoggle }, h("summary", {}, name, h("small", {}, " optional")));
  return { node, read: () => fields?.read() };
}

function control(schema) {
  const listed = "const" in schema ? [schema.const] : schema.enum;
  const values = listed ?? (schema.type === "boolean" ? [true, false] : null);
  const words = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const example = schema.default ?? schema.examples?.[0];
  const placeholder = example !== undefined && `e.g. ${words(example)}`;
  const asTyped = (text) => text;
  // A whole number beyond a double's reach was rounded when the schema was read, so it is typed.
  if (values?.every((value) => !Number.isInteger(value) || Number.isSafeInteger(value))) {
    const options = values.map((value) => h("option", { value: JSON.stringify(value) }, words(value)));
    return { control: h("select", {}, h("option", { value: "" }, "Choose…"), options), encode: asTyped };
  }
  if (schema.type === "number" || schema.type === "integer") {
    const attributes = {
      pattern: NUMBER,
      title: "A number, such as 2 or 2.5",
      placeholder,
      autocomplete: "off",
    };
    return { control: h("input", attributes), encode: asTyped, kind: schema.type };
  }
  if (schema.type === "string") {
    return {
      control: h("input", { placeholder, autocomplete: "off" }),
      encode: JSON.stringify,
      kind: schema.format,
    };
  }
  const oninput = ({ target }) => target.setCustomValidity(jsonFault(target.value));
  const attributes = { class: "json", rows: 3, spellcheck: "false", placeholder, oninput };
  return {
    control: h("textarea", attributes),
    encode: asTyped,
    kind: `${schema.type ?? "any value"}, as JSON`,
  };
}

function jsonFault(text) {
  try {
    if (text) JSON.parse(text);
    return "";
  } catch (error) {
    return `This is not JSON: ${error.message}`;
  }
}

function labelled(name, isRequired, schema, { control, encode, kind }) {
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
  Object.assign(control, { id, required: isRequired }).setAttribute("aria-describedby", `${id}-hint`);
  const node = h(
    "div",
    { class: control.matches("textarea") ? "field wide" : "field" },
    h("div", {}, h("label", { for: id }, name), !isRequired && h("small", {}, " optional")),
    control,
    h("small", { id: `${id}-hint` }, hint),
  );
  return { node, read: () => (control.value === "" ? undefined : encode(control.value)) };
}

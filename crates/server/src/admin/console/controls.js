// The control for one value of a JSON Schema. `encode` turns what it holds into JSON text. `decode`
// does the reverse, and gives undefined for JSON that the control cannot hold.

import { h } from "./dom.js";
import { jsonFault } from "./json.js";

/** A number as people type it: its sign, its whole part, its fraction and its exponent. */
const NUMBER = String.raw`\s*([+\-]?)(?=\.?\d)(\d*)(?:\.(\d*))?([eE][+\-]?\d+)?\s*`;
const asTyped = (text) => text;
const words = (value) => (typeof value === "string" ? value : JSON.stringify(value));

export function control(schema) {
  const listed = "const" in schema ? [schema.const] : schema.enum;
  const values = listed ?? (schema.type === "boolean" ? [true, false] : null);
  const example = schema.default ?? schema.examples?.[0];
  const placeholder = example !== undefined && `e.g. ${words(example)}`;
  // A whole number beyond a double's reach was rounded when the schema was read, so it is typed.
  if (values?.every((value) => !Number.isInteger(value) || Number.isSafeInteger(value))) return choice(values);
  if (["number", "integer"].includes(schema.type)) return { ...number(placeholder), kind: schema.type };
  if (schema.type === "string") return { ...line(placeholder), kind: schema.format };
  return { ...json(placeholder), kind: `${schema.type ?? "any value"}, as JSON` };
}

function choice(values) {
  const options = values.map((value) => h("option", { value: JSON.stringify(value) }, words(value)));
  return {
    control: h("select", {}, h("option", { value: "" }, "Choose…"), options),
    encode: asTyped,
    decode: (text) => options.find(({ value }) => value === JSON.stringify(JSON.parse(text)))?.value,
  };
}

function number(placeholder) {
  const parse = (text) => text.match(`^${NUMBER}$`);
  const encode = (text) => {
    const [, sign, whole, fraction, exponent = ""] = parse(text) ?? [];
    // Only "Edit as JSON" reads a form that is not valid, and it keeps what was typed.
    if (whole === undefined) return JSON.stringify(text);
    return `${sign.replace("+", "")}${BigInt(whole)}${fraction ? `.${fraction}` : ""}${exponent}`;
  };
  const attributes = { pattern: NUMBER, title: "A number, such as 2 or 2.5", placeholder, autocomplete: "off" };
  return { control: h("input", attributes), encode, decode: (text) => parse(text)?.[0] };
}

function line(placeholder) {
  const decode = (text) => {
    const value = JSON.parse(text);
    return typeof value === "string" && /^[^\r\n]+$/.test(value) ? value : undefined;
  };
  return { control: h("input", { placeholder, autocomplete: "off" }), encode: JSON.stringify, decode };
}

function json(placeholder) {
  const oninput = ({ target }) => target.setCustomValidity(jsonFault(target.value));
  const attributes = { class: "json", rows: 3, spellcheck: "false", placeholder, oninput };
  return { control: h("textarea", attributes), encode: asTyped, decode: asTyped };
}

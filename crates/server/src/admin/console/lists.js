// Lists: their filters, tables and paging.

import { get, query } from "./api.js";
import { h } from "./dom.js";

/** Each row is its key and its cells. On a phone, the style sheet lays a row out by `kind`. */
export function table(kind, columns, rows) {
  const row = ([key, cells]) =>
    h(
      "tr",
      { "data-key": key },
      cells.map((cell, place) => h("td", { "data-column": columns[place] }, cell)),
    );
  return h(
    "div",
    { class: "card flush", "data-key": "table" },
    h(
      "table",
      { class: kind },
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          columns.map((column) => h("th", { scope: "col" }, column)),
        ),
      ),
      h("tbody", {}, rows.map(row)),
    ),
  );
}

/** A form that puts its fields in the page's address, so that a search can be linked to. */
export function filters(page, parameters, fields) {
  const form = h(
    "form",
    { class: "filters", role: "search" },
    fields.map(([name, words, control]) => {
      Object.assign(control, { id: `filter-${name}`, name, value: parameters[name] ?? "" });
      return h("div", { class: `filter-${name}` }, h("label", { for: control.id }, words), control);
    }),
    h("button", { id: "filter-submit" }, "Search"),
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    const entries = [...new FormData(form)].map(([name, value]) => [name, value.trim()]);
    location.hash = page + query(Object.fromEntries(entries));
  };
  form.onchange = ({ target }) => target.matches("select") && form.requestSubmit();
  return form;
}

/** The server looks through only so much for one page, so a few short ones are put together. */
export async function gather(address, parameters, list) {
  const all = await get(address, parameters);
  for (let round = 1; round < 5 && all.next && all[list].length < 25; round++) {
    const more = await get(address, { ...parameters, next: all.next });
    Object.assign(all, more, { [list]: [...all[list], ...more[list]] });
  }
  return all;
}

/** A `datetime-local` field's value, as the server takes a time. */
export const instant = (local) => local && new Date(local).toJSON();

/** The fields for a range of times. */
export const timeFields = () => [
  ["since", "From", h("input", { type: "datetime-local" })],
  ["until", "Before", h("input", { type: "datetime-local" })],
];

export function pager(page, parameters, next, note, [first, further] = ["Newest", "Older"]) {
  const link = (words, next) =>
    h("a", { class: "button", "data-key": words, href: page + query({ ...parameters, next }) }, words);
  if (!next && !parameters.next) return null;
  return h(
    "nav",
    { class: "pager", "aria-label": "Paging", "data-key": "pager" },
    h("p", {}, note),
    parameters.next ? link(first) : null,
    next && link(further, next),
  );
}

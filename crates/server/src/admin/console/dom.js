// Making and updating elements. A string only ever becomes a text node, so no text can be markup.

const SVG = "http://www.w3.org/2000/svg";

/** An element. Attributes and children that are null, undefined or false are left out. */
export function h(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS(SVG, tag), attributes, children);
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (isPresent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter(isPresent).map(inOrder));
  return element;
}

/** Escapes what would reorder the text around it, so that `fdp.html` cannot pass for a PDF. */
function inOrder(child) {
  const escape = (control) => `\\u${control.charCodeAt(0).toString(16)}`;
  return typeof child === "string" ? child.replace(/[\u202a-\u202e\u2066-\u2069]/g, escape) : child;
}

const isPresent = (value) => value != null && value !== false;

/**
 * Makes the children of `parent` like `nodes`. Those that stay are never moved or made anew, so
 * they keep their focus, selection and scrolling. Rows are told apart by `data-key`.
 */
export function patch(parent, ...nodes) {
  update(parent, [...h("div", {}, nodes).childNodes]);
}

function update(parent, wanted) {
  const keys = new Set(wanted.map(keyOf));
  for (const old of [...parent.childNodes]) {
    if (keyOf(old) && !keys.has(keyOf(old))) old.remove();
  }
  let old = parent.firstChild;
  for (const node of wanted) {
    if (old?.nodeName === node.nodeName && keyOf(old) === keyOf(node)) {
      assimilate(old, node);
      old = old.nextSibling;
    } else {
      parent.insertBefore(node, old);
    }
  }
  while (old) {
    const next = old.nextSibling;
    old.remove();
    old = next;
  }
}

const keyOf = (node) => node.dataset?.key;

function assimilate(old, node) {
  if (old.nodeType === Node.TEXT_NODE) {
    // Text that only grows, as a stream's does, keeps what is selected in it.
    if (node.data.startsWith(old.data)) old.appendData(node.data.slice(old.length));
    else old.data = node.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!node.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  old.onclick = node.onclick;
  update(old, [...node.childNodes]);
}

// JSON as text, so that no number passes through a double.

/** Why `text` is not JSON, or "" if it is JSON or is empty. */
export function jsonFault(text) {
  try {
    if (text) JSON.parse(text);
    return "";
  } catch (error) {
    return `This is not JSON: ${error.message}`;
  }
}

/** The members of the valid JSON `text`, each value as it is written. It is null if `text` is no object. */
export function members(text) {
  if (!text.trimStart().startsWith("{")) return null;
  const found = new Map();
  let [depth, start, name] = [0, 0, undefined];
  for (const { 0: token, index } of text.matchAll(/"(?:[^"\\]|\\.)*"|[{}[\],:]/g)) {
    if (depth === 1 && [":", ",", "}"].includes(token)) {
      const before = text.slice(start, index).trim();
      if (token === ":") name = JSON.parse(before);
      else if (before) found.set(name, before);
      start = index + 1;
    }
    if (token === "{" && depth === 0) start = index + 1;
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
  }
  return found;
}

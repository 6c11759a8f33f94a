// Unredacted values, each whole. Nothing in them is folded, or scrolls by itself.

import { h } from "../lib/dom.js";
import { capitalised } from "../lib/text.js";
import { exact, inline } from "./exact.js";

const LABELS = new Map([
  ["args", "Arguments"],
  ["cwd", "Directory"],
  ["env", "Environment"],
  ["input", "Standard input"],
  ["json", "Body"],
  ["url", "URL"],
  ["requiredEvidence", "Evidence"],
]);

/** It is left out if it has no rows. */
export function part(title, ...rows) {
  const facts = h("dl", { class: "facts fields" }, rows);
  return facts.hasChildNodes() && h("section", { "aria-label": title }, h("h3", {}, title), facts);
}

export function fact(name, ...value) {
  return h("div", {}, h("dt", {}, name), h("dd", {}, value));
}

export const literal = (text) => h("code", {}, inline(text));

export function field({ name, items }) {
  const row = fact(inline(LABELS.get(name) ?? inWords(name)));
  // One by one: there may be more of them than a call can take as arguments.
  for (const each of items) row.lastChild.append(item(each));
  return row;
}

function item({ label, text, isJson }) {
  return h(
    "div",
    { class: isJson ? "value json" : "value" },
    label !== undefined && h("b", {}, inline(label)),
    h("code", {}, exact(text)),
  );
}

/** Only the first word, since the second may be the name of a step's parameter. */
function inWords(name) {
  const spaced = (word) => word.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);
  return capitalised(name.replace(/^\w+/, spaced));
}

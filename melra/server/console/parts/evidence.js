// Evidence, and how much each item is worth.

import { h } from "../lib/dom.js";
import { inWords } from "../lib/text.js";
import { code, meta } from "./blocks.js";
import { icon } from "./icons.js";

const STRENGTHS = {
  execution: "the operation's own report",
  state: "the world, observed afterwards",
  independent: "a provider, asked separately",
  semantic: "a judge's verdict",
  attested: "a person's word; nothing was observed",
};

export function evidenceList(items) {
  return h("ul", { class: "evidence" }, items.map(checked));
}

/** The predicates of a task whose evidence has not been weighed. */
export function declaredList(predicates) {
  const items = predicates.map(({ type, ...terms }) =>
    item("idle", "ring", "Not checked", Object.values(terms).map(shown).join(" "), code(type)),
  );
  return h("ul", { class: "evidence" }, items);
}

function checked({ type, passed, inconclusive, summary, strength }) {
  const source = [h("b", {}, inWords(strength)), `: ${STRENGTHS[strength] ?? "unknown strength"}`];
  if (inconclusive) return item("doubt", "doubt", "Inconclusive", summary, code(type), source);
  if (passed) return item("good", "check", "Holds", summary, code(type), source);
  return item("bad", "cross", "Does not hold", summary, code(type), source);
}

function item(tone, shape, verdict, summary, ...details) {
  return h(
    "li",
    { class: `tone-${tone}` },
    icon(shape),
    h("div", {}, h("p", {}, h("strong", {}, verdict), " ", summary), meta(...details)),
  );
}

function shown(value) {
  return typeof value === "string" ? value : JSON.stringify(value);
}

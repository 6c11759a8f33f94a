// One task, whole. Nothing is folded or scrolls by itself, and the decision comes after all of it.

import { h } from "/assets/lib/dom.js";
import { capitalised, moment } from "/assets/lib/text.js";
import { exact, inline } from "./exact.js";
import { risk, tag } from "./pieces.js";

const LABELS = new Map([
  ["args", "Arguments"],
  ["cwd", "Directory"],
  ["env", "Environment"],
  ["input", "Standard input"],
  ["json", "Body"],
  ["url", "URL"],
  ["requiredEvidence", "Evidence"],
]);

export function sheet(task, decision) {
  return h(
    "article",
    { class: "card flush" },
    heading(task),
    // It comes first, so that a long goal cannot stand between the operation and the buttons.
    part(
      "The requester's own claims",
      fact("Asked by", h("code", {}, inline(task.principal))),
      fact("Goal", h("blockquote", {}, inline(task.goal))),
    ),
    part("The exact operation", task.operation.map(field)),
    part(
      "Where, and on what terms",
      fact("Workspace", h("code", {}, inline(task.workspace))),
      fact("Mode", task.mode),
      fact("Sandbox", task.sandbox),
      task.terms.map(field),
      task.run && fact("Run", h("code", {}, inline(task.run))),
      task.node && fact("Node", h("code", {}, inline(task.node))),
      task.client && fact("Signed in as", h("code", {}, inline(task.client))),
    ),
    decision,
  );
}

function heading(task) {
  const look = task.effect === "destructive" ? ["bad", "ban"] : ["idle", "play"];
  return h(
    "header",
    {},
    h(
      "div",
      { class: "title" },
      h("h2", {}, task.capability),
      risk(task.risk),
      tag(...look, capitalised(task.effect)),
      task.traits.map((trait) => tag("busy", "flag", capitalised(trait))),
    ),
    task.targets.map((target, index) => h("code", {}, index > 0 && "→ ", inline(target))),
    h("p", { class: "meta" }, `Task ${task.id}, planned ${moment(task.plannedAt)}`),
  );
}

function part(title, ...rows) {
  const facts = h("dl", { class: "facts" }, rows);
  return facts.hasChildNodes() && h("section", { "aria-label": title }, h("h3", {}, title), facts);
}

function fact(name, ...value) {
  return h("div", {}, h("dt", {}, name), h("dd", {}, value));
}

function field({ name, items }) {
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

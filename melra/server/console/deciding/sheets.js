// Tasks as whoever decides on them is shown them: whole, and with the decision after all of it.

import { h } from "../lib/dom.js";
import { capitalised, moment } from "../lib/text.js";
import { quiet } from "../parts/blocks.js";
import { inline } from "../parts/exact.js";
import { fact, field, literal, part } from "../parts/fields.js";
import { risk, tag } from "../parts/status.js";

const PARTS = [
  // It comes first, so that a long goal cannot stand between the operation and the buttons.
  ["The requester's own claims", claims],
  ["The exact operation", ({ operation }) => operation.map(asRow)],
  ["Where, and on what terms", terms],
];

export function sheet(task) {
  const parts = PARTS.map(([title, rowsOf]) => part(title, rowsOf(task).map(({ draw }) => draw())));
  return h("article", {}, heading(task), parts);
}

/** What all of them have in common is shown once, and all else with each. */
export function sheets(tasks) {
  const rowsOf = (task) => [...kindOf(task), ...PARTS.flatMap(([, rows]) => rows(task))];
  const [first, ...rest] = tasks.map(rowsOf);
  const keys = rest.map((rows) => new Set(rows.map(({ key }) => key)));
  const common = new Set(first.map(({ key }) => key).filter((key) => keys.every((its) => its.has(key))));
  const drawn = (rows, isCommon) => rows.filter(({ key }) => common.has(key) === isCommon).map(({ draw }) => draw());
  const each = [first, ...rest].map((rows, index) =>
    h(
      "section",
      { class: "one-of-many", "data-task": tasks[index].id },
      h("h3", {}, `${index + 1}. `, inline(tasks[index].place ?? `Task ${tasks[index].id}`)),
      h("dl", { class: "facts fields" }, drawn(rows, false)),
    ),
  );
  const caveat = quiet("A goal, and who asked, are the requester's own claims. All else is exact.");
  const shared = part(`The same for all ${tasks.length}`, drawn(first, true));
  return h("article", {}, h("section", {}, caveat), shared, each);
}

export function heading(task) {
  return h(
    "section",
    { class: "subject" },
    h("div", { class: "title" }, h("h3", {}, task.capability), tags(task)),
    targets(task),
    h("p", { class: "meta" }, task.place && [inline(task.place), " · "], `Task ${task.id}, planned ${moment(task.plannedAt)}`),
  );
}

function tags({ risk: level, effect, traits }) {
  const look = effect === "destructive" ? ["bad", "ban"] : ["idle", "play"];
  return [risk(level), tag(...look, capitalised(effect)), traits.map((it) => tag("busy", "flag", capitalised(it)))];
}

const targets = (task) => task.targets.map((it, index) => h("code", {}, index > 0 && "→ ", inline(it)));

/** Two rows say the same only if their keys are equal. */
function row(name, value, draw) {
  return value === undefined ? [] : [{ key: JSON.stringify([name, value]), draw: () => fact(name, draw(value)) }];
}

function asRow(given) {
  return { key: JSON.stringify(given), draw: () => field(given) };
}

function kindOf(task) {
  const { capability, risk: level, effect, traits } = task;
  return [
    ...row("Kind", [capability, level, effect, traits], () => h("div", { class: "title" }, h("b", {}, capability), tags(task))),
    ...row("Target", task.targets, () => targets(task)),
  ];
}

function claims({ principal, goal }) {
  return [...row("Asked by", principal, literal), ...row("Goal", goal, (text) => h("blockquote", {}, inline(text)))];
}

function terms(task) {
  return [
    ...row("Workspace", task.workspace, literal),
    ...row("Mode", task.mode, String),
    ...row("Sandbox", task.sandbox, String),
    ...task.terms.map(asRow),
    ...row("Run", task.run, literal),
    ...row("Signed in as", task.client, literal),
  ];
}

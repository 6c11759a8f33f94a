// A node of a run, in words.

import { h } from "../lib/dom.js";
import { listLink, runLink } from "../lib/routes.js";
import { count, inWords, number } from "../lib/text.js";
import { callout, facts, link, when } from "./blocks.js";
import { commands } from "./commands.js";
import { waiting } from "./holdups.js";
import { rows, taskRow } from "./rows.js";
import { badge, lookOf } from "./status.js";

const MAX_NEIGHBOURS = 8;
const KINDS = {
  operation: ["Operation"],
  call: ["Python step"],
  sleep: ["Timer", "clock"],
  approval: ["Approval gate", "shield"],
  condition: ["Condition", "branch"],
  parallel: ["Parallel branches", "lanes"],
  bounded_loop: ["Loop", "loop"],
  for_each: ["For each item", "stack"],
  checkpoint: ["Checkpoint", "flag"],
  compensation: ["Compensation", "undo"],
  human_input: ["Question", "speech"],
  delegation: ["Delegation", "person"],
  spawn: ["Starts a child", "branch"],
  child_result: ["Child's result", "branch"],
  send: ["Sends a message", "speech"],
  receive: ["Receives a message", "speech"],
};
// For each kind of edge: what its source is to its target, and its target to its source.
const RELATIONS = {
  dependsOn: ["Needs", "Needed by"],
  after: ["Runs after", "Runs before"],
  approves: ["Approved at", "Approves"],
  undoneBy: ["Undoes", "Undone by"],
  then: ["Called after", "Called before"],
};

export function kindOf({ type }) {
  const [label, shape] = KINDS[type] ?? [inWords(type)];
  return { label, shape };
}

export function progressOf({ items, iterations, isUndone }) {
  if (isUndone) return "undone";
  if (items !== undefined) return `${number(iterations)} of ${number(items)}`;
  return iterations > 0 && count(iterations, "round");
}

/** A run's nodes by id, with what only the whole graph shows. */
export function nodesOf({ run, edges, interruption }) {
  const nodes = new Map(Object.entries(run.nodes));
  for (const [source, target, kind] of edges) {
    if (kind === "undoneBy") nodes.get(source).isUndone = nodes.get(target).status === "compensated";
  }
  for (const node of interruption ? nodes.values() : []) {
    if (node.status === "running" || node.status === "verifying") node.status = "interrupted";
  }
  return nodes;
}

export function nodeDetails({ run, edges, id, node, tasks = [], next = [], select }) {
  const allTasks = listLink("tasks", { search: `${run.id} ${id}` });
  return [
    h("div", { class: "title" }, h("h2", {}, id), badge(node.status)),
    callout(lookOf(node.status).tone, node.error),
    facts(
      ["Kind", kindOf(node).label],
      ["Asks", node.prompt],
      ["Choices", node.choices?.join(", ")],
      ["Child", node.childId && link(runLink(node.childId), node.childId)],
      ["Topic", node.topic ?? node.topics?.join(", ")],
      ["Inherited from", node.inheritedFrom],
      ["Progress", progressOf(node)],
      ["Held up", waiting(node.waitsFor)],
      ["Branch", "choice" in node && String(node.choice)],
      [node.status === "awaiting_input" ? "Times out" : "Wakes", when(node.wakeAt)],
      ...relations(edges, id).map(([name, ids]) => [name, neighbours(ids, select)]),
    ),
    tasks.length > 0 && rows(tasks.map(taskRow)),
    tasks.length > 0 &&
      tasks.length < node.taskIds.length &&
      h("p", { class: "more" }, link(allTasks, `All ${count(node.taskIds.length, "task")} →`)),
    commands(next),
  ];
}

function relations(edges, id) {
  const its = edges.filter(([source, target]) => source === id || target === id);
  const grouped = Map.groupBy(its, ([source, , kind]) => RELATIONS[kind][Number(source === id)]);
  return [...grouped].map(([name, some]) => [name, some.map(([a, b]) => (a === id ? b : a))]);
}

function neighbours(ids, select) {
  const buttons = ids
    .slice(0, MAX_NEIGHBOURS)
    .map((id) => h("button", { class: "neighbour", onclick: () => select(id) }, id));
  return [buttons, ids.length > MAX_NEIGHBOURS && `and ${number(ids.length - MAX_NEIGHBOURS)} more`];
}

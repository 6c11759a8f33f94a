// A node of a run, in words. A map, and each of its items, is a node here too.

import { h } from "../lib/dom.js";
import { runLink } from "../lib/routes.js";
import { count, inWords, number, sum } from "../lib/text.js";
import { facts, link, when } from "./blocks.js";
import { elapsedOf } from "./elapsed.js";
import { waiting } from "./holdups.js";
import { byGravity, lookOf } from "./status.js";

const UNDER_WAY = new Set(["running", "verifying"]);
const STANDINGS = new Set(["interrupted", "undriven", "asleep", "waiting"]);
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
  map: ["Map", "stack"],
  item: ["Item"],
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

export function progressOf({ iterations, counts, isUndone }) {
  if (isUndone) return "undone";
  return !counts && iterations > 0 && count(iterations, "round");
}

export const sizeOf = ({ type, counts }) => count(sum(counts), type === "item" ? "step" : "item");

/** How the items of one that opens stand, gravest first. */
export function tallyOf({ counts, isUndone }) {
  const parts = byGravity(counts).map(([status, total]) => {
    const words = lookOf(status).label.toLowerCase();
    return `${number(total)} ${total === 1 ? words : words.replace(/^needs/, "need")}`;
  });
  return [...parts, isUndone && "undone"].filter(Boolean).join(" · ") || "No items";
}

/** The status that the server knows, for one that `inLightOf` may have given. */
export const asStored = (status) => (STANDINGS.has(status) ? "running" : status);

/** Gives a function that mends a node's status: in a run that has no owner, nothing is running. */
export function inLightOf({ run }) {
  function seen(status, type) {
    if (!UNDER_WAY.has(status)) return status;
    return type === "sleep" && run.standing !== "undriven" ? "asleep" : (run.standing ?? status);
  }

  return (node) => {
    node.status = seen(node.status, node.type);
    if (!node.counts) return node;
    const counts = {};
    for (const [status, total] of Object.entries(node.counts)) {
      counts[seen(status)] = (counts[seen(status)] ?? 0) + total;
    }
    return Object.assign(node, { counts });
  };
}

/** The graph's nodes by id, with what only the whole of it shows. */
export function nodesOf(outline) {
  const nodes = new Map(outline.parts.map(inLightOf(outline)).map((node) => [node.id, node]));
  for (const [source, target, kind] of outline.edges) {
    if (kind === "undoneBy") nodes.get(source).isUndone = nodes.get(target).status === "compensated";
  }
  return nodes;
}

export function nodeFacts(node, edges, select) {
  return facts(
    ["Kind", kindOf(node).label],
    ["Asks", node.prompt],
    ["Choices", node.choices?.join(", ")],
    ["Child", node.childId && link(runLink(node.childId), node.childId)],
    ["Topic", node.topic ?? node.topics?.join(", ")],
    ["Inherited from", node.inheritedFrom && link(runLink(node.inheritedFrom), node.inheritedFrom)],
    ["Progress", progressOf(node)],
    ["Held up", waiting(node.waitsFor)],
    ["Branch", "choice" in node && String(node.choice)],
    node.endedAt ? ["Took", elapsedOf(node)] : ["Began", when(node.startedAt)],
    [node.status === "awaiting_input" ? "Times out" : "Wakes", when(node.wakeAt)],
    ...relations(edges, node.id).map(([name, ids]) => [name, neighbours(ids, select)]),
  );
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

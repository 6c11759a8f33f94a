// The pane beside a graph: the selected node, or one item of it.

import { get } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { keepFresh } from "../lib/fresh.js";
import { isOperator } from "../lib/key.js";
import { listLink } from "../lib/routes.js";
import { count } from "../lib/text.js";
import { nodeActions } from "./actions.js";
import { callout, link } from "./blocks.js";
import { Members } from "./members.js";
import { inLightOf, nodeFacts } from "./nodes.js";
import { revealPanel, runRevealPanel } from "./reveal.js";
import { rows, taskRow } from "./rows.js";
import { badge, lookOf } from "./status.js";

const WITH_VALUES = new Set(["human_input", "delegation", "spawn", "child_result", "send", "receive"]);

/** `onPlaced` is told which node of the graph holds what is shown, and `onMissing` if none does. */
export function detailsPane(signal, { select, onPlaced, onMissing }) {
  const element = h("aside", { class: "details", tabindex: -1, "aria-label": "Node" });
  const lists = new Map();
  let outline, nodes, id, loaded, problem, cameFrom;

  const pathOf = (partId) => ["workflows", outline.run.id, "nodes", partId];

  async function load() {
    const wanted = id;
    if (!wanted) return;
    const seen = inLightOf(outline);
    const details = await get(signal, pathOf(wanted));
    if (details.node.counts) await listOf(wanted).load(seen);
    if (wanted !== id) return;
    if (!loaded) onPlaced(details.holders[0] ?? id);
    [loaded, problem] = [{ ...details, node: seen(details.node) }, undefined];
    draw();
    returnFocus();
  }

  function refused({ status, message }) {
    if (status === 404) return onMissing();
    problem = message;
    draw();
  }

  function listOf(holder) {
    if (!lists.has(holder)) lists.set(holder, new Members(signal, pathOf(holder), redraw));
    return lists.get(holder);
  }

  function redraw() {
    if (id) draw();
    hasten();
  }

  /** Within the pane, where the button that was pressed is about to go. */
  function goTo(next) {
    const from = id;
    select(next);
    element.focus({ preventScroll: true });
    cameFrom = from;
  }

  function returnFocus() {
    const item = [...element.querySelectorAll(".members li")].find((li) => li.dataset.key === cameFrom);
    if (document.activeElement === element) item?.firstElementChild.focus();
    cameFrom = undefined;
  }

  function draw() {
    // The graph's word stands until more is known, and afterwards it is the fresher.
    const node = { id, ...loaded?.node, ...nodes.get(id) };
    const { run, edges } = outline;
    const holder = loaded?.holders.at(-1);
    // Buttons take little room, and commands much.
    const parts = loaded && [actionsOf(run, loaded), !node.counts && tasksOf(run, loaded)];
    render(
      element,
      holder && h("button", { class: "as-link back", onclick: () => goTo(holder) }, `‹ ${holder}`),
      h("div", { class: "title" }, h("h2", {}, id), node.status && badge(node.status)),
      callout("bad", problem),
      // If any of its items has failed, they tell why.
      node.error && !node.counts?.failed && callout(lookOf(node.status).tone, node.error),
      node.counts && listOf(id).view(node, goTo),
      node.status && nodeFacts(node, edges, goTo),
      loaded && (isOperator ? parts : parts.toReversed()),
    );
  }

  const hasten = keepFresh({ signal, load, refused, everyMs: Infinity });
  return {
    element,
    refresh(current, itsNodes) {
      [outline, nodes] = [current, itsNodes];
      redraw();
    },
    show(next) {
      [id, loaded, problem] = [next, undefined, undefined];
      element.scrollTop = 0;
      redraw();
    },
  };
}

function tasksOf(run, { node, tasks, taskCount }) {
  if (tasks.length === 0) return WITH_VALUES.has(node.type) && runRevealPanel(run, node.id);
  const all = listLink("tasks", { search: `${run.id} ${tasks[0].nodeId}` });
  return [
    rows(tasks.map(taskRow)),
    tasks.length < taskCount &&
      h("p", { class: "more" }, link(all, `All ${count(taskCount, "task")} →`)),
    revealPanel(tasks[0]),
  ];
}

function actionsOf(run, { node, nodeId, next, tasks }) {
  if (!nodeId) return null;
  // What its items wait for is shown with each of them.
  if (node.counts)
    return nodeActions(
      run,
      nodeId,
      next.filter(({ taskId }) => !taskId),
      null,
    );
  if (nodeId === node.id) return nodeActions(run, nodeId, next);
  return tasks.length > 0 && nodeActions(run, nodeId, next, tasks[0].id);
}

// One run: its graph, the node that is selected, and its events.

import { Viewer } from "../graph/viewer.js";
import { get } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { keepFresh, watchRun } from "../lib/fresh.js";
import { listLink, remember, runLink } from "../lib/routes.js";
import { count } from "../lib/text.js";
import {
  callout, card, code, failure, link, loading, meta, notice, searchField, setTitle, when,
} from "../parts/blocks.js";
import { commands } from "../parts/commands.js";
import { optionsOf, waiting } from "../parts/holdups.js";
import { nodeDetails, nodesOf } from "../parts/nodes.js";
import { badge, byGravity, chip, lookOf } from "../parts/status.js";
import { runTimeline } from "../parts/timeline.js";
import { interruptionCard } from "../parts/waits.js";

// The stream tells of events. An expiry or a death appends none, and waits for this.
const EVERY_MS = 10_000;

export function runPage(root, { id, query }, signal) {
  let run, nodes, edges, selectedId;
  let ofSelected = {};
  let isFollowing = !query.has("node");

  const head = h("div", { class: "stack" }, loading());
  const chips = h("div", { class: "chips", role: "group", "aria-label": "Statuses" });
  const details = h("aside", { class: "details", tabindex: -1, "aria-label": "Node" });
  const viewer = new Viewer({ signal, onSelect, onEnter: () => details.focus() });
  const toolbar = h("div", { class: "toolbar" }, chips, searchField("Find a node", { onkeydown }));
  const board = h(
    "section",
    { class: "card flush board", "aria-label": "Graph" },
    toolbar,
    viewer.element,
    details,
  );
  const aside = h("div", { class: "stack" });
  const timeline = runTimeline(signal, reveal);
  const foot = h("div", { class: "foot" }, aside, timeline.element);
  const body = h("div", { class: "stack", hidden: "" }, board, foot);
  setTitle("Run");
  root.append(head, body);
  for (const type of ["pointerdown", "keydown", "wheel"]) {
    body.addEventListener(type, () => (isFollowing = false), { capture: true, passive: true });
  }

  async function load() {
    const graph = await get(signal, ["workflows", id, "graph"]);
    [run, edges, nodes] = [graph.run, graph.edges, nodesOf(graph)];
    watchFrom(run.stateVersion);
    setTitle(run.name);
    render(
      head,
      heading(graph.interruption ? { ...run, status: "interrupted" } : run, nodes),
      callout(lookOf(run.status).tone, run.error),
      !run.error && callout(lookOf(run.status).tone, waiting(run.waitsFor)),
      interruptionCard(graph.interruption),
    );
    render(aside, !nodes.size && noNodes(), waysOn(run));
    timeline.show(run, nodes);
    [body.hidden, board.hidden] = [false, !nodes.size];
    if (nodes.size) showGraph();
  }

  function showGraph() {
    const statuses = Map.groupBy(nodes.keys(), (each) => nodes.get(each).status);
    const ranked = byGravity(Object.fromEntries(statuses));
    const goTo = (status) => ({
      title: "Go to the next",
      onclick: () => viewer.selectNext((_, node) => node.status === status),
    });
    render(chips, ranked.map(([status, ids]) => chip("button", status, ids.length, goTo(status))));
    viewer.show(nodes, edges);
    const [[status, [gravest]]] = ranked;
    if (!selectedId) viewer.select(nodes.has(query.get("node")) ? query.get("node") : gravest);
    else if (isFollowing && lookOf(status).rank < lookOf("pending").rank) viewer.select(gravest);
    showDetails();
    hastenDetails();
  }

  function onSelect(nodeId) {
    if (nodeId === selectedId) return;
    if (selectedId && !isFollowing) remember(runLink(id, nodeId));
    [selectedId, ofSelected] = [nodeId, {}];
    showDetails();
    hastenDetails();
  }

  function reveal(nodeId) {
    viewer.select(nodeId);
    board.scrollIntoView({ block: "nearest" });
  }

  function onkeydown({ key, target }) {
    target.setCustomValidity("");
    if (key !== "Enter") return;
    const wanted = target.value.trim().toLowerCase();
    if (viewer.selectNext((nodeId) => nodeId.toLowerCase().includes(wanted))) return;
    target.setCustomValidity("No node has that in its id.");
    target.reportValidity();
  }

  async function loadDetails() {
    const nodeId = selectedId;
    if (!nodeId) return;
    const loaded = await get(signal, ["workflows", id, "nodes", nodeId]);
    if (nodeId !== selectedId) return;
    ofSelected = loaded;
    showDetails();
  }

  function showDetails() {
    const node = nodes.get(selectedId);
    render(details, nodeDetails({ run, edges, id: selectedId, node, ...ofSelected, select: reveal }));
  }

  function refused(error) {
    body.hidden = true;
    render(head, failure(error));
  }

  const hastenDetails = keepFresh({ signal, load: loadDetails, refused, everyMs: Infinity });
  const watchFrom = watchRun(signal, id, keepFresh({ signal, load, refused, everyMs: EVERY_MS }));
}

function heading(run, nodes) {
  const { id, name, status, createdAt, startedAt, endedAt, updatedAt, timesOutAt, wakeAt } = run;
  return h(
    "header",
    { class: "heading" },
    h("p", { class: "trail" }, link(listLink("runs"), "Runs"), " / ", code(id)),
    h("div", { class: "title" }, h("h1", {}, name), badge(status)),
    meta(
      count(nodes.size, "node"),
      ["Planned ", when(createdAt)],
      startedAt && ["Started ", when(startedAt)],
      endedAt ? ["Ended ", when(endedAt)] : ["Updated ", when(updatedAt)],
      wakeAt && ["Next timer ", when(wakeAt)],
      timesOutAt && ["Times out ", when(timesOutAt)],
      run.parentId && link(runLink(run.parentId), "Its parent"),
      run.forkedFrom && link(runLink(run.forkedFrom.id), `Forked at ${run.forkedFrom.at}`),
      run.history && `Continued as new ${count(run.history, "time")}`,
      ...optionsOf(run),
    ),
  );
}

function noNodes() {
  const text = "A Python workflow adds a node each time that it calls a step.";
  return h("section", { class: "card" }, notice("inbox", "No nodes", text));
}

function waysOn({ next }) {
  const exits = next.filter(({ nodeId }) => !nodeId);
  return exits.length > 0 && card("For the whole run", commands(exits));
}

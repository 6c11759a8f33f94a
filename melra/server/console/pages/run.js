// One run: its graph, the node that is selected, its timeline, its relatives and its events.

import { Viewer } from "../graph/viewer.js";
import { get } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { keepFresh, watchRun } from "../lib/fresh.js";
import { isOperator } from "../lib/key.js";
import { listLink, remember, runLink } from "../lib/routes.js";
import { count } from "../lib/text.js";
import { runActions, runCommands, runNotice } from "../parts/actions.js";
import {
  callout, card, code, failure, link, loading, meta, notice, searchField, setTitle, when,
} from "../parts/blocks.js";
import { detailsPane } from "../parts/details.js";
import { familyCard } from "../parts/family.js";
import { runHistory } from "../parts/history.js";
import { optionsOf, waiting } from "../parts/holdups.js";
import { nodesOf } from "../parts/nodes.js";
import { badge, byGravity, chip, lookOf, statusOf } from "../parts/status.js";
import { runTimeline } from "../parts/timeline.js";
import { interruptionCard } from "../parts/waits.js";

// The stream tells of events. An expiry or a death appends none, and waits for this.
const EVERY_MS = 10_000;
// As in graph.css: the details are then below the graph.
const NARROW = matchMedia("(width < 900px)");

export function runPage(root, { id, query }, signal) {
  let nodes, gravestId, selectedId;
  let isFollowing = !query.has("node");

  const head = h("div", { class: "stack" }, loading());
  const chips = h("div", { class: "chips", role: "group", "aria-label": "Statuses" });
  const details = detailsPane(signal, { select, onPlaced, onMissing: () => select(gravestId) });
  const viewer = new Viewer({ signal, onSelect: select, onTap, onEnter: () => details.element.focus() });
  const toolbar = h("div", { class: "toolbar" }, chips, searchField("Find a node", { onkeydown }));
  const board = h(
    "section",
    { class: "card flush board", "aria-label": "Graph" },
    toolbar,
    viewer.element,
    details.element,
  );
  const aside = h("div", { class: "stack" });
  const timeline = runTimeline(signal, bringUp);
  const events = runHistory(signal, bringUp);
  const foot = h("div", { class: "foot" }, aside, events.element);
  const body = h("div", { class: "stack", hidden: "" }, board, timeline.element, foot);
  setTitle("Run");
  root.append(head, body);
  for (const type of ["pointerdown", "keydown", "wheel"]) {
    body.addEventListener(type, () => (isFollowing = false), { capture: true, passive: true });
  }

  async function load() {
    const outline = await get(signal, ["workflows", id, "outline"]);
    const { run, interruption } = outline;
    nodes = nodesOf(outline);
    watchFrom(run.stateVersion);
    setTitle(run.name);
    render(
      head,
      heading(outline),
      callout(lookOf(statusOf(run)).tone, run.error ?? (!run.driver?.isStalled && waiting(run.waitsFor))),
      interruption ? interruptionCard(interruption) : runNotice(run),
    );
    const waysOn = runCommands(run);
    render(aside, !nodes.size && noNodes(), familyCard(outline), waysOn && card("For the whole run", waysOn));
    [body.hidden, board.hidden, timeline.element.hidden] = [false, !nodes.size, !nodes.size];
    events.show(run, nodes);
    if (nodes.size) showGraph(outline);
  }

  function showGraph(outline) {
    const ranked = byGravity(countsOf(nodes));
    const has = (status) => (_, node) => (node.counts ? status in node.counts : node.status === status);
    const goTo = (status) => ({ title: "Go to the next", onclick: () => viewer.selectNext(has(status)) });
    render(chips, ranked.map(([status, total]) => chip("button", status, total, goTo(status))));
    viewer.show(nodes, outline.edges);
    details.refresh(outline, nodes);
    timeline.refresh(outline);
    const gravest = gravestOf(nodes);
    gravestId = gravest.id;
    if (!selectedId) select(query.get("node") || gravestId);
    else if (isFollowing && lookOf(gravest.status).rank < lookOf("pending").rank) select(gravestId);
  }

  function select(partId) {
    // Only the server knows for sure which node holds an item. Until it says, this is a good guess.
    const [stem] = partId.split("[");
    viewer.mark(nodes.has(stem) ? stem : gravestId);
    if (partId === selectedId) return;
    if (selectedId && !isFollowing) remember(runLink(id, partId));
    selectedId = partId;
    details.show(partId);
    timeline.mark(partId);
  }

  function onPlaced(nodeId) {
    if (nodeId !== selectedId) viewer.mark(nodeId);
  }

  function onTap(nodeId) {
    select(nodeId);
    if (NARROW.matches) viewer.element.scrollIntoView({ block: "start" });
  }

  function bringUp(partId) {
    onTap(partId);
    if (!NARROW.matches) board.scrollIntoView({ block: "nearest" });
  }

  async function onkeydown({ key, target }) {
    target.setCustomValidity("");
    if (key !== "Enter") return;
    const search = target.value.trim().toLowerCase();
    if (viewer.selectNext((nodeId) => nodeId.toLowerCase().includes(search))) return;
    // The page says so if the server has gone.
    const found = await get(signal, ["workflows", id, "find"], { search }).catch(() => null);
    if (found?.id) select(found.id);
    else if (found) target.setCustomValidity("No node has that in its id.");
    target.reportValidity();
  }

  function refused(error) {
    body.hidden = true;
    render(head, failure(error));
  }

  const watchFrom = watchRun(signal, id, keepFresh({ signal, load, refused, everyMs: EVERY_MS }));
}

/** One that opens counts as its items. */
function countsOf(nodes) {
  const totals = {};
  const add = (status, more) => (totals[status] = (totals[status] ?? 0) + more);
  for (const { status, counts } of nodes.values()) {
    if (counts) for (const pair of Object.entries(counts)) add(...pair);
    else add(status, 1);
  }
  return totals;
}

function gravestOf(nodes) {
  const rank = ({ status }) => lookOf(status).rank;
  return [...nodes.values()].reduce((worst, node) => (rank(node) < rank(worst) ? node : worst));
}

function heading({ run, kin, nodeCount }) {
  const { id, name, createdAt, startedAt, endedAt, updatedAt, timesOutAt, wakeAt } = run;
  return h(
    "header",
    { class: "heading run-heading" },
    h("p", { class: "trail" }, link(listLink("runs"), "Runs"), " / ", code(id)),
    h("div", { class: "title" }, h("h1", {}, name), badge(statusOf(run))),
    meta(
      count(nodeCount, "node"),
      ["Planned ", when(createdAt)],
      startedAt && ["Started ", when(startedAt)],
      endedAt ? ["Ended ", when(endedAt)] : ["Updated ", when(updatedAt)],
      wakeAt && ["Next timer ", when(wakeAt)],
      timesOutAt && ["Times out ", when(timesOutAt)],
      ...kin.parents.map((each) => each.status && link(runLink(each.id), "Its parent")),
      ...kin.sources.map((each) => each.status && link(runLink(each.id), `Forked at ${each.at}`)),
      run.history && `Continued as new ${count(run.history, "time")}`,
      ...optionsOf(run),
      isOperator && code(run.workspace),
    ),
    h("div", { class: "run-actions" }, runActions(run)),
  );
}

function noNodes() {
  const text = "A Python workflow adds a node each time that it calls a step.";
  return h("section", { class: "card" }, notice("inbox", "No nodes", text));
}

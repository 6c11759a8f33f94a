// The part of a graph that is in view, as elements.

import { h } from "../lib/dom.js";
import { icon } from "../parts/icons.js";
import { kindOf, progressOf, sizeOf, tallyOf } from "../parts/nodes.js";
import { lookOf, shares } from "../parts/status.js";
import { NODE_HEIGHT } from "./layout.js";

// Of a fan of thousands, the shortest. More would be a solid band, and slow to paint.
const MAX_EDGES = 300;
const ARROW = 5;

export const elementId = ({ row, x }) => `node-${row}-${Math.round(x)}`;

export function drawing(layout, nodes, selected, view) {
  const isInView = (from, to = from) =>
    to.y + NODE_HEIGHT > view.top &&
    from.y < view.bottom &&
    Math.max(from.x, to.x) + from.width > view.left &&
    Math.min(from.x, to.x) - from.width < view.right;
  const across = ({ source, target }) => Math.abs(source.x - target.x);
  const routes = layout.routes
    .filter(({ source, target, gaps }) => isInView(source, target) || gaps.some((g) => isInView(g)))
    .sort((a, b) => across(a) - across(b))
    .slice(0, MAX_EDGES);
  const places = layout.inOrder.filter((place) => place === selected || isInView(place));
  return [
    h("svg", { class: "edges", "aria-hidden": "true" }, edges(routes, selected)),
    places.map((place) => box(place, nodes.get(place.id), place === selected)),
  ];
}

/** One path for each way that an edge can look. */
function edges(routes, selected) {
  const lookOfEdge = ({ kind, source, target }) =>
    `edge-${kind}${source === selected || target === selected ? " near" : ""}`;
  return [...Map.groupBy(routes, lookOfEdge)]
    .sort(([a], [b]) => a.endsWith("near") - b.endsWith("near"))
    .map(([look, alike]) =>
      h(
        "g",
        { class: look, "data-key": look },
        h("path", { class: "line", d: alike.map(line).join("") }),
        h("path", { d: alike.map(arrowhead).join("") }),
      ),
    );
}

function line({ source, gaps, target }) {
  const parts = [source, ...gaps].map((from, index) => {
    const to = gaps[index] ?? target;
    const end = to === target ? to.y - ARROW - 1 : to.y;
    const middle = (from.y + NODE_HEIGHT + end) / 2;
    const onwards = to === target ? to.y - 1 : to.y + NODE_HEIGHT;
    return `C${from.x} ${middle} ${to.x} ${middle} ${to.x} ${end}V${onwards}`;
  });
  return `M${source.x} ${source.y + NODE_HEIGHT}${parts.join("")}`;
}

function arrowhead({ target: { x, y } }) {
  return `M${x - 4} ${y - ARROW - 1}l4 ${ARROW} 4-${ARROW}`;
}

function box(place, node, isSelected) {
  const { label, tone, shape } = lookOf(node.status);
  const kind = kindOf(node);
  const words = node.counts ? tallyOf(node) : [label, progressOf(node)].filter(Boolean).join(" · ");
  return h(
    "div",
    {
      id: elementId(place),
      class: `node tone-${tone}${node.counts ? " opens" : ""}`,
      role: "option",
      title: place.id,
      "aria-selected": String(isSelected),
      "data-key": place.id,
      "data-status": node.status,
      style: `translate: ${place.x - place.width / 2}px ${place.y}px; ` +
        `width: ${place.width}px; height: ${NODE_HEIGHT}px`,
    },
    icon(shape),
    h("strong", {}, place.label),
    h("span", {}, words),
    node.counts
      ? [h("small", {}, `${sizeOf(node)} ›`), shares(node.counts)]
      : kind.shape && icon(kind.shape),
  );
}

// Building elements, and updating them in place. No string is ever parsed as markup.

import { visible } from "./text.js";

const SVG_TAGS = new Set(["svg", "path", "g"]);
/** The tag of an element that looks after its own children. */
export const ISLAND = "live-part";
const HANDLERS = ["onclick"];

/** An element. Children may be nested in arrays, and false, null and undefined are left out. */
export function h(tag, attributes, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (!isPresent(value)) continue;
    if (name.startsWith("on")) element[name] = value;
    else setAttribute(element, name, visible(String(value)));
  }
  element.append(...nodesOf(children));
  return element;
}

/**
 * Makes `parent` hold these children, touching only what differs, so that focus, selection and
 * scrolling survive. A child is matched by its `data-key`, or else by its tag and order.
 */
export function render(parent, ...children) {
  const kept = keyed(parent.childNodes);
  const wanted = keyed(nodesOf(children));
  for (const [key, node] of kept) {
    if (!wanted.has(key)) node.remove();
  }
  let place = parent.firstChild;
  for (const [key, fresh] of wanted) {
    const node = kept.has(key) ? update(kept.get(key), fresh) : fresh;
    if (node === place) place = place.nextSibling;
    else if (node.isConnected && parent.moveBefore) parent.moveBefore(node, place);
    else parent.insertBefore(node, place);
  }
}

/** Says something to a screen reader. */
export function announce(text) {
  render(document.querySelector("#announcer"), text);
}

function update(node, fresh) {
  if (node instanceof Text) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return node;
  }
  for (const name of node.getAttributeNames()) {
    // Whether a <details> is open is the reader's choice.
    if (name !== "open" && !fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) setAttribute(node, name, value);
  }
  for (const name of HANDLERS) node[name] = fresh[name];
  if (node.localName !== ISLAND) render(node, [...fresh.childNodes]);
  return node;
}

function setAttribute(element, name, value) {
  // The Content-Security-Policy refuses the attribute, and allows the object model.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

function keyed(nodes) {
  const counts = new Map();
  const byKey = new Map();
  for (const node of nodes) {
    const kind = `${node.nodeName} ${node.dataset?.key ?? ""}`;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    byKey.set(`${counts.get(kind)} ${kind}`, node);
  }
  return byKey;
}

function nodesOf(children) {
  return children
    .flat(Infinity)
    .filter(isPresent)
    .map((child) => (child instanceof Node ? child : new Text(visible(String(child)))));
}

function isPresent(value) {
  return value !== false && value !== null && value !== undefined;
}

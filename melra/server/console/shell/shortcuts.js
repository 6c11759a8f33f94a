// The keys that work on every page, and the list of all keys.

import { h, render } from "../lib/dom.js";
import { isOperator } from "../lib/key.js";
import { icon } from "../parts/icons.js";

const PLACES = new Map([["o", "#/"], ["r", "#/runs"], ["t", "#/tasks"]]);
if (isOperator) PLACES.set("a", "#/approvals");
const HELP = [
  ["/", "Search"],
  ["g o", "Go to the overview"],
  ...(isOperator ? [["g a", "Go to approvals"]] : []),
  ["g r", "Go to runs"],
  ["g t", "Go to tasks"],
  ["↑ ↓", "Move through a list"],
  ["↑ ↓ ← →", "Move between nodes"],
  ["n p", "Next or previous node that is not complete"],
  ["Enter", "Go to the node's details"],
  ["+ − 0", "Zoom in, out, or to fit"],
  ["?", "Show these keys"],
];

export function listenForShortcuts() {
  const help = document.querySelector("#shortcuts");
  render(document.querySelector("#keys"), icon("keyboard"));
  render(help, h("h2", {}, "Keyboard"), h("dl", {}, HELP.map(helpRow)));

  let previous;
  addEventListener("keydown", (event) => {
    const { key } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, dialog")) return;
    if (previous === "g" && PLACES.has(key)) location.hash = PLACES.get(key);
    if (key === "?") help.togglePopover();
    if (key === "/") {
      event.preventDefault();
      search();
    }
    previous = key;
  });
}

function helpRow([keys, meaning]) {
  return [h("dt", {}, keys.split(" ").map((key) => h("kbd", {}, key))), h("dd", {}, meaning)];
}

function search() {
  const field = document.querySelector("input[type=search]");
  if (field?.checkVisibility()) {
    field.focus();
    field.select();
  } else if (location.hash !== "#/tasks") {
    addEventListener("hashchange", search, { once: true });
    location.hash = "#/tasks";
  }
}

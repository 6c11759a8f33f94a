// The operator's choice of a workspace. It holds for every list, in this tab.

import { get } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { isOperator } from "../lib/key.js";

let known = [];
let loading = null;
let chosen = "";

try {
  chosen = (isOperator && sessionStorage.getItem("workspace")) || "";
} catch {
  // Storage is blocked, so the choice lasts as long as the page.
}

export const workspace = () => chosen || undefined;

/** As much of its end as tells it from the others, and nothing if there is no doubt about it. */
export function workspaceOf(item) {
  const path = item.workspace;
  if (!isOperator || !path) return null;
  if (!known.includes(path)) known = [...known, path].sort();
  return !chosen && known.length > 1 && h("span", { class: "workspace", title: path }, shortened(path));
}

function shortened(path) {
  const parts = path.split("/");
  const endings = parts.map((_, index) => parts.slice(-1 - index).join("/"));
  return endings.find((end) => !known.some((other) => other !== path && other.endsWith(`/${end}`))) || path;
}

/** Finding them all reads a row of every run, so it is done once. Later ones come with their rows. */
export function workspacesLoaded() {
  loading ??= get(undefined, ["workspaces"]).then(
    ({ workspaces }) => (known = [...new Set([...known, ...workspaces])].sort()),
    () => (loading = null),
  );
  return loading;
}

/** Gives the element, and a function that brings its choices up to date. */
export function workspaceChoice(onChange) {
  const select = h("select", { "aria-label": "Workspace", hidden: "", onchange });
  let offered = [];

  function onchange() {
    chosen = offered[select.selectedIndex];
    try {
      sessionStorage.setItem("workspace", chosen);
    } catch {
      // As above.
    }
    onChange();
  }

  function refresh() {
    offered = [...new Set(["", ...known, chosen])];
    render(select, offered.map((path) => h("option", {}, path || "All workspaces")));
    select.selectedIndex = offered.indexOf(chosen);
    select.hidden = known.length < 2 && !chosen;
  }

  if (isOperator) workspacesLoaded().then(refresh);
  return { element: select, refresh };
}

// What awaits approval. No row moves by itself: new ones go last, and old ones stay until cleared.

import { review } from "../deciding/approving.js";
import { post } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { keepFresh } from "../lib/fresh.js";
import { number, shortId, titleOf } from "../lib/text.js";
import { code, failure, loading, meta, notice, setTitle, step } from "../parts/blocks.js";
import { inline } from "../parts/exact.js";
import { icon } from "../parts/icons.js";
import { badge, risk, statusOf, tag } from "../parts/status.js";
import { workspace, workspaceChoice, workspaceOf } from "../parts/workspaces.js";

const EVERY_MS = 1000;
const MAX_AT_ONCE = 100;

export function approvalsPage(root, route, signal) {
  const rows = new Map();
  const chosen = new Set();
  let [waiting, finished, truncated] = [new Set(), {}, false];
  let withArguments = false;

  const list = h("section", { class: "card flush queue", "aria-label": "Waiting" }, loading());
  const choice = workspaceChoice(() => (rows.clear(), chosen.clear(), hasten()));
  setTitle("Approvals");
  root.append(h("header", { class: "heading split" }, h("h1", {}, "Approvals"), choice.element), list);

  async function load() {
    const asked = { workspace: workspace(), withArguments };
    const listing = await post(["approvals", "list"], asked, signal);
    if (asked.workspace !== workspace()) return;
    for (const task of listing.tasks) rows.set(task.id, task);
    ({ finished, truncated } = listing);
    waiting = new Set(listing.tasks.map(({ id }) => id));
    for (const id of chosen) if (!waiting.has(id)) chosen.delete(id);
    setTitle(waiting.size ? `(${waiting.size}) Approvals` : "Approvals");
    draw();
    choice.refresh();
  }

  function draw() {
    if (rows.size === 0) {
      return render(list, notice("shield", "Nothing awaits approval", "New tasks appear here by themselves."));
    }
    const tasks = [...rows.values()];
    const places = Map.groupBy(tasks, placeOf);
    render(
      list,
      toolbar(),
      h("ul", {}, tasks.map((task) => row(task, places.get(placeOf(task)).length > 1))),
      truncated && h("p", { class: "pager" }, `These are the newest ${number(waiting.size)}. Others follow as you decide.`),
    );
  }

  function toolbar() {
    const choosable = [...rows.values()].filter(({ id, error }) => waiting.has(id) && !error).map(({ id }) => id);
    const all = choosable.slice(0, MAX_AT_ONCE);
    const isAll = all.length > 0 && all.every((id) => chosen.has(id));
    const label = choosable.length > all.length ? `Select the first ${MAX_AT_ONCE}` : "Select all";
    const selected = choosable.filter((id) => chosen.has(id));
    return h(
      "div",
      { class: "queue-bar" },
      box(label, isAll, () => (chosen.clear(), isAll || all.forEach((id) => chosen.add(id)))),
      h("h2", {}, `${number(waiting.size)}${truncated ? "+" : ""} waiting`),
      h(
        "div",
        { class: "buttons" },
        step("Clear finished", rows.size > waiting.size && clear),
        h("button", { class: "button", "aria-pressed": String(withArguments), onclick: toggle }, icon("eye"), "Arguments"),
        step(selected.length ? `Review ${selected.length}…` : "Review…", selected.length > 0 && (() => review(selected)), "primary"),
      ),
    );
  }

  function row(task, isOneOfMany) {
    const { id, error, run, node, lane } = task;
    const isWaiting = waiting.has(id);
    const attributes = { "data-key": id, class: isWaiting ? null : "finished" };
    if (error) return h("li", attributes, h("span", {}), h("div", { class: "row" }, h("strong", {}, "Cannot be read"), meta(code(id), error)));
    const pick = () => chosen.delete(id) || (chosen.size < MAX_AT_ONCE && chosen.add(id));
    const place = node && (isOneOfMany ? `${node}[${lane}]` : node);
    return h(
      "li",
      attributes,
      isWaiting ? box(`Select ${place ?? task.goal}`, chosen.has(id), pick) : h("span", {}),
      h(
        "button",
        { class: "row", onclick: () => review([id]) },
        h("strong", {}, inline(place ?? task.goal), place && titleOf(task.goal, place) !== place && h("q", {}, task.goal)),
        meta(
          code(task.capability),
          h("code", {}, inline(task.targets.join(" → "))),
          task.name,
          run && code(shortId(run)),
          task.mode !== "developer" && task.mode,
          workspaceOf(task),
        ),
        withArguments && h("code", { class: "gist" }, task.gist ? inline(task.gist) : " "),
        isWaiting ? risk(task.risk) : outcomeOf(finished[id]),
      ),
    );
  }

  function box(label, isChecked, change) {
    const attributes = { class: "box", role: "checkbox", "aria-label": label, "aria-checked": String(isChecked) };
    return h("button", { ...attributes, onclick: () => (change(), draw()) }, icon("tick"));
  }

  function toggle() {
    withArguments = !withArguments;
    draw();
    hasten();
  }

  function clear() {
    for (const id of rows.keys()) if (!waiting.has(id)) rows.delete(id);
    draw();
  }

  const hasten = keepFresh({ signal, load, refused: (error) => render(list, failure(error)), everyMs: EVERY_MS });
}

const placeOf = ({ id, run, node }) => (run ? JSON.stringify([run, node]) : id);

function outcomeOf(now) {
  if (!now || now.status === "awaiting_approval") return tag("idle", "ban", "No longer listed");
  return now.status === "planned" ? tag("idle", "ring", "Approved, not yet run") : badge(statusOf(now));
}

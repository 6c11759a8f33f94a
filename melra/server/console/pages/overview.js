// What needs a person, then counts and recent work.

import { get } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { keepFresh } from "../lib/fresh.js";
import { listLink } from "../lib/routes.js";
import { capitalised, number, sum } from "../lib/text.js";
import { code, failure, link, loading, meta, notice, quiet, setTitle } from "../parts/blocks.js";
import { copyable } from "../parts/commands.js";
import { icon } from "../parts/icons.js";
import { rows, runRow, taskRow } from "../parts/rows.js";
import { byGravity, chip, shares } from "../parts/status.js";
import { waitList } from "../parts/waits.js";

const RECENT = { limit: 6 };

export function overviewPage(root, route, signal) {
  setTitle("Overview");
  render(root, loading());

  async function load() {
    const [summary, waiting, { workflows }, { tasks }] = await Promise.all([
      get(signal, ["summary"]),
      get(signal, ["waits"]),
      get(signal, ["workflows"], RECENT),
      get(signal, ["tasks"], RECENT),
    ]);
    const needed = `${waiting.waits.length}${waiting.more.length ? "+" : ""}`;
    setTitle(waiting.waits.length ? `(${needed}) Overview` : "Overview");
    const body = () => [
      waiting.waits.length ? needs(waiting, needed) : allClear(),
      h(
        "div",
        { class: "halves" },
        recent("runs", summary.workflows, workflows.map(runRow)),
        recent("tasks", summary.tasks, tasks.map(taskRow)),
      ),
    ];
    render(root, heading(summary), workflows.length + tasks.length ? body() : welcome());
  }

  keepFresh({ signal, load, refused: (error) => render(root, failure(error)) });
}

function heading({ workspace, mode }) {
  const about = meta(code(workspace), `${capitalised(mode)} mode`);
  return h("header", { class: "heading" }, h("h1", {}, "Overview"), about);
}

function needs(waiting, needed) {
  return h(
    "section",
    { class: "card flush", "aria-label": "Needs you" },
    h("h2", {}, "Needs you ", h("span", { class: "tally" }, needed)),
    waitList(waiting),
  );
}

function allClear() {
  return h(
    "section",
    { class: "card all-clear tone-good" },
    h("span", { class: "emblem" }, icon("check")),
    h("div", {}, h("h2", {}, "Nothing needs you"), quiet("Nothing is in doubt, waiting or paused.")),
  );
}

function recent(section, counts, items) {
  const chips = byGravity(counts).map(([status, total]) =>
    chip("a", status, total, { href: listLink(section, { status }) }),
  );
  return h(
    "section",
    { class: "card flush", "aria-label": capitalised(section) },
    h("h2", {}, capitalised(section), link(listLink(section), `All ${section} →`)),
    h(
      "div",
      { class: "counts" },
      h("p", { class: "figure" }, number(sum(counts))),
      shares(counts),
      h("div", { class: "chips" }, chips),
    ),
    items.length > 0 && rows(items),
  );
}

function welcome() {
  const text = "Runs and tasks in this workspace appear here as they happen. To start one:";
  const first = notice("inbox", "Nothing has run yet", text, copyable("melra workflow run FILE"));
  return h("section", { class: "card" }, first);
}

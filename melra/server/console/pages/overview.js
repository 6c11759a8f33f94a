// What needs a person, then counts and recent work.

import { get } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { keepFresh } from "../lib/fresh.js";
import { listLink } from "../lib/routes.js";
import { setting } from "../lib/setting.js";
import { capitalised, number, sum } from "../lib/text.js";
import {
  callout, code, failure, link, loading, meta, notice, quiet, setTitle,
} from "../parts/blocks.js";
import { copyable } from "../parts/commands.js";
import { icon } from "../parts/icons.js";
import { rows, runRow, taskRow } from "../parts/rows.js";
import { byGravity, chip, countedAs, shares } from "../parts/status.js";
import { waitList } from "../parts/waits.js";
import { workspace, workspaceChoice } from "../parts/workspaces.js";

const RECENT = { limit: 6 };
const NOT_ALL_EXAMINED =
  "Too many runs are running to examine them all. An older one may have a question that is not shown.";

export function overviewPage(root, { query }, signal) {
  const kind = query.get("kind");
  setTitle("Overview");
  const choice = workspaceChoice(() => hasten());
  const [about, content] = [h("div", {}), h("div", { class: "stack" }, loading())];
  root.append(h("header", { class: "heading split" }, h("div", {}, h("h1", {}, "Overview"), about), choice.element), content);

  async function load() {
    const where = { workspace: workspace() };
    const [summary, waiting, { workflows }, { tasks }] = await Promise.all([
      get(signal, ["summary"], where),
      get(signal, ["waits"], { kind, ...where }),
      get(signal, ["workflows"], { ...RECENT, ...where }),
      get(signal, ["tasks"], { ...RECENT, ...where }),
    ]);
    const needed = `${waiting.waits.length}${waiting.more.length ? "+" : ""}`;
    setTitle(waiting.waits.length ? `(${needed}) Overview` : "Overview");
    const body = () => [
      kind && h("p", { class: "more" }, link("#/", "← Everything that needs you")),
      waiting.waits.length > 0 && needs(waiting, needed, kind),
      waiting.waits.length === 0 && !waiting.partial && !kind && allClear(),
      waiting.partial && callout("wait", NOT_ALL_EXAMINED),
      h(
        "div",
        { class: "halves" },
        recent("runs", summary.workflows, workflows.map(runRow)),
        recent("tasks", summary.tasks, tasks.map(taskRow)),
      ),
    ];
    render(about, whose(summary));
    render(content, workflows.length + tasks.length ? body() : welcome());
    choice.refresh();
  }

  const hasten = keepFresh({ signal, load, refused: (error) => render(content, failure(error)) });
}

function whose({ workspace: path, mode }) {
  if (path) return meta(code(path), `${capitalised(mode)} mode`);
  return meta(code(setting.database ?? setting.home), `Deciding as ${setting.operator}`);
}

function needs(waiting, needed, kind) {
  return h(
    "section",
    { class: "card flush", "aria-label": "Needs you" },
    h("h2", {}, "Needs you ", h("span", { class: "tally" }, needed)),
    waitList(waiting, Boolean(kind)),
  );
}

function allClear() {
  return h(
    "section",
    { class: "card all-clear tone-good" },
    h("span", { class: "emblem" }, icon("check")),
    h("div", {}, h("h2", {}, "Nothing needs you"), quiet("Nothing is in doubt, waiting, paused or without a driver.")),
  );
}

function recent(section, counts, items) {
  const chips = byGravity(counts).map(([status, total]) =>
    chip("a", status, total, { href: listLink(section, { status }) }, countedAs(section, status)),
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
  const text = "Runs and tasks appear here as they happen. To start one:";
  const first = notice("inbox", "Nothing has run yet", text, copyable("melra workflow run FILE"));
  return h("section", { class: "card" }, first);
}

// The lists of runs and of tasks: searched, filtered and paged.

import { get } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { keepFresh } from "../lib/fresh.js";
import { listLink, remember } from "../lib/routes.js";
import { capitalised, count, number, sum } from "../lib/text.js";
import { failure, loading, notice, searchField, setTitle, step } from "../parts/blocks.js";
import { rows, runRow, taskRow } from "../parts/rows.js";
import { byGravity, chip, countedAs } from "../parts/status.js";
import { workspace, workspaceChoice } from "../parts/workspaces.js";

const PAGE_ROWS = 50;
const TYPING_MS = 150;
// A search may read the whole store, so it takes a tenth of the server's time at most.
const SEARCH_REST = 20;
const RUNS = { noun: "run", resource: "workflows", row: runRow, by: "name or id" };
const TASKS = { noun: "task", resource: "tasks", row: taskRow, by: "goal, target, node or id" };

export const runsPage = (...page) => listingPage(RUNS, ...page);
export const tasksPage = (...page) => listingPage(TASKS, ...page);

function listingPage({ noun, resource, row, by }, root, { section, query }, signal) {
  const filter = { search: query.get("search") ?? "", status: query.get("status") ?? "" };
  let before = query.get("before");
  let newer = history.state?.newer ?? []; // the cursors of the pages that led here
  let counted = { counts: {} };
  let asking = new AbortController();
  let typing;

  const chips = h("div", { class: "chips", role: "group", "aria-label": "Status" });
  const results = h("section", { class: "card flush", "aria-label": "Results" }, loading());
  const field = searchField(`Search by ${by}`, { oninput, onkeydown });
  const choice = workspaceChoice(() => narrow({}));
  const tools = h("div", { class: "tools" }, choice.element, field);
  field.control.value = filter.search;
  setTitle(capitalised(section));
  const heading = h("header", { class: "heading split" }, h("h1", {}, capitalised(section)), tools);
  root.append(heading, chips, results);

  function oninput({ target }) {
    asking.abort();
    clearTimeout(typing);
    typing = setTimeout(() => narrow({ search: target.value.trim() }), TYPING_MS);
  }

  function onkeydown(event) {
    if (event.key !== "ArrowDown" && event.key !== "Enter") return;
    event.preventDefault();
    results.querySelector("a")?.focus();
  }

  function narrow(change) {
    Object.assign(filter, change);
    turnTo(null, []);
  }

  function turnTo(cursor, trail) {
    if (signal.aborted) return;
    [before, newer] = [cursor, trail];
    remember(listLink(section, { ...filter, before }), { newer });
    scrollTo(0, 0);
    showChips();
    ask();
  }

  function ask() {
    asking.abort();
    asking = new AbortController();
    const current = AbortSignal.any([signal, asking.signal]);
    let isShown = false;
    results.ariaBusy = "true";
    const { promise: listed, resolve: onListed } = Promise.withResolvers();

    async function load() {
      for await (const page of pages(current, resource, { ...filter, before, workspace: workspace() })) {
        // On a later look, results that grew again from none would flicker.
        if (page.isWhole || !isShown) showResults(page);
      }
      isShown = true;
      onListed();
      choice.refresh();
      results.ariaBusy = null;
    }

    function refused(error) {
      // The row that the newer page ended with has been pruned.
      if (before && error.status === 404) return turnTo(newer.at(-1), newer.slice(0, -1));
      results.ariaBusy = null;
      render(results, failure(error));
    }

    async function loadCounts() {
      // Counting a search reads far more than its first page does, and would hold that up.
      if (filter.search) await listed;
      counted = await get(current, ["counts"], { of: resource, search: filter.search, workspace: workspace() });
      showChips();
    }

    const rest = filter.search ? SEARCH_REST : undefined;
    keepFresh({ signal: current, load, refused, rest });
    keepFresh({ signal: current, load: loadCounts, refused: () => render(chips), rest });
  }

  function showChips() {
    const { counts, truncated } = counted;
    const shown = (total) => `${number(total)}${truncated ? "+" : ""}`;
    const choosing = (status) => ({
      "aria-pressed": String(filter.status === status),
      onclick: () => narrow({ status }),
    });
    const offered = filter.status ? { [filter.status]: 0, ...counts } : counts;
    render(
      chips,
      h("button", { class: "chip", ...choosing("") }, "All ", h("b", {}, shown(sum(counts)))),
      byGravity(offered).map(([status, total]) =>
        chip("button", status, shown(total), choosing(status), countedAs(section, status)),
      ),
    );
  }

  function showResults({ items, next, isWhole }) {
    if (isWhole && !items.length && !before) return render(results, nothing(section, filter));
    const found = isWhole ? count(items.length, noun) : `Searching… ${items.length} so far`;
    const turns = [
      // An address that was pasted does not know the pages that lead to it.
      step(before && !newer.length ? "Newest" : "Newer", before && (() => turnTo(newer.at(-1), newer.slice(0, -1)))),
      step("Older", isWhole && next && (() => turnTo(next, [...newer, before]))),
    ];
    render(
      results,
      rows(items.map(row)),
      h("footer", { class: "pager" }, h("span", { role: "status" }, found), (before || next) && turns),
    );
  }

  ask();
}

/** One page as it fills. The server searches a stretch at a time, and says where it stopped. */
async function* pages(signal, resource, { before, ...filter }) {
  const items = [];
  for (let next = before, isWhole = false; !isWhole; ) {
    const limit = PAGE_ROWS - items.length;
    const answer = await get(signal, [resource], { ...filter, before: next, limit });
    items.push(...answer[resource]);
    next = answer.before;
    isWhole = !next || items.length === PAGE_ROWS;
    yield { items, next, isWhole };
  }
}

function nothing(section, { search, status }) {
  return search || status
    ? notice("search", `No ${section} match`, "Try fewer words, or another status.")
    : notice("inbox", `No ${section} yet`, "They appear here as soon as they are planned.");
}

// The lists of runs and of tasks: searched, filtered and paged.

import { get } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { keepFresh } from "../lib/fresh.js";
import { listLink, remember } from "../lib/routes.js";
import { capitalised, count, number, sum } from "../lib/text.js";
import { failure, loading, notice, searchField, setTitle, step } from "../parts/blocks.js";
import { rows, runRow, taskRow } from "../parts/rows.js";
import { byGravity, chip } from "../parts/status.js";

const PAGE_ROWS = 50;
const TYPING_MS = 150;
const RUNS = { noun: "run", resource: "workflows", row: runRow, by: "name or id" };
const TASKS = { noun: "task", resource: "tasks", row: taskRow, by: "goal, target, node or id" };

export const runsPage = (...page) => listingPage(RUNS, ...page);
export const tasksPage = (...page) => listingPage(TASKS, ...page);

function listingPage({ noun, resource, row, by }, root, { section, query }, signal) {
  const filter = { search: query.get("search") ?? "", status: query.get("status") ?? "" };
  let before = query.get("before");
  let newer = []; // the cursors of the pages that led here
  let counts = {};
  let asking = new AbortController();
  let typing;

  const chips = h("div", { class: "chips", role: "group", "aria-label": "Status" });
  const results = h("section", { class: "card flush", "aria-label": "Results" }, loading());
  const field = searchField(`Search by ${by}`, { oninput, onkeydown });
  field.control.value = filter.search;
  setTitle(capitalised(section));
  const heading = h("header", { class: "heading split" }, h("h1", {}, capitalised(section)), field);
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
    remember(listLink(section, { ...filter, before }));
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

    async function load() {
      for await (const page of pages(current, resource, { ...filter, before })) {
        // On a later look, results that grew again from none would flicker.
        if (page.isWhole || !isShown) showResults(page);
      }
      isShown = true;
      results.ariaBusy = null;
    }

    function refused(error) {
      // The row that the newer page ended with has been pruned.
      if (before && error.status === 404) return turnTo(newer.at(-1), newer.slice(0, -1));
      results.ariaBusy = null;
      render(results, failure(error));
    }

    // A search may read the whole store, which is too much to do every few seconds.
    keepFresh({ signal: current, load, refused, everyMs: filter.search ? Infinity : undefined });
  }

  function showChips() {
    const choice = (status) => ({
      "aria-pressed": String(filter.status === status),
      onclick: () => narrow({ status }),
    });
    const offered = filter.status ? { [filter.status]: 0, ...counts } : counts;
    render(
      chips,
      h("button", { class: "chip", ...choice("") }, "All ", h("b", {}, number(sum(counts)))),
      byGravity(offered).map(([status, total]) => chip("button", status, total, choice(status))),
    );
  }

  function showResults({ items, next, isWhole }) {
    if (isWhole && !items.length && !before) return render(results, nothing(section, filter));
    const found = isWhole ? count(items.length, noun) : `Searching… ${items.length} so far`;
    const turns = [
      step("Newer", before && (() => turnTo(newer.at(-1), newer.slice(0, -1)))),
      step("Older", isWhole && next && (() => turnTo(next, [...newer, before]))),
    ];
    render(
      results,
      rows(items.map(row)),
      h("footer", { class: "pager" }, h("span", { role: "status" }, found), (before || next) && turns),
    );
  }

  async function loadCounts() {
    counts = (await get(signal, ["summary"]))[resource];
    showChips();
  }

  ask();
  keepFresh({ signal, load: loadCounts, refused: () => render(chips) });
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

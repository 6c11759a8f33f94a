// A run's steps as bars in time, a page at a time. Each page has the scale that suits it.

import { get } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { keepFresh } from "../lib/fresh.js";
import { moment, sum, timeOfDay } from "../lib/text.js";
import { failure, quiet } from "./blocks.js";
import { elapsed } from "./elapsed.js";
import { icon } from "./icons.js";
import { inLightOf, sizeOf } from "./nodes.js";
import { moveInList, pager } from "./paging.js";
import { lookOf } from "./status.js";

const PAGE_ROWS = 20;
const MOST_TICKS = 5;
const LABELLED_SHARE = 0.85; // a later label would not fit
// What has not ended runs off the edge, so that a wait of days does not flatten all before it.
const ROOM_FOR_OPEN = 1.2;
const ORDERS = { start: "In order", duration: "Longest first" };
// For each kind of span: its words, its tone, and whether it is a wait.
const SPANS = {
  attempt: ["Running", "busy"],
  failure: ["Failed attempt", "bad"],
  verifying: ["Verifying", "undone"],
  whole: ["From first to last", "idle"],
  turn: ["Waiting to start", "idle", true],
  backoff: ["Waiting to retry", "bad", true],
  approval: ["Waiting for approval", "wait", true],
  verdict: ["Waiting for a verdict", "wait", true],
  answer: ["Waiting for an answer", "wait", true],
  message: ["Waiting for a message", "wait", true],
  child: ["Waiting for a child", "busy", true],
  sleep: ["Asleep", "idle", true],
  doubt: ["In doubt", "doubt", true],
};
const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
const TICK_STEPS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((n) => n * unit)),
  ...[1, 2, 3, 6, 12].map((n) => n * HOUR),
  ...[1, 2, 5, 10, 30, 100, 365].map((n) => n * DAY),
];

export function runTimeline(signal, select) {
  const element = h("section", { class: "card flush timeline", "aria-label": "Timeline" });
  let outline, page, selectedId;
  let query = { within: "", order: "start", offset: 0 };

  async function load() {
    if (!outline) return;
    const asked = query;
    const { within, around, ...rest } = asked;
    const where = around ? ["around", around] : within ? ["within", within] : [];
    const path = ["workflows", outline.run.id, "timeline", ...where];
    const loaded = await get(signal, path, { ...rest, limit: PAGE_ROWS });
    if (asked !== query) return;
    query.within = loaded.holders.at(-1) ?? "";
    page = { ...loaded, parts: loaded.parts.map(inLightOf(outline)) };
    draw();
  }

  function ask(change) {
    query = { ...query, offset: 0, around: "", ...change };
    hasten();
  }

  function goInto(within, around) {
    element.querySelector("h2").focus({ preventScroll: true });
    ask({ within, around });
  }

  function draw() {
    const now = Date.parse(outline.run.endedAt ?? page.now);
    const lines = page.parts.map((part) => ({
      part,
      spans: part.spans.map((each) => spanOf(each, now)),
    }));
    const spans = lines.flatMap((line) => line.spans);
    const scale = spans.length > 0 && scaleOf(spans);
    const actions = { select, open: (id) => goInto(id), selectedId };
    render(
      element,
      h("header", {}, h("h2", { tabindex: -1 }, "Timeline"), wayBack(), orders()),
      scale
        ? [
            axis(scale),
            h(
              "ol",
              { onkeydown: moveInList },
              lines.map((each) => row(each, scale, actions)),
            ),
            legend(spans),
          ]
        : quiet(page.offset ? "None of these has started." : "Nothing has started yet."),
      pager(page, PAGE_ROWS, (offset) => ask({ offset })),
    );
  }

  function wayBack() {
    const [inner, outer = ""] = page.holders.toReversed();
    const onclick = () => goInto(outer, inner);
    return (
      inner && [
        h("button", { class: "as-link", onclick }, `‹ ${outer || "All steps"}`),
        h("code", {}, inner),
      ]
    );
  }

  function orders() {
    const buttons = Object.entries(ORDERS).map(([order, label]) => {
      const attributes = { class: "chip", "aria-pressed": String(order === query.order) };
      return h("button", { ...attributes, onclick: () => ask({ order }) }, label);
    });
    return h("div", { class: "chips", role: "group", "aria-label": "Order" }, buttons);
  }

  function refused(error) {
    // The run may have continued as new, and left that map behind.
    if (query.within || query.around) ask({ within: "" });
    else render(element, failure(error));
  }

  const hasten = keepFresh({ signal, load, refused, everyMs: Infinity });
  return {
    element,
    refresh(current) {
      outline = current;
      hasten();
    },
    /** Marks a step, and turns to it unless it is in sight, or what it holds is. */
    mark(id) {
      selectedId = id;
      if (page?.holders.at(-1) === id || page?.parts.some((part) => part.id === id)) draw();
      else ask({ around: id });
    },
  };
}

function spanOf({ kind, startedAt, endedAt }, now) {
  const start = Date.parse(startedAt);
  return { kind, start, end: Math.max(start, endedAt ? Date.parse(endedAt) : now), isOpen: !endedAt };
}

function scaleOf(spans) {
  const start = Math.min(...spans.map((span) => span.start));
  const known = Math.max(...spans.map((span) => (span.isOpen ? span.start : span.end))) - start;
  const whole = Math.max(...spans.map((span) => span.end)) - start;
  const hasOpen = spans.some((span) => span.isOpen);
  const length = Math.max(1, hasOpen && known ? Math.min(whole, known * ROOM_FOR_OPEN) : whole);
  return { start, length, at: (time) => Math.min(100, (100 * (time - start)) / length) };
}

function axis({ start, length, at }) {
  const step = TICK_STEPS.find((each) => length / each <= MOST_TICKS) ?? length;
  const ticks = Array.from({ length: Math.ceil((length * LABELLED_SHARE) / step) }, (_, n) =>
    h("span", { style: `left: ${at(start + n * step)}%` }, n ? `+${elapsed(n * step)}` : "0"),
  );
  return h(
    "div",
    { class: "axis" },
    h("time", { title: moment(start) }, `From ${timeOfDay(start)}`),
    h("div", { class: "track", "aria-hidden": "true" }, ticks),
  );
}

function row({ part, spans }, scale, { select, open, selectedId }) {
  const { label, tone, shape } = lookOf(part.status);
  const total = spans.length > 0 && Math.max(...spans.map(({ end }) => end)) - spans[0].start;
  const name = h(
    "button",
    { class: `step tone-${tone}`, title: `${part.id}: ${label}`, onclick: () => select(part.id) },
    icon(shape),
    h("span", {}, part.name),
  );
  const opener =
    part.counts && h("button", { class: "as-link", onclick: () => open(part.id) }, `${sizeOf(part)} ›`);
  return h(
    "li",
    { "data-key": part.id, "aria-current": part.id === selectedId && "true" },
    h("div", { class: "what" }, name, opener),
    h(
      "div",
      { class: "track" },
      spans.map((span) => bar(span, scale)),
    ),
    h(
      "span",
      { class: "took" },
      total === false ? label : `${elapsed(total)}${part.endedAt ? "" : " so far"}`,
    ),
    breakdown(spans),
  );
}

function bar({ kind, start, end, isOpen }, { at }) {
  return h("i", {
    class: `${classOf(kind)}${isOpen ? " open" : ""}`,
    title: `${SPANS[kind][0]}: ${elapsed(end - start)}, from ${timeOfDay(start)}`,
    style: `left: ${at(start)}%; width: ${at(end) - at(start)}%`,
  });
}

/** In words, for one that did more than run once. */
function breakdown(spans) {
  if (spans.filter(({ kind }) => kind !== "turn" && kind !== "verifying").length < 2) return null;
  const parts = [...Map.groupBy(spans, (span) => span.kind)].map(([kind, its]) => {
    const ms = sum(its.map(({ start, end }) => end - start));
    return `${SPANS[kind][0]}${its.length > 1 ? ` ×${its.length}` : ""} ${elapsed(ms)}`;
  });
  return h("p", { class: "breakdown" }, parts.join(" · "));
}

function legend(spans) {
  const kinds = Object.keys(SPANS).filter((kind) => spans.some((span) => span.kind === kind));
  const entries = kinds.map((kind) => h("span", {}, h("i", { class: classOf(kind) }), SPANS[kind][0]));
  return h("p", { class: "legend" }, entries);
}

function classOf(kind) {
  const [, tone, isWait] = SPANS[kind];
  return `span tone-${tone}${isWait ? " hatched" : ""}`;
}

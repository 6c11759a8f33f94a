// What is hidden of a task, a node or a run, on request. Only the operator's server gives it.

import { get } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { keepFresh } from "../lib/fresh.js";
import { island } from "../lib/island.js";
import { isOperator } from "../lib/key.js";
import { timeOfDay } from "../lib/text.js";
import { callout, loading, quiet, sentence } from "./blocks.js";
import { commands, copyable } from "./commands.js";
import { fact, field, part } from "./fields.js";
import { icon } from "./icons.js";

const MAX_LINES = 2000;
const LEVEL_TONES = { warning: "wait", error: "bad", critical: "bad" };

export function revealPanel({ id, updatedAt, stepKey, error }) {
  if (isOperator) return panel("arguments, result and log", ["tasks", id, "revealed"], {}, updatedAt, error);
  const command = `melra inspect ${id} --reveal`;
  return h(
    "div",
    { class: "reveal stack" },
    stepKey && h("div", {}, h("span", { class: "why" }, "Step key"), copyable(stepKey, "")),
    commands([{ command, why: "see its arguments, result and traceback" }]),
  );
}

/** With no `node`, it is for the run itself. */
export function runRevealPanel({ id, stateVersion }, node) {
  const what = node ? "its value" : "the run's arguments and result";
  return isOperator && panel(what, ["workflows", id, "revealed"], { node }, stateVersion);
}

/** `knownError` is on the page already, so the exact one is shown only if it says more. */
function panel(what, segments, query, version, knownError) {
  return island(["reveal", segments, query], version, (element, signal) => {
    const button = h("button", { class: "button", onclick: () => (shown ? hide() : show()) });
    const content = h("div", { class: "stack" });
    let shown, hasten;

    function show() {
      shown = new AbortController();
      const either = AbortSignal.any([signal, shown.signal]);
      render(content, loading());
      hasten = keepFresh({
        signal: either,
        everyMs: Infinity,
        async load() {
          const { error, ...rest } = await get(either, segments, query);
          render(content, revealed({ ...rest, error: error !== knownError && error }));
        },
        refused: (error) => render(content, callout("bad", sentence(error))),
      });
      label();
    }

    function hide() {
      shown.abort();
      shown = null;
      render(content);
      label();
    }

    function label() {
      button.ariaExpanded = String(Boolean(shown));
      render(button, icon("eye"), `${shown ? "Hide" : "Show"} ${what}`);
    }

    label();
    element.replaceChildren(h("div", { class: "reveal stack" }, button, content));
    return () => shown && hasten();
  });
}

export function revealed({ operation, result, stepKey, error, attempts = [], traceback }) {
  const parts = [
    callout("bad", error),
    part("What it was given", operation.map(field), stepKey && fact("Step key", copyable(stepKey, ""))),
    part("What came back", result.map(field)),
    traceback && h("section", {}, h("h3", {}, "In the workflow's own code"), tracebackOf(traceback)),
    ...attempts.map(attemptOf),
  ];
  return parts.some(Boolean) ? parts : quiet("It has no arguments, and no result.");
}

export function attemptOf({ attempt, isCheck, log, traceback }) {
  const title = isCheck ? "Its check" : `Attempt ${attempt ?? ""}`;
  const cut = log.length > MAX_LINES && quiet(`The last ${MAX_LINES} lines of ${log.length}.`);
  return h(
    "section",
    { class: "attempt" },
    h("h3", {}, title),
    cut,
    log.length > 0 && h("ol", { class: "log", tabindex: 0, "aria-label": "Log" }, log.slice(-MAX_LINES).map(line)),
    traceback && tracebackOf(traceback),
  );
}

function line({ at, level, logger, message }) {
  const tone = LEVEL_TONES[level.toLowerCase()] ?? "idle";
  return h(
    "li",
    { class: `tone-${tone}` },
    h("time", {}, timeOfDay(at)),
    " ",
    h("b", { title: logger }, level.toLowerCase()),
    " ",
    h("span", {}, message),
  );
}

const tracebackOf = (text) => h("pre", { class: "traceback", tabindex: 0, "aria-label": "Traceback" }, text);

// The store's limits, and for one of them who holds it and who waits.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { address, listLink, runLink, taskLink } from "../lib/routes.js";
import { number, shortId } from "../lib/text.js";
import { code, link, meta, notice, prose, quiet, when } from "../parts/blocks.js";
import { elapsed } from "../parts/elapsed.js";
import { badge, tag } from "../parts/status.js";
import { entries, storePage } from "../parts/store.js";

export function limitsPage(root, { id }, signal) {
  if (id) return limitPage(root, id, signal);
  const about =
    "How much may run at once, or start in a given time. Those with the most waiters come first.";
  storePage(root, signal, { title: "Limits", about, load });

  async function load() {
    const { limits, truncated } = await get(signal, ["limits"]);
    const text = prose("A limit is listed once a step or a run that has one has been started.");
    return [
      entries("Limits", limits.map(listed), notice("lanes", "No limit has been used", text)),
      truncated && quiet(prose("There are more; `melra limits --limit N` lists them.")),
    ];
  }
}

function listed(limit) {
  const name = link(`#${address(["limits", limit.name])}`, limit.name);
  return entry(limit, h("h2", {}, name));
}

function entry(limit, title) {
  const { name, held, started, waiting } = limit;
  return h(
    "li",
    { "data-key": name },
    h("div", {}, title, meta(...termsOf(limit))),
    h(
      "div",
      { class: "gauges" },
      ("concurrency" in limit || held > 0) && gauge(held, limit.concurrency, "held"),
      "rate" in limit && gauge(started, limit.rate, `started in the last ${elapsed(limit.perMs)}`),
    ),
    h(
      "div",
      { class: "ending" },
      waiting ? tag("wait", "clock", `${number(waiting)} waiting`) : quiet("None waiting"),
    ),
  );
}

function termsOf({ concurrency, rate, perMs }) {
  return [
    concurrency && `${number(concurrency)} at a time`,
    rate && `${number(rate)} in any ${elapsed(perMs)}`,
  ];
}

/** Each key has the whole allowance, so more than that may be in use. */
function gauge(used, most = used, words) {
  const style = `width: ${Math.min(100, (100 * used) / most)}%`;
  return h(
    "div",
    { class: "gauge" },
    h("span", {}, h("b", {}, number(used)), ` ${words}`, used > most && ", over all keys"),
    h(
      "div",
      { class: "shares", "aria-hidden": "true" },
      h("i", { class: `tone-${used < most ? "busy" : "wait"}`, style }),
    ),
  );
}

function limitPage(root, name, signal) {
  let isRevealed = false;
  const trail = h("p", { class: "trail" }, link(listLink("limits"), "Limits"));
  const hasten = storePage(root, signal, { title: name, trail, load });

  async function load() {
    const limit = await get(signal, ["limits", name, ...(isRevealed ? ["keys"] : [])]);
    const { holders, waiters, held, started, waiting } = limit;
    const onclick = () => {
      isRevealed = !isRevealed;
      hasten();
    };
    const hasNoKeys = isRevealed && ![...holders, ...waiters].some((place) => "key" in place);
    const keys = h(
      "div",
      { class: "inline" },
      h("button", { class: "button", onclick }, isRevealed ? "Hide keys" : "Show keys"),
      quiet(
        hasNoKeys
          ? "None of these has a key."
          : "A key is an argument's value, such as a customer's id.",
      ),
    );
    return [
      entries("Terms", [entry(limit, h("h2", {}, "Allows"))]),
      holders.length + waiters.length > 0 && keys,
      h(
        "div",
        { class: "halves" },
        places("Holders", holders, held + started, "Nobody holds it."),
        places("Waiters", waiters, waiting, "Nobody waits for it.", { isInOrder: true }),
      ),
    ];
  }
}

function places(title, some, total, ifNone, { isInOrder } = {}) {
  return h(
    "section",
    { class: "card flush", "aria-label": title },
    h("h2", {}, title, total > 0 && h("span", { class: "tally" }, number(total))),
    some.length === 0
      ? quiet(ifNone)
      : h(
          "ol",
          { class: "places" },
          some.map((each, index) => place(each, isInOrder && index + 1)),
        ),
    some.length < total && quiet(`Only the first ${number(some.length)} are listed.`),
  );
}

function place({ workflowId, workflowStatus, standing, taskId, of, priority, until, key }, position) {
  const run = workflowId && link(runLink(workflowId), shortId(workflowId));
  const task = taskId && link(taskLink(taskId), `task ${shortId(taskId)}`);
  const [isRate, status] = [of === "rate", standing ?? workflowStatus];
  return h(
    "li",
    { "data-key": `${workflowId} ${taskId} ${of}` },
    position && h("span", { class: "position" }, position),
    h(
      "div",
      {},
      h("strong", {}, run || task),
      meta(
        run && (task || "the whole run"),
        isRate && !until && "for a start",
        until && [isRate ? "its start stops counting " : "its place lapses ", when(until)],
        priority && `priority ${priority}`,
        key !== undefined && ["key ", code(key)],
      ),
    ),
    // A waiter's run is "running" only in name.
    status && !(position && status === "running") && badge(status),
  );
}

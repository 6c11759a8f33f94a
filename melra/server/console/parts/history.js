// A run's events, a page at a time. The newest page follows the run.

import { get } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { keepFresh } from "../lib/fresh.js";
import { number } from "../lib/text.js";
import { failure, step } from "./blocks.js";
import { eventList } from "./events.js";

const PAGE_EVENTS = 25;

/** Gives its element, and a function to call with each version of the run. */
export function runHistory(signal, select) {
  const element = h("section", { class: "card flush history", "aria-label": "Events" });
  let run, nodes;
  let end = Infinity;

  async function load() {
    if (!run) return;
    const total = run.stateVersion;
    const last = Math.min(end, total);
    const after = Math.max(0, last - PAGE_EVENTS);
    const query = { after, limit: last - after };
    const { events } = await get(signal, ["workflows", run.id, "history"], query);
    const turnTo = (newEnd) => () => {
      end = newEnd < total ? Math.max(newEnd, PAGE_EVENTS) : Infinity;
      hasten();
    };
    render(
      element,
      h("h2", {}, "Events"),
      eventList(events.toReversed(), subjectOf),
      h(
        "footer",
        { class: "pager" },
        h("span", {}, `Events ${number(after + 1)} to ${number(last)} of ${number(total)}`),
        total > PAGE_EVENTS && [
          step("Newest", last < total && turnTo(total)),
          step("Newer", last < total && turnTo(last + PAGE_EVENTS)),
          step("Older", after > 0 && turnTo(after)),
          step("Oldest", after > 0 && turnTo(0)),
        ],
      ),
    );
  }

  function subjectOf({ nodeId, lane, data }) {
    const id = data.taskId && nodes.get(nodeId)?.type === "for_each" ? `${nodeId}[${lane}]` : nodeId;
    return id && h("button", { class: "neighbour", onclick: () => select(id) }, id);
  }

  function show(current, itsNodes) {
    [run, nodes] = [current, itsNodes];
    hasten();
  }

  const refused = (error) => render(element, failure(error));
  const hasten = keepFresh({ signal, load, refused, everyMs: Infinity });
  return { element, show };
}

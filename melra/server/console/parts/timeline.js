// A run's events, a page at a time. The newest page follows the run.

import { get } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { keepFresh } from "../lib/fresh.js";
import { number } from "../lib/text.js";
import { failure, step } from "./blocks.js";
import { eventList } from "./events.js";

const PAGE_EVENTS = 25;

/** Gives its element, and a function to call with each version of the run. */
export function runTimeline(signal, select) {
  const element = h("section", { class: "card flush timeline", "aria-label": "Timeline" });
  let run, nodeOfTask;
  let end = Infinity;

  async function load() {
    if (!run) return;
    const total = run.stateVersion;
    const last = Math.min(end, total);
    const after = Math.max(0, last - PAGE_EVENTS);
    const query = { after, limit: last - after };
    const { events } = await get(signal, ["workflows", run.id, "events"], query);
    const turnTo = (newEnd) => () => {
      end = newEnd < total ? Math.max(newEnd, PAGE_EVENTS) : Infinity;
      hasten();
    };
    render(
      element,
      h("h2", {}, "Timeline"),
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

  function subjectOf({ data }) {
    const id = data.nodeId ?? nodeOfTask.get(data.taskId);
    return id && h("button", { class: "neighbour", onclick: () => select(id) }, id);
  }

  function show(current, nodes) {
    // A gate lists the tasks of the node that it guards.
    const holders = [...nodes].filter(([, node]) => node.type !== "approval");
    nodeOfTask = new Map(holders.flatMap(([id, node]) => node.taskIds.map((task) => [task, id])));
    run = current;
    hasten();
  }

  const refused = (error) => render(element, failure(error));
  const hasten = keepFresh({ signal, load, refused, everyMs: Infinity });
  return { element, show };
}

// What has come of a decision. It follows the run or the task for as long as it is shown.

import { get } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { keepFresh } from "../lib/fresh.js";
import { island } from "../lib/island.js";
import { runLink, taskLink } from "../lib/routes.js";
import { callout, link, quiet, sentence } from "../parts/blocks.js";
import { commands } from "../parts/commands.js";
import { forecast } from "../parts/drivers.js";
import { badge, lookOf, statusOf } from "../parts/status.js";
import { headline } from "./watching.js";

const EVERY_MS = 1000;
const HALTS = ["paused", "suspended"];

/** It has no colour, since a decision is not yet a success. */
export const recorded = (...words) => headline("idle", "tick", words);

export function outcome({ run, task }) {
  const segments = task ? ["tasks", task, "outcome"] : ["workflows", run, "outcome"];
  return island(segments, "", (element, signal) => {
    keepFresh({
      signal,
      everyMs: EVERY_MS,
      load: async () => render(element, standing(await get(signal, segments))),
      refused: (error) => render(element, callout("bad", sentence(error))),
    });
  });
}

function standing(now) {
  const { run, task, error, driver, runStatus, next = [] } = now;
  return h(
    "div",
    { class: "outcome stack" },
    h(
      "p",
      { class: "title" },
      `The ${task ? "task" : "run"} now:`,
      badge(statusOf(now)),
      task && link(taskLink(task), "Open the task"),
      run && link(runLink(run), "Open the run"),
    ),
    callout(lookOf(statusOf(now)).tone, error),
    task && HALTS.includes(runStatus) && quiet(`Its run is ${runStatus}, and goes on once you resume it.`),
    forecast(driver, task && run && now.status !== "planned" ? "Its run has more to do." : undefined),
    driver?.kind === "worker" && !driver.isStalled ? null : commands(driver?.next ?? next),
  );
}

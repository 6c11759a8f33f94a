// The store's schedules: when each fires next, and how it went last time.

import { get, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { listLink, runLink } from "../lib/routes.js";
import { moment } from "../lib/text.js";
import { callout, code, facts, link, meta, notice, prose, quiet, when } from "../parts/blocks.js";
import { commands } from "../parts/commands.js";
import { confirm } from "../parts/dialog.js";
import { elapsed } from "../parts/elapsed.js";
import { icon } from "../parts/icons.js";
import { badge, statusOf, tag } from "../parts/status.js";
import { entries, storePage } from "../parts/store.js";

const MISSED = {
  latest: "makes up the last missed",
  all: "makes up all missed",
  none: "skips what it missed",
};
const NO_WORKER =
  "No worker is running, so nothing fires. Start `melra worker` with a schedule's code.";
const IF_NONE =
  "A worker declares those of its files: `melra worker --app jobs.py`, or `--schedule report.yaml`.";

export function schedulesPage(root, route, signal) {
  const about = "Workflows that workers run at set times. Times are in your browser's zone.";
  storePage(root, signal, { title: "Schedules", about, load });

  async function load() {
    const { schedules, hasWorker } = await get(signal, ["schedules"]);
    return [
      !hasWorker && schedules.some(({ nextAt }) => nextAt) && callout("wait", NO_WORKER),
      entries("Schedules", schedules.map(entry), notice("clock", "No schedules", prose(IF_NONE))),
    ];
  }
}

function entry(schedule) {
  const { name, cron, zone, every, overlap, missed, pausedAt, nextAt, last } = schedule;
  const state = pausedAt ? badge("paused") : tag("good", "clock", "Active");
  const timing = cron ? [code(cron), ` in ${zone}`] : `Every ${elapsed(every * 1000)}`;
  return h(
    "li",
    { "data-key": name },
    h(
      "div",
      {},
      h("div", { class: "title" }, h("h2", {}, name), state),
      meta(timing),
      meta(overlap ? "May overlap" : "One at a time", MISSED[missed]),
      h("p", { class: "more" }, link(listLink("runs", { search: `${name}@` }), "Its runs →")),
    ),
    facts(pausedAt ? ["Paused", time(pausedAt)] : ["Next", nextAt ? time(nextAt) : "Never"], [
      "Last",
      last ? time(last.at, outcome(last)) : "None has been due yet",
    ]),
    h("div", { class: "ending" }, pausedAt ? resumeButton(name) : pauseButton(name)),
    h("details", { class: "wide" }, h("summary", {}, "Run it now"), triggering(name)),
  );
}

function time(at, ...more) {
  return h("span", { class: "inline" }, moment(at), when(at), more);
}

function outcome(last) {
  return last.workflowId
    ? link(runLink(last.workflowId), badge(statusOf(last)))
    : tag("wait", "warning", "Not fired");
}

/** A trigger needs the schedule's code, and the console loads none. */
function triggering(name) {
  const quoted = /^[\w.:-]+$/.test(name) ? name : `'${name.replaceAll("'", "'\\''")}'`;
  const trigger = `melra schedule trigger ${quoted}`;
  return commands([
    {
      command: `${trigger} --app FILE`,
      why: "it needs its code, which the console never loads. For a Python workflow",
    },
    { command: `${trigger} --schedule FILE`, why: "for a definition" },
  ]);
}

function pauseButton(name) {
  const text =
    "It stops firing, and what falls within the pause is never fired. Runs that it has enqueued go on.";
  return button(name, "pause", "Pause", "pause", text);
}

function resumeButton(name) {
  return button(
    name,
    "resume",
    "Resume",
    "play",
    "It fires again from its next time. What fell within the pause is not fired.",
  );
}

function button(name, verb, label, shape, text) {
  const body = [h("h3", {}, name), quiet(text)];
  const perform = () => post(["schedules", name, verb], {});
  const onclick = () => confirm({ title: `${label} this schedule`, body, label, perform });
  return h(
    "button",
    { class: "button", "aria-label": `${label} ${name}`, onclick },
    icon(shape),
    `${label}…`,
  );
}

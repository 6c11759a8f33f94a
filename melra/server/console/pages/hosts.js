// The hosts that share the store, and what each has left.

import { get, post } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { runLink } from "../lib/routes.js";
import { count, shortId } from "../lib/text.js";
import { callout, link, meta, notice, prose, quiet, when } from "../parts/blocks.js";
import { commands } from "../parts/commands.js";
import { Dialog } from "../parts/dialog.js";
import { tag } from "../parts/status.js";
import { entries, storePage } from "../parts/store.js";

// A look loads every stream that has something unsettled.
const EVERY_MS = 5000;
const MOST_RUNS_NAMED = 5;
const IF_NONE =
  "A host is listed once `melra worker` has started on it, or once it has left something unfinished.";

export function hostsPage(root, route, signal) {
  const about =
    "The machines that share this store. Those that are gone and have left something come first.";
  storePage(root, signal, { title: "Hosts", about, everyMs: EVERY_MS, load });

  async function load() {
    const { hosts, total, truncated } = await get(signal, ["hosts"]);
    return [
      entries("Hosts", hosts.map(entry), notice("system", "No hosts", prose(IF_NONE))),
      truncated &&
        quiet(prose(`There are ${count(total, "host")}; \`melra hosts list --limit N\` lists more.`)),
    ];
  }
}

function entry(host) {
  const { name, alive, lastSeenAt, isThisHost, version, pinnedRuns } = host;
  const work = workOf(host);
  const onclick = () => retiring(host);
  return h(
    "li",
    { "data-key": name },
    h(
      "div",
      {},
      h("div", { class: "title" }, h("h2", {}, name), stateOf(host, work)),
      meta(isThisHost && "This host", !alive && lastSeenAt && ["Last seen ", when(lastSeenAt)]),
    ),
    h(
      "div",
      {},
      work
        ? h("p", {}, `${alive ? "Has" : "Has left"} ${work}`)
        : quiet(alive ? "Nothing under way" : "Has left nothing"),
      pinnedRuns.length > 0 &&
        meta(...pinnedRuns.slice(0, MOST_RUNS_NAMED).map((id) => link(runLink(id), shortId(id)))),
      work && !alive && quiet(prose(wayOn(host))),
    ),
    h(
      "div",
      { class: "ending" },
      version && h("button", { class: "button", "aria-label": `Retire ${name}`, onclick }, "Retire…"),
    ),
  );
}

function stateOf({ alive, retired, isThisHost }, work) {
  if (alive) return tag("good", "check", "Alive");
  if (retired) return tag("idle", "stop", "Retired");
  return work && !isThisHost ? tag("wait", "warning", "Gone") : tag("idle", "ring", "No process");
}

function workOf({ running, inDoubt, permits, pinned }) {
  const parts = [
    running && `${count(running, "task")} running`,
    inDoubt && `${count(inDoubt, "task")} in doubt`,
    permits && count(permits, "permit"),
    pinned && `${count(pinned, "run")} that only it may drive`,
  ];
  return parts.filter(Boolean).join(", ");
}

function wayOn({ isThisHost, version, retired }) {
  if (isThisHost) return "A worker or a resume here goes on with it.";
  if (version) return "Start a worker on it, or retire it if it is gone for good.";
  if (retired) return "A worker or a resume now settles what a check or a probe can.";
  return "Start a worker on it, or bring each run's workspace here and use `melra workflow rehost`.";
}

function retiring(host) {
  const dialog = new Dialog("Retire this host");
  const danger =
    "Other hosts will then trust a check which says that its changes did not land, and will make them again. " +
    "If the host is only cut off or frozen, a change can happen twice.";
  const sure = h(
    "label",
    { class: "inline" },
    h("input", { type: "checkbox", required: "" }),
    "I know that it is gone for good",
  );
  const left = h("p", {}, `It has left ${workOf(host)}.`);
  render(
    dialog.body,
    h("section", { class: "stack" }, h("h3", {}, host.name), left, callout("wait", danger)),
  );

  async function perform() {
    const { next } = await post(["hosts", host.name, "retire"], { version: host.version });
    dialog.tell(callout("good", `Retired. ${wayOn({ retired: true })}`), commands(next));
  }

  dialog.ask(sure, [{ label: "Retire", look: "danger", perform }]);
}

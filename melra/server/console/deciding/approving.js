// Approving or rejecting: one task, or many, each as it is shown.

import { post } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { capitalised, count } from "../lib/text.js";
import { loading, quiet, sentence } from "../parts/blocks.js";
import { commands } from "../parts/commands.js";
import { Dialog } from "../parts/dialog.js";
import { forecast } from "../parts/drivers.js";
import { inline } from "../parts/exact.js";
import { reasonField } from "./controls.js";
import { outcome, recorded } from "./outcome.js";
import { sheet, sheets } from "./sheets.js";
import { againButton, headline, whileUnchanged } from "./watching.js";

const MAX_FORECASTS = 3;

export function review(ids) {
  const dialog = new Dialog(ids.length > 1 ? "Approve or reject these tasks" : "Approve or reject this task");
  const waiting = (all) => all.filter((task) => !task.outcome);
  const how = {
    load: async (signal) => (await post(["approvals", "sheets"], { tasks: ids }, signal)).sheets,
    versionOf: (all) => waiting(all).map(({ version }) => version).join(),
    isOver: (all) => waiting(all).length === 0,
    afterwards: ([first, ...rest]) => rest.length === 0 && [quiet(capitalised(first.outcome.summary)), outcome({ task: first.id })],
    show: (all, deciding) => ask(waiting(all), deciding),
  };

  function ask(tasks, deciding) {
    const reason = reasonField();
    const versions = Object.fromEntries(tasks.map(({ id, version }) => [id, version]));
    const all = tasks.length > 1 ? ` all ${tasks.length}` : "";

    async function record(verdict) {
      const given = { verdict, versions, reason: reason.value() };
      const { outcomes } = await deciding(() => post(["approvals", "decide"], given));
      dialog.tell(all ? toldOfMany(tasks, outcomes, verdict) : toldOfOne(tasks[0], outcomes[tasks[0].id]));
    }

    dialog.body.replaceChildren(all ? sheets(tasks) : sheet(tasks[0]));
    dialog.ask(
      [reason.element, drivers(tasks).map((each) => forecast(each)), quiet(`A rejection is final, and fails ${all ? "each task's" : "the task's"} node.`)],
      [
        { label: `Reject${all}`, look: "danger", perform: () => record("reject") },
        { label: `Approve${all}`, perform: () => record("approve") },
      ],
    );
  }

  function toldOfOne({ id }, { error, summary }) {
    if (error) return [headline("wait", "warning", sentence(error)), againButton(dialog, how)];
    return [recorded(capitalised(summary)), outcome({ task: id })];
  }

  function toldOfMany(tasks, outcomes, verdict) {
    const { true: left = [], false: done = [] } = Object.groupBy(tasks, ({ id }) => "error" in outcomes[id]);
    const refusal = ({ id, place }) => h("li", {}, h("b", {}, inline(place ?? id)), " ", sentence(outcomes[id].error));
    return [
      recorded(`${count(done.length, "task")} ${verdict === "approve" ? "approved" : "rejected"}`),
      left.length > 0 && [h("ul", { class: "callout tone-wait" }, left.map(refusal)), againButton(dialog, how)],
      drivers(done).map((driver) => [forecast(driver), driver.kind !== "worker" && commands(driver.next)]),
      quiet("The list shows what comes of each."),
    ];
  }

  render(dialog.body, loading());
  whileUnchanged(dialog, how);
}

/** One for each run, since its tasks share it. */
function drivers(tasks) {
  const byRun = new Map(tasks.map(({ id, run, driver }) => [run ?? id, driver]));
  return [...byRun.values()].slice(0, MAX_FORECASTS);
}

// Who will take a run or a task further, in words. The console itself never does.

import { h } from "../lib/dom.js";
import { moment } from "../lib/text.js";
import { prose } from "./blocks.js";

const list = new Intl.ListFormat("en");

/** Why nobody is driving it. */
export function whyStalled(driver) {
  const { kind, wakeAt } = driver;
  if (kind === "by_hand") return `No worker takes it. ${byHand(driver)}`;
  if (kind === "worker") {
    const wants = wantsOf(driver);
    return `A worker is running, but has not taken it. It is busy${wants ? `, or lacks ${wants}` : ""}.`;
  }
  const wants = wantsOf(driver) && ` One would need ${wantsOf(driver)}.`;
  if (driver.isInLine) return `It is in line for a limit, and no worker is running${where(driver)} to take its turn.${wants}`;
  if (!wakeAt) return `It can go on, but no worker is running${where(driver)}.${wants}`;
  return (
    `It sleeps until ${moment(wakeAt)}, and no worker is running${where(driver)} to wake it. ` +
    `Only a program that still waits for it would.${wants}`
  );
}

/** What follows a decision. */
export function forecast(driver, lead = "Nothing runs in the console.") {
  return driver && h("p", { class: "forecast" }, prose(`${lead} ${next(driver)}`));
}

function next(driver) {
  const { kind, wakeAt } = driver;
  if (kind === "driven") return "Another process is driving it now, and goes on with it.";
  if (kind === "by_hand") return byHand(driver);
  const wants = wantsOf(driver);
  if (kind === "no_worker") {
    const worker = `a worker${wants && ` that has ${wants}`}`;
    return `No worker is running${where(driver)}: it needs ${worker}, or a command or program that drives it.`;
  }
  const when = wakeAt ? ` at ${moment(wakeAt)}` : "";
  return `A worker is running, and goes on with it${when}${wants && ` if it has ${wants}`}.`;
}

function byHand({ hasCaller }) {
  return `It goes on ${hasCaller ? "when the agent that asked executes it, or " : "only "}when you drive it.`;
}

const where = ({ host }) => (host ? ` on ${host}` : "");

function wantsOf({ code = [], secrets = [], mode }) {
  return list.format([
    ...code.map((each) => `\`${each}\``),
    ...secrets.map((each) => `the secret \`${each}\``),
    ...(mode ? [`${mode} mode`] : []),
  ]);
}

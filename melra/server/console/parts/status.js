// Every status of a run, a node or a task has words and a shape as well as a colour.

import { h } from "../lib/dom.js";
import { inWords, number } from "../lib/text.js";
import { icon } from "./icons.js";

// What needs a person comes first, here and wherever statuses are listed.
const LOOKS = new Map(
  [
    ["damaged", "Damaged", "bad", "warning"],
    ["recovery_required", "In doubt", "doubt", "doubt"],
    ["interrupted", "Interrupted", "doubt", "warning"],
    ["awaiting_approval", "Needs approval", "wait", "lock"],
    ["waiting_user", "Needs judging", "wait", "scales"],
    ["awaiting_input", "Needs input", "wait", "speech"],
    ["answer_unfit", "Answer did not fit", "wait", "speech"],
    ["result_unfit", "Result did not fit", "wait", "warning"],
    ["undriven", "No driver", "wait", "idle"],
    ["suspended", "Suspended", "wait", "pause"],
    ["paused", "Paused", "wait", "pause"],
    ["failed", "Failed", "bad", "cross"],
    ["rejected", "Rejected", "bad", "ban"],
    ["policy_blocked", "Blocked", "bad", "ban"],
    ["budget_exhausted", "Out of budget", "bad", "clock"],
    ["partial", "Partial", "wait", "half"],
    ["partially_complete", "Partly complete", "wait", "half"],
    ["running", "Running", "busy", "spin"],
    ["verifying", "Verifying", "busy", "spin"],
    ["waiting", "Waiting", "busy", "clock"],
    ["asleep", "Asleep", "busy", "clock"],
    ["ready", "Ready", "busy", "play"],
    ["planned", "Planned", "idle", "ring"],
    ["pending", "Pending", "idle", "ring"],
    ["compensated", "Compensated", "undone", "undo"],
    ["cancelled", "Cancelled", "idle", "stop"],
    ["skipped", "Skipped", "idle", "skip"],
    ["verified_complete", "Complete", "good", "check"],
    ["verified_success", "Verified", "good", "check"],
  ].map(([status, label, tone, shape], rank) => [status, { label, tone, shape, rank }]),
);

const RISK_TONES = { low: "idle", medium: "wait", high: "bad", critical: "bad" };

export function lookOf(status) {
  return LOOKS.get(status) ?? { label: inWords(status), tone: "idle", shape: "ring", rank: 99 };
}

export function badge(status) {
  const { label, tone, shape } = lookOf(status);
  return tag(tone, shape, label, status);
}

export function tag(tone, shape, label, title) {
  return h("span", { class: `badge tone-${tone}`, title }, icon(shape), label);
}

export const risk = (level) => tag(RISK_TONES[level], "warning", `${inWords(level)} risk`);

/** The pairs of a status and its count, gravest first. */
export function byGravity(counts) {
  return Object.entries(counts).sort(([a], [b]) => lookOf(a).rank - lookOf(b).rank);
}

/** A status and its count, as a link or a button. */
export function chip(element, status, total, attributes, label = lookOf(status).label) {
  const { tone, shape } = lookOf(status);
  return h(
    element,
    { class: `chip tone-${tone}`, "data-key": status, ...attributes },
    // A count says nothing of whether anybody is driving them.
    icon(shape === "spin" ? "play" : shape),
    `${label} `,
    h("b", {}, typeof total === "number" ? number(total) : total),
  );
}

/** The store counts a rejected task as cancelled. */
export function countedAs(section, status) {
  return section === "tasks" && status === "cancelled" ? "Cancelled or rejected" : undefined;
}

/** Only a picture: the chips beside it say the same in words. */
export function shares(counts) {
  const parts = byGravity(counts).reverse().map(([status, total]) =>
    h("i", { class: `tone-${lookOf(status).tone}`, style: `flex-grow: ${total}` }),
  );
  return h("div", { class: "shares", "aria-hidden": "true" }, parts);
}

/** The status to show for a run, a node or a task. The server may know better than the log's. */
export const statusOf = ({ status, standing }) => standing ?? status;

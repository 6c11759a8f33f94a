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
    ["suspended", "Suspended", "wait", "pause"],
    ["paused", "Paused", "wait", "pause"],
    ["failed", "Failed", "bad", "cross"],
    ["policy_blocked", "Blocked", "bad", "ban"],
    ["budget_exhausted", "Out of budget", "bad", "clock"],
    ["partial", "Partial", "wait", "half"],
    ["partially_complete", "Partly complete", "wait", "half"],
    ["running", "Running", "busy", "spin"],
    ["verifying", "Verifying", "busy", "spin"],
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

export function lookOf(status) {
  return LOOKS.get(status) ?? { label: inWords(status), tone: "idle", shape: "ring", rank: 99 };
}

export function badge(status) {
  const { label, tone, shape } = lookOf(status);
  return h("span", { class: `badge tone-${tone}`, title: status }, icon(shape), label);
}

/** The pairs of a status and its count, gravest first. */
export function byGravity(counts) {
  return Object.entries(counts).sort(([a], [b]) => lookOf(a).rank - lookOf(b).rank);
}

/** A status and its count, as a link or a button. */
export function chip(tag, status, total, attributes) {
  const { label, tone, shape } = lookOf(status);
  return h(
    tag,
    { class: `chip tone-${tone}`, "data-key": status, ...attributes },
    icon(shape),
    `${label} `,
    h("b", {}, number(total)),
  );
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

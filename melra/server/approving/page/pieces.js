// Small pieces that the list and the sheet share.

import { h } from "/assets/lib/dom.js";
import { capitalised } from "/assets/lib/text.js";
import { prose } from "/assets/parts/blocks.js";
import { icon } from "/assets/parts/icons.js";

const RISK_TONES = { low: "idle", medium: "wait", high: "bad", critical: "bad" };

/** The tone, icon and name of each. */
export const VERDICTS = {
  approved: ["good", "check", "Approved"],
  rejected: ["bad", "cross", "Rejected"],
  withdrawn: ["idle", "ban", "Withdrawn"],
};

export function tag(tone, shape, label) {
  return h("span", { class: `badge tone-${tone}` }, icon(shape), label);
}

export function risk(level) {
  return tag(RISK_TONES[level], "warning", `${capitalised(level)} risk`);
}

export const sentence = ({ message }) => h("span", {}, prose(`${capitalised(message)}.`));

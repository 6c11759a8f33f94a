// Something that needs a person: what it is, why it waits, and how to settle it.

import { h } from "../lib/dom.js";
import { isOperator } from "../lib/key.js";
import { listLink, runLink, taskLink } from "../lib/routes.js";
import { shortId, titleOf } from "../lib/text.js";
import { offerButton, waysOn } from "./actions.js";
import { code, link, meta, prose, when } from "./blocks.js";
import { whyStalled } from "./drivers.js";
import { icon } from "./icons.js";
import { effectOf, reasonOf } from "./policy.js";
import { lookOf } from "./status.js";
import { workspaceOf } from "./workspaces.js";

// The status whose look each kind of wait borrows. A halt has its own.
const LOOKS = {
  damage: "damaged",
  doubt: "recovery_required",
  interruption: "interrupted",
  approval: "awaiting_approval",
  judgement: "waiting_user",
  question: "awaiting_input",
  stall: "undriven",
};
// The decision that ends each kind, where there is one.
const DECISIONS = {
  doubt: "resolve",
  approval: "approve",
  judgement: "judge",
  question: "answer",
  halt: "resume",
};
const INTERRUPTED =
  "The process that was running this has died. It may have taken effect. Nothing is decided " +
  "until a process takes over.";

/** With `isOneKind`, no page lists more. */
export function waitList({ waits, more }, isOneKind) {
  const rest = (kind) =>
    isOneKind
      ? "Older ones appear as these are settled."
      : link(isOperator && kind === "approval" ? "#/approvals" : listLink("", { kind }), "More like these →");
  const items = [...Map.groupBy(waits, ({ kind }) => kind)].map(([kind, some]) => [
    some.map(waitItem),
    more.includes(kind) && h("li", { class: "more", "data-key": kind }, rest(kind)),
  ]);
  return h("ul", { class: "waits" }, items);
}

export function interruptionCard(wait) {
  const attributes = { class: "card flush", "aria-label": "Interrupted", "data-key": "interrupted" };
  return wait && h("section", attributes, h("ul", { class: "waits" }, waitItem(wait)));
}

function waitItem(wait) {
  const { kind, taskId, workflowId, nodeId } = wait;
  const { label, tone, shape } = lookOf(wait.standing ?? LOOKS[kind] ?? wait.status);
  const inRun = workflowId && runLink(workflowId, nodeId);
  return h(
    "li",
    { class: `wait tone-${tone}`, "data-key": JSON.stringify([kind, workflowId, nodeId, taskId]) },
    h("span", { class: "emblem" }, icon(shape)),
    h(
      "div",
      { class: "about" },
      h("p", { class: "kind" }, kind === "stall" ? "Nobody is driving it" : label),
      h("h3", {}, link(taskId ? taskLink(taskId) : inRun, titleOf(wait.what, wait.place))),
      h("p", { class: "reason" }, prose(reason(wait))),
      meta(
        workspaceOf(wait),
        nodeId && link(inRun, h("bdi", {}, wait.workflowName), " › ", h("bdi", {}, wait.place ?? nodeId)),
        workflowId && code(shortId(workflowId)),
        code(wait.capability),
        wait.target,
        kind === "approval" && effectOf(wait.policyDecision),
        when(wait.updatedAt),
      ),
    ),
    waysOn(isOperator && kind in DECISIONS && !wait.isOverdue && offerButton(offerOf(wait)), wait.next),
  );
}

function offerOf({ kind, workflowId, nodeId, taskId }) {
  return { kind: DECISIONS[kind], ...(taskId ? { task: taskId } : { run: workflowId, node: nodeId }) };
}

function reason({ kind, status, error, policyDecision: decision, judgements = [], driver, standing, isOverdue }) {
  if (kind === "approval") {
    const why = decision.outcome === "confirm" ? reasonOf(decision) : "Its run asks for approval";
    return isOperator ? `${why}.` : `${why}. To decide in a browser, run \`melra console --open\`.`;
  }
  if (isOverdue) return "Its time is up. It goes on without a reply once it is driven.";
  if (kind === "judgement") {
    return `It has run, and awaits a verdict: ${judgements.map((each) => each.question).join(" ")}`;
  }
  if (kind === "interruption") return INTERRUPTED;
  if (kind === "stall") return whyStalled(driver);
  if (standing === "answer_unfit") return "The workflow could not use its last answer, and waits for another.";
  if (kind === "question") return "What depends on this waits for an answer.";
  if (kind === "halt") return error ?? `An operator ${status} it. Nothing new starts meanwhile.`;
  return error ?? "It took effect, but its result was lost, and a later node needs that.";
}

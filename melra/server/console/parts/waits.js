// Something that needs a person: what it is, why it waits, and how to settle it.

import { h } from "../lib/dom.js";
import { listLink, runLink, taskLink } from "../lib/routes.js";
import { code, link, meta, when } from "./blocks.js";
import { commands } from "./commands.js";
import { icon } from "./icons.js";
import { effectOf, reasonOf } from "./policy.js";
import { lookOf } from "./status.js";

const KINDS = {
  doubt: { status: "recovery_required", section: "tasks", all: "All tasks in doubt" },
  approval: { status: "awaiting_approval", section: "tasks", all: "All tasks that need approval" },
  judgement: { status: "waiting_user", section: "tasks", all: "All tasks that need judging" },
  question: { status: "awaiting_input", section: "runs", all: "All runs that need input" },
  halt: { status: "paused", section: "runs", all: "All paused runs" },
};

export function waitList({ waits, more }) {
  const items = Object.entries(KINDS).map(([kind, { status, section, all }]) => [
    waits.filter((wait) => wait.kind === kind).map(waitItem),
    more.includes(kind) &&
      h("li", { class: "more", "data-key": kind }, link(listLink(section, { status }), all, " →")),
  ]);
  return h("ul", { class: "waits" }, items);
}

function waitItem(wait) {
  const { kind, taskId, workflowId, nodeId } = wait;
  const { label, tone, shape } = lookOf(kind === "halt" ? wait.status : KINDS[kind].status);
  const inRun = workflowId && runLink(workflowId, nodeId);
  return h(
    "li",
    { class: `wait tone-${tone}`, "data-key": JSON.stringify([workflowId, nodeId, taskId]) },
    h("span", { class: "emblem" }, icon(shape)),
    h(
      "div",
      { class: "about" },
      h("p", { class: "kind" }, label),
      h("h3", {}, link(taskId ? taskLink(taskId) : inRun, wait.what)),
      h("p", { class: "reason" }, reason(wait)),
      meta(
        nodeId && link(inRun, h("bdi", {}, wait.workflowName), " › ", h("bdi", {}, nodeId)),
        code(wait.capability),
        wait.target,
        when(wait.updatedAt),
      ),
    ),
    commands(wait.next),
  );
}

function reason({ kind, status, error, policyDecision: decision, judgements = [] }) {
  if (kind === "approval") {
    const why = decision.outcome === "confirm" ? reasonOf(decision) : "Its run asks for approval";
    return `${why}. ${effectOf(decision)}.`;
  }
  if (kind === "judgement") {
    return `It has run, and awaits a verdict: ${judgements.map((each) => each.question).join(" ")}`;
  }
  if (kind === "question") return "What depends on this waits for an answer.";
  if (kind === "halt") return error ?? `An operator ${status} it. Nothing new starts meanwhile.`;
  return error ?? "It took effect, but its result was lost, and a later node needs that.";
}

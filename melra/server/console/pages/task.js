// One task: what it is, what policy decided, and what shows that it worked.

import { get } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { keepFresh } from "../lib/fresh.js";
import { isOperator } from "../lib/key.js";
import { listLink, runLink } from "../lib/routes.js";
import { duration, inWords, moment, shortId, titleOf } from "../lib/text.js";
import {
  callout, card, code, facts, failure, json, link, loading, meta, quiet, setTitle, when,
} from "../parts/blocks.js";
import { apartFromNotice, runNotice, taskActions } from "../parts/actions.js";
import { commands } from "../parts/commands.js";
import { eventList } from "../parts/events.js";
import { declaredList, evidenceList } from "../parts/evidence.js";
import { waiting } from "../parts/holdups.js";
import { icon } from "../parts/icons.js";
import { effectOf, outcomeOf, reasonOf } from "../parts/policy.js";
import { revealPanel } from "../parts/reveal.js";
import { badge, lookOf, statusOf } from "../parts/status.js";
import { interruptionCard } from "../parts/waits.js";

const MAX_EVENTS = 200;
const WAITS = {
  recovery_required: [
    "Nobody knows whether this took effect",
    "It was started, and its outcome could not be established. MELRA will not repeat it. " +
      "Find out what happened, then say so. The receipt will name you.",
  ],
  awaiting_approval: ["It waits for approval", "An approval covers this exact operation, once."],
  waiting_user: ["It waits for a verdict", "Somebody other than its actor must judge the result."],
};

export function taskPage(root, { id }, signal) {
  setTitle("Task");
  render(root, loading());

  async function load() {
    const task = await get(signal, ["tasks", id]);
    const [{ receipts, certificate }, { events }] = await Promise.all([
      get(signal, ["tasks", id, "receipts"]),
      get(signal, ["tasks", id, "events"]),
    ]);
    setTitle(task.request.goal);
    const hidden = card("Arguments and result", revealPanel(task));
    const story = [hidden, evidence(task, receipts, events), timeline(events), receiptList(receipts, task)];
    const papers = [decision(task), operation(task), certificate && certificateCard(certificate)];
    render(
      root,
      heading(task),
      interruptionCard(task.interruption) ?? [runNotice(task), situation(task)],
      h("div", { class: "columns" }, h("div", {}, story), h("div", {}, papers)),
    );
  }

  keepFresh({ signal, load, refused: (error) => render(root, failure(error)) });
}

function heading(task) {
  const { id, request, workflowId, nodeId, principal, updatedAt } = task;
  return h(
    "header",
    { class: "heading" },
    h("p", { class: "trail" }, link(listLink("tasks"), "Tasks"), " / ", code(id)),
    h("div", { class: "title" }, h("h1", {}, titleOf(request.goal, nodeId)), badge(statusOf(task))),
    meta(
      workflowId && link(runLink(workflowId, nodeId), shortId(workflowId), " › ", nodeId),
      isOperator && code(task.workspace),
      `By ${principal}`,
      ["Updated ", when(updatedAt)],
    ),
  );
}

function situation(task) {
  const { status, error, receiptIds, waitsFor } = task;
  const next = apartFromNotice(task);
  const { tone, shape } = lookOf(statusOf(task));
  // A settled task also carries the command that drives its run, which is no concern of its own.
  const needsResolving = next.some(({ command }) => command.startsWith("melra resolve "));
  const isOver = receiptIds.length > 0 && !WAITS[status] && !needsResolving;
  if (isOver || !next.length) return callout(tone, error);
  const [title, advice] = WAITS[status] ?? [waiting(waitsFor) ?? "What you can do"];
  return h(
    "section",
    { class: `card situation tone-${tone}`, "aria-label": "What to do" },
    h("span", { class: "emblem" }, icon(shape)),
    h("div", { class: "about" }, h("h2", {}, title), advice && quiet(advice), callout(tone, error)),
    WAITS[status] || needsResolving ? taskActions(task) : commands(next),
  );
}

function evidence({ request, status }, receipts, events) {
  const isJudging = status === "waiting_user";
  const questioned = isJudging && events.findLast(({ type }) => type === "task.questioned");
  const weighed = (questioned ? questioned.data : receipts.at(-1))?.evidence ?? [];
  const open = request.requiredEvidence.filter(
    ({ type }) => !weighed.length || (isJudging && type === "semantic"),
  );
  return card(
    "Evidence",
    weighed.length > 0 && evidenceList(weighed),
    open.length > 0 && declaredList(open),
    weighed.length + open.length === 0 && quiet("None was declared, and none has been weighed."),
  );
}

function timeline(events) {
  const note = events.length > MAX_EVENTS && quiet(`The last ${MAX_EVENTS} events.`);
  return card("Timeline", note, eventList(events.slice(-MAX_EVENTS)));
}

function decision({ policyDecision: decided, contract }) {
  return card(
    "Decision",
    facts(
      ["Outcome", h("strong", {}, outcomeOf(decided))],
      ["Reason", reasonOf(decided)],
      ["Detail", decided.detail],
      ["Effect", effectOf(decided)],
      ["Traits", decided.traits.join(", ")],
      ["Grant", code(decided.grant)],
      ["Guarantee", inWords(contract.executionGuarantee.replaceAll("-", " "))],
      ["Policy", `Version ${decided.policyVersion}`],
    ),
  );
}

function operation({ contract, request, result, attempts, createdAt }) {
  return card(
    "Operation",
    facts(
      ["Capability", code(contract.capability)],
      ["Target", code(contract.target)],
      ["Attempts", attempts],
      ["Planned", moment(createdAt)],
    ),
    json("Request, redacted", request),
    result && json("Result, redacted", result),
  );
}

function receiptList(receipts, { standing }) {
  const items = receipts.map((receipt) => {
    const { receiptId, status, approval, startedAt, endedAt } = receipt;
    return h(
      "li",
      { "data-key": receiptId },
      facts(
        ["Outcome", [badge(standing === "rejected" && status === "cancelled" ? standing : status), receipt.reconciled && " after reconciling"]],
        ["Id", code(receiptId)],
        ["Settled", `${moment(endedAt)}, after ${duration(new Date(endedAt) - new Date(startedAt))}`],
        ["Approved by", approval && `${approval.by} (${approval.via})`],
        ["Resolved by", receipt.resolvedBy],
        ["Hidden", receipt.redactions.join(", ")],
      ),
      json("Receipt as JSON", receipt),
    );
  });
  const none = quiet("A receipt is written when the task is settled.");
  return card("Receipts", items.length ? h("ol", { class: "receipts" }, items) : none);
}

function certificateCard(certificate) {
  return card(
    "Certificate",
    facts(
      ["Result", code(certificate.result)],
      ["Executed by", certificate.executedBy],
      ["Issued", moment(certificate.createdAt)],
      ["SHA-256", code(certificate.digest)],
    ),
    quiet("The digest shows that a copy is intact. It is not a signature."),
    json("Certificate as JSON", certificate),
  );
}

// Events in words.

import { h } from "../lib/dom.js";
import { count, duration, inWords, moment, timeOfDay } from "../lib/text.js";
import { prose } from "./blocks.js";
import { icon } from "./icons.js";
import { outcomeOf } from "./policy.js";
import { lookOf } from "./status.js";

// The log counts what was rejected as cancelled, or as failed.
const standing = (data) => (data.error?.startsWith("approval_rejected:") ? "rejected" : data.status);
const status = (data) => lookOf(data.status).label.toLowerCase();
const decision = ({ assessment: { capability, target, policyDecision } }) =>
  `${capability} on ${target}, ${outcomeOf(policyDecision).toLowerCase()}`;
const limits = ({ demands }) => [...new Set(demands.map(({ limit }) => limit))].join(", ");

// For each type: its words, and the status whose look it borrows. One with no look is routine.
const TELLINGS = new Map(
  Object.entries({
    "owner.changed": () => ["A process took charge"],
    "owner.released": () => ["That process let go"],
    "workflow.created": () => ["The run was planned", "planned"],
    "workflow.bound": (d) => [`A worker found its code, ${d.name}`],
    "workflow.delay_ended": () => ["Its delay ended"],
    "workflow.left_to_workers": () => ["From now on, a worker may start it"],
    "limit.awaited": (d) => [`Got in line for the limit ${d.demands[d.granted].limit}`, "planned"],
    "limit.granted": (d) => [`Its turn came at ${limits(d)}`],
    "limit.taken": (d) => [`Took a place in ${limits(d)}`],
    "limit.returned": (d) => [d.takenAt ? "Gave its place back" : "Left the line"],
    "workflow.pinned": () => ["From now on, only one host drives it"],
    "workflow.host_retired": () => ["A host that it ran on is gone for good"],
    "workflow.graph_closed": () => ["No more nodes will be added"],
    "workflow.body_waiting": () => ["The workflow's code is waiting"],
    "workflow.map_ended": (d) => [`${d.callId} ended`],
    "workflow.timer_fired": (d) => [`${d.callId} fired`],
    "workflow.answer_kept": (d) => [`${d.by} answered ${d.name} in advance`, "awaiting_input"],
    "workflow.status_changed": (d) => [`The run's status became: ${status(d)}`, d.status],
    "workflow.paused": (d) => [`Paused by ${d.by}`, "paused"],
    "workflow.suspended": (d) => [`Suspended by ${d.by}`, "suspended"],
    "workflow.resumed": (d) => [`Resumed by ${d.by}`, "ready"],
    "workflow.recovered": (d) => [
      `Taken over after a crash, with ${count(d.attempts, "attempt")} unfinished`,
      "ready",
    ],
    "workflow.recovery_required": () => ["The run waits for doubt to be settled", "recovery_required"],
    "workflow.failing": () => ["The run is failing, and starts nothing new", "failed"],
    "workflow.cancelled": (d) => [`Cancelled by ${d.by}`, "cancelled"],
    "workflow.abandoned": (d) => [`Abandoned by ${d.by}`, "cancelled"],
    "workflow.retried": (d) => [`Retried by ${d.by}`, "ready"],
    "workflow.moved": (d) => [`${d.by} said that it has moved`],
    "workflow.compensation_began": () => ["Began to undo what had completed", "compensated"],
    "workflow.node_added": () => ["Added to the run"],
    "workflow.node_changed": (d) => [
      lookOf(standing(d)).label,
      lookOf(d.status).tone !== "busy" && standing(d),
    ],
    "workflow.node_prepared": () => ["Its expressions were evaluated"],
    "workflow.node_unprepared": () => ["Its table is to be read again"],
    "workflow.request_skipped": () => ["An item's request was skipped"],
    "workflow.node_faulted": () => ["Went wrong", "failed"],
    "workflow.node_blocked": () => ["Needs a result that was lost", "recovery_required"],
    "workflow.node_answered": (d) => [`Answered by ${d.by}`, "verified_complete"],
    "workflow.node_checked": (d) => [`Tested: ${d.evidence.map((e) => e.summary).join("; ")}`],
    "workflow.loop_repeated": () => ["Went round again"],
    "workflow.checkpoint_saved": () => ["Saved a checkpoint"],
    "workflow.child_spawned": (d) => [`Started the child ${d.childId}`, "ready"],
    "workflow.child_changed": (d) => [`The child ${d.childId} became: ${status(d)}`, d.status],
    "workflow.message_sent": (d) => [`Sent a message to ${d.to}`],
    "workflow.message_delivered": (d) => [`${d.by} sent a message on ${d.topic}`, "awaiting_input"],
    "workflow.message_taken": (d) => [`Received a message on ${d.topic}`],
    "workflow.message_put_back": () => ["Put its message back"],
    "workflow.body_emitted": () => ["The workflow's code emitted updates"],
    "workflow.continued": () => ["Continued as new", "ready"],
    "workflow.patch_decided": (d) => [`${d.isPatched ? "Took" : "Passed over"} the patch ${d.name}`],
    "workflow.forked": (d) => [`Forked as ${d.forkId}`, "planned"],
    "workflow.precedent_noted": () => ["Noted what came of a call in another run"],
    "workflow.node_inherited": (d) => [`Inherited from ${d.runId}`],
    "task.inherited": () => ["Its outcome was inherited, and it did not run"],
    "task.created": () => ["The request was received"],
    "task.cancel_requested": (d) => [`${d.by} asked to cancel it`, "cancelled"],
    "task.planned": (d) => [`Task planned: ${decision(d)}`],
    "task.assessed": (d) => [`Policy was asked again: ${decision(d)}`],
    "task.challenged": () => ["Asked for approval", "awaiting_approval"],
    "task.approved": (d) => [`Approved by ${d.approval.by}`, "verified_success"],
    "task.deferred": (d) => [`Put off for ${duration(d.backoffMs)}: ${d.error.message}`],
    "task.started": () => ["Task started", "ready"],
    "task.attempt_failed": (d) => [
      d.backoffMs ? `An attempt failed; next in ${duration(d.backoffMs)}` : "An attempt failed",
      "failed",
    ],
    "task.returned": () => ["The operation returned"],
    "task.doubted": () => ["Its outcome is unknown", "recovery_required"],
    "task.reconciled": () => ["Evidence showed that it took effect", "verified_success"],
    "task.still_in_doubt": () => ["Looked at again, and still in doubt", "recovery_required"],
    "task.questioned": () => ["Asked for a verdict", "waiting_user"],
    "task.judged": (d) => [`Judged: ${d.verdict.summary}`, "waiting_user"],
    "task.settled": (d) => [
      `Receipt written: ${lookOf(standing(d)).label.toLowerCase()}` +
        (d.resolvedBy ? `, on the word of ${d.resolvedBy}` : ""),
      standing(d),
    ],
    "task.reopened": () => ["Reopened, to be verified again"],
    "task.superseded": () => ["A fresh task may take its place"],
    "task.conflicted": () => ["An outcome came after it had been settled", "recovery_required"],
  }),
);

/** `subjectOf` may give what an event is about, to be shown before its words. */
export function eventList(events, subjectOf = () => null) {
  return h("ol", { class: "events" }, events.map((event) => eventItem(event, subjectOf(event))));
}

function eventItem({ sequence, type, data, occurredAt }, subject) {
  const [words, like] = TELLINGS.get(type)?.(data) ?? [inWords(type.split(".").at(-1))];
  const look = like && lookOf(like);
  const detail = data.error ?? data.warning ?? data.reason ?? data.approval?.reason;
  return h(
    "li",
    { class: look ? `tone-${look.tone}` : "routine", "data-key": sequence },
    h("time", { title: `${moment(occurredAt)}, event ${sequence}: ${type}` }, timeOfDay(occurredAt)),
    // What is past does not spin.
    h("span", { class: "mark" }, look && icon(look.shape === "spin" ? "play" : look.shape)),
    h("div", {}, subject, words, detail && h("p", { class: "quiet" }, prose(detail))),
  );
}
